#include "fs/store/directory.h"

#include "fs/backing/tree.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

int policy_read(struct request *req, const struct source *source, int fd)
{
    char value;
    ssize_t size = backing_get_own_xattr(req, fd, source->policy_xattr, &value, 1);

    if (size == -ENODATA || size == -EOPNOTSUPP)
        return POLICY_UNSET;
    /* In someone else's drop box the attribute cannot be read, but its name can. */
    if (size == -EACCES && backing_listxattr(req, fd, NULL, 0) == 0)
        return POLICY_UNSET;
    if (size < 0 && size != -ERANGE)
        return (int)size;
    /* Whatever is not clearly "off" must not lead to plaintext. */
    return size == 1 && value == '0' ? POLICY_PLAIN : POLICY_ENCRYPT;
}

int policy_write(struct request *req, const struct source *source, int fd, enum policy policy)
{
    int err;

    if (policy != POLICY_UNSET)
        return backing_set_own_xattr(req, fd, source->policy_xattr,
                                     policy == POLICY_ENCRYPT ? "1" : "0", 1);
    err = backing_set_own_xattr(req, fd, source->policy_xattr, NULL, 0);
    return err == -ENODATA || err == -EOPNOTSUPP ? 0 : err;
}

int directory_encrypts(struct request *req, const struct source *source, int dir_fd,
                       bool by_default)
{
    const int policy =
        source_requires_encryption(source) ? POLICY_ENCRYPT : policy_read(req, source, dir_fd);

    if (policy < 0)
        return policy;
    return policy == POLICY_UNSET ? by_default || source_encrypts_by_default(source)
                                  : policy == POLICY_ENCRYPT;
}

bool is_half_made_name(const struct source *source, const char *name)
{
    return strcmp(name, source->half_made_name) == 0;
}

bool directory_drop_half_made(struct request *req, const struct source *source, int dir_fd)
{
    return backing_unlink(req, dir_fd, source->half_made_name, AT_REMOVEDIR) == 0;
}

static int give_policy(struct request *req, const struct source *source, int dir_fd,
                       const char *name, enum policy policy)
{
    const int fd = backing_open(req, dir_fd, name, O_PATH | O_DIRECTORY, 0);
    const int err = fd < 0 ? fd : policy_write(req, source, fd, policy);

    backing_close(req, fd);
    return err;
}

int directory_create(struct request *req, const struct source *source, int dir_fd, const char *name,
                     mode_t mode, enum policy policy)
{
    const bool is_named_last = policy == POLICY_ENCRYPT;
    const char *made = is_named_last ? source->half_made_name : name;
    int err = backing_mkdir(req, dir_fd, made, mode);

    if (err == -EEXIST && is_named_last && directory_drop_half_made(req, source, dir_fd))
        err = backing_mkdir(req, dir_fd, made, mode);
    if (err || policy == POLICY_UNSET)
        return err;
    err = give_policy(req, source, dir_fd, made, policy);
    if (!err && is_named_last)
        err = tree_rename_unless_taken(req, dir_fd, made, name);
    if (err)
        backing_unlink(req, dir_fd, made, AT_REMOVEDIR);
    return err;
}
