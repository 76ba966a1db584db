#include "fs/ops/switch.h"

#include "fs/ops/caller.h"

#include <errno.h>

int switch_read(struct mount *mount, const struct held *target)
{
    struct backing_stat attr;
    enum format format;
    int err;

    if (S_ISDIR(target->node->type))
        return policy_format(mount, target->fd);
    if (!S_ISREG(target->node->type))
        return -ENODATA;
    err = node_stat(&mount->nodes, target->node, &attr, &format);
    return err ? err : (int)format;
}

static int set_directory(const struct mount *mount, int fd, enum policy policy)
{
    int err = policy_write(mount, fd, policy);
    int open_fd = err ? err : backing_reopen(fd, O_RDONLY | O_DIRECTORY);

    err = open_fd < 0 ? open_fd : backing_sync(open_fd, false);
    backing_close(open_fd);
    return err;
}

static bool is_abandoned(void *context)
{
    fuse_req_t req = context;

    return mount_of(req)->is_stopping || fuse_req_interrupted(req);
}

static int convert_file(fuse_req_t req, struct node *node, enum format format)
{
    struct mount *mount = mount_of(req);
    struct file *file;
    int err = node_open(&mount->nodes, node, true, &file);

    if (err)
        return err;
    err = file_convert(file, format, &(struct cancellation){is_abandoned, req});
    node_close(&mount->nodes, node);
    return err;
}

int switch_set(fuse_req_t req, const struct held *target, enum policy policy)
{
    struct mount *mount = mount_of(req);
    const struct stat *secret = &mount->store.source.secret_file;
    const bool encrypt = policy == POLICY_ENCRYPT;
    struct backing_stat attr;
    enum format format;
    int err = node_stat(&mount->nodes, target->node, &attr, &format);

    if (err)
        return err;
    if (!caller_is(req, attr.st.st_uid))
        return -EPERM;
    if (S_ISDIR(attr.st.st_mode))
        return set_directory(mount, target->fd, policy);
    /* A file has no default to return to, and removing an attribute must never decrypt. */
    if (!S_ISREG(attr.st.st_mode) || policy == POLICY_UNSET)
        return -EINVAL;
    /* It would take the key to read the key. */
    if (encrypt && attr.st.st_ino == secret->st_ino && attr.st.st_dev == secret->st_dev)
        return -EDEADLK;
    /* Without the key, nothing could be in progress on an encrypted file. */
    if (encrypt && format_is_encrypted(format) && !mount->store.source.master)
        return 0;
    return convert_file(req, target->node, encrypt ? mount->options.cipher : FORMAT_PLAIN);
}
