#include "fs/ops/policy.h"

#include "fs/backing/tree.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#define POLICY_XATTR "user.measfs.policy"

void policy_choose_xattr(struct mount *mount)
{
    const char *name = mount->options.store.control_name;
    bool is_default = strcmp(name, DEFAULT_CONTROL_NAME) == 0;

    snprintf(mount->policy_xattr, sizeof(mount->policy_xattr), POLICY_XATTR "%s%s",
             is_default ? "" : ".", is_default ? "" : name);
}

int policy_read(struct request *req, int dir_fd)
{
    char value;
    ssize_t size = backing_get_own_xattr(req, dir_fd, req->mount->policy_xattr, &value, 1);

    if (size == -ENODATA || size == -EOPNOTSUPP)
        return POLICY_UNSET;
    /* In someone else's drop box the attribute cannot be read, but its name can. */
    if (size == -EACCES && backing_listxattr(req, dir_fd, NULL, 0) == 0)
        return POLICY_UNSET;
    if (size < 0 && size != -ERANGE)
        return (int)size;
    /* Whatever is not clearly "off" must not lead to plaintext. */
    return size == 1 && value == '0' ? POLICY_PLAIN : POLICY_ENCRYPT;
}

int policy_write(struct request *req, int dir_fd, enum policy policy)
{
    int err;

    if (policy != POLICY_UNSET)
        return backing_set_own_xattr(req, dir_fd, req->mount->policy_xattr,
                                     policy == POLICY_ENCRYPT ? "1" : "0", 1);
    err = backing_set_own_xattr(req, dir_fd, req->mount->policy_xattr, NULL, 0);
    return err == -ENODATA || err == -EOPNOTSUPP ? 0 : err;
}

int policy_encrypts(struct request *req, int dir_fd)
{
    int policy = policy_read(req, dir_fd);

    if (policy < 0)
        return policy;
    return policy == POLICY_UNSET ? req->mount->options.encrypt : policy == POLICY_ENCRYPT;
}

int policy_guards_move(struct request *req, const struct held *from, const struct held *to)
{
    int encrypts = from->node == to->node ? 0 : policy_encrypts(req, to->fd);

    if (encrypts <= 0)
        return encrypts;
    encrypts = from->node ? policy_encrypts(req, from->fd) : 0;
    return encrypts < 0 ? encrypts : !encrypts;
}

static bool holds_ciphertext(struct request *req, int fd)
{
    int open_fd = backing_reopen(req, fd, O_RDONLY | O_NOATIME);
    struct head head;
    int err = open_fd < 0 ? open_fd : head_read(req, &head, &req->mount->store.source, open_fd);

    backing_close(req, open_fd);
    return !err && !head_format(&head)->is_plaintext && head.header.kind != HEADER_CONVERTING;
}

/* What cannot be examined is refused too: the copy that follows will name the cause. */
static int admit_entry(struct request *req, void *context, const struct walk_entry *entry)
{
    if (entry->error)
        return -EXDEV;
    if (S_ISREG(entry->st.st_mode))
        return holds_ciphertext(req, entry->fd) ? 0 : -EXDEV;
    if (S_ISDIR(entry->st.st_mode))
        return policy_encrypts(req, entry->fd) > 0 ? 0 : -EXDEV;
    return 0;
}

int policy_admit(struct request *req, int fd)
{
    int err;

    request_stall(req, true);
    err = tree_walk(req, fd, "", admit_entry, NULL);
    request_stall(req, false);
    return err;
}
