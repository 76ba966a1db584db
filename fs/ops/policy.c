#include "fs/ops/policy.h"

#include "fs/backing/tree.h"
#include "fs/util/stall.h"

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

int policy_read(const struct mount *mount, int dir_fd)
{
    char value;
    ssize_t size = backing_get_own_xattr(dir_fd, mount->policy_xattr, &value, 1);

    if (size == -ENODATA || size == -EOPNOTSUPP)
        return POLICY_UNSET;
    /* In someone else's drop box the attribute cannot be read, but its name can. */
    if (size == -EACCES && backing_listxattr(dir_fd, NULL, 0) == 0)
        return POLICY_UNSET;
    if (size < 0 && size != -ERANGE)
        return (int)size;
    /* Whatever is not clearly "off" must not lead to plaintext. */
    return size == 1 && value == '0' ? POLICY_PLAIN : POLICY_ENCRYPT;
}

int policy_write(const struct mount *mount, int dir_fd, enum policy policy)
{
    int err;

    if (policy != POLICY_UNSET)
        return backing_set_own_xattr(dir_fd, mount->policy_xattr,
                                     policy == POLICY_ENCRYPT ? "1" : "0", 1);
    err = backing_set_own_xattr(dir_fd, mount->policy_xattr, NULL, 0);
    return err == -ENODATA || err == -EOPNOTSUPP ? 0 : err;
}

int policy_format(const struct mount *mount, int dir_fd)
{
    int policy = policy_read(mount, dir_fd);

    if (policy < 0)
        return policy;
    if (policy == POLICY_ENCRYPT || (policy == POLICY_UNSET && mount->options.encrypt))
        return (int)mount->options.cipher;
    return FORMAT_PLAIN;
}

int policy_guards_move(const struct mount *mount, const struct held *from, const struct held *to)
{
    int format = from->node == to->node ? FORMAT_PLAIN : policy_format(mount, to->fd);

    if (format < 0 || format == FORMAT_PLAIN)
        return format < 0 ? format : 0;
    format = from->node ? policy_format(mount, from->fd) : FORMAT_PLAIN;
    return format < 0 ? format : format == FORMAT_PLAIN;
}

static bool holds_ciphertext(const struct mount *mount, int fd)
{
    int open_fd = backing_reopen(fd, O_RDONLY | O_NOATIME);
    struct head head;
    int err = open_fd < 0 ? open_fd : head_read(&head, &mount->store.source, open_fd);

    backing_close(open_fd);
    return !err && !format_is_plaintext(head.header.format) &&
           head.header.format != FORMAT_CONVERTING;
}

/* What cannot be examined is refused too: the copy that follows will name the cause. */
static int admit_entry(void *context, const struct walk_entry *entry)
{
    const struct mount *mount = context;

    if (entry->error)
        return -EXDEV;
    if (S_ISREG(entry->st.st_mode))
        return holds_ciphertext(mount, entry->fd) ? 0 : -EXDEV;
    if (S_ISDIR(entry->st.st_mode))
        return policy_format(mount, entry->fd) > FORMAT_PLAIN ? 0 : -EXDEV;
    return 0;
}

int policy_admit(const struct mount *mount, int fd)
{
    int err;

    stall_begin();
    err = tree_walk(fd, "", admit_entry, (void *)mount);
    stall_end();
    return err;
}
