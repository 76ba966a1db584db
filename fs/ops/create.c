/* Making new inodes, as their caller and under their directory's policy. */
#include "fs/keys/unlock.h"
#include "fs/ops/caller.h"
#include "fs/ops/ops.h"
#include "fs/ops/policy.h"

#include <errno.h>

#define DEFAULT_ACL_XATTR "system.posix_acl_default"

struct creation {
    const char *name;
    mode_t mode; /* with the type */
    dev_t device;
    const char *target; /* of a symlink */
    struct file *file;  /* the result, for a regular file */
};

/* The daemon's own umask is 0. A default ACL takes the place of the caller's. */
static int apply_umask(fuse_req_t req, int dir_fd, mode_t *mode)
{
    mode_t masked = *mode & ~fuse_req_ctx(req)->umask;
    ssize_t acl = masked == *mode ? 0 : backing_getxattr(dir_fd, DEFAULT_ACL_XATTR, NULL, 0);

    if (acl < 0 && acl != -ENODATA && acl != -EOPNOTSUPP)
        return (int)acl;
    if (acl <= 0)
        *mode = masked;
    if (caller_is_stood_in_for(req))
        *mode &= ~(mode_t)(S_ISUID | S_ISGID);
    return 0;
}

static int make_file(fuse_req_t req, int dir_fd, struct creation *new)
{
    struct mount *mount = mount_of(req);
    int format = policy_format(mount, dir_fd);
    int err = format > FORMAT_PLAIN ? source_require_key(&mount->store.source) : format;

    if (!err)
        err = caller_become(req);
    if (!err)
        err = file_create(&mount->store, dir_fd, new->name, new->mode &ALLPERMS,
                          (enum format)format, &new->file);
    caller_leave();
    return err;
}

/* A directory that could not be given its policy must not stay, to collect plaintext. */
static int inherit_policy(const struct mount *mount, int dir_fd, const char *name,
                          enum policy policy)
{
    int fd = backing_open(dir_fd, name, O_PATH | O_DIRECTORY, 0);
    int err = fd < 0 ? fd : policy_write(mount, fd, policy);

    backing_close(fd);
    if (err)
        backing_unlink(dir_fd, name, AT_REMOVEDIR);
    return err;
}

static int make_other(fuse_req_t req, int dir_fd, const struct creation *new)
{
    const struct mount *mount = mount_of(req);
    int policy = S_ISDIR(new->mode) ? policy_read(mount, dir_fd) : POLICY_UNSET;
    int err = policy < 0 ? policy : caller_become(req);

    if (err)
        return err;
    if (S_ISDIR(new->mode))
        err = backing_mkdir(dir_fd, new->name, new->mode &ALLPERMS);
    else if (S_ISLNK(new->mode))
        err = backing_symlink(new->target, dir_fd, new->name);
    else
        err = backing_mknod(dir_fd, new->name, new->mode, new->device);
    caller_leave();
    if (err || policy == POLICY_UNSET)
        return err;
    return inherit_policy(mount, dir_fd, new->name, (enum policy)policy);
}

/* Yields an entry whose node has the file open, in new->file. On failure the file is closed. */
static int enter_file(struct mount *mount, struct node *parent, struct creation *new,
                      struct fuse_entry_param *entry)
{
    struct backing_stat attr;
    struct node *node;
    int err = file_stat(new->file, &attr);

    if (!err)
        err = node_intern(&mount->nodes, parent, new->name, &attr, &node);
    if (err) {
        file_close(new->file);
        return err;
    }
    err = node_adopt(&mount->nodes, node, new->file, &new->file);
    if (!err) {
        err = make_entry(mount, parent, new->name, &attr, entry);
        if (err)
            node_close(&mount->nodes, node);
    }
    node_unref(&mount->nodes, node, 1);
    return err;
}

static int make(fuse_req_t req, fuse_ino_t parent, struct creation *new,
                struct fuse_entry_param *entry)
{
    struct mount *mount = mount_of(req);
    struct held directory;
    int err = hold(mount, parent, &directory);

    if (!err && !S_ISLNK(new->mode))
        err = apply_umask(req, directory.fd, &new->mode);
    if (!err && S_ISREG(new->mode)) {
        err = make_file(req, directory.fd, new);
        if (!err)
            err = enter_file(mount, directory.node, new, entry);
    } else if (!err) {
        err = make_other(req, directory.fd, new);
        if (!err)
            err = look_up(mount, &directory, new->name, entry);
    }
    release(mount, &directory);
    return err;
}

static void make_and_reply(fuse_req_t req, fuse_ino_t parent, struct creation *new)
{
    struct mount *mount = mount_of(req);
    struct fuse_entry_param entry;
    int err = make(req, parent, new, &entry);

    if (!err && S_ISREG(new->mode))
        node_close(&mount->nodes, node_of(mount, entry.ino));
    reply_entry(req, err, &entry);
}

void op_mknod(fuse_req_t req, fuse_ino_t parent, const char *name, mode_t mode, dev_t device)
{
    make_and_reply(req, parent, &(struct creation){.name = name, .mode = mode, .device = device});
}

void op_mkdir(fuse_req_t req, fuse_ino_t parent, const char *name, mode_t mode)
{
    make_and_reply(req, parent, &(struct creation){.name = name, .mode = S_IFDIR | mode});
}

void op_symlink(fuse_req_t req, const char *target, fuse_ino_t parent, const char *name)
{
    make_and_reply(req, parent,
                   &(struct creation){.name = name, .mode = S_IFLNK, .target = target});
}

void op_create(fuse_req_t req, fuse_ino_t parent, const char *name, mode_t mode,
               struct fuse_file_info *info)
{
    struct mount *mount = mount_of(req);
    struct creation new = {.name = name, .mode = S_IFREG | mode};
    struct fuse_entry_param entry;
    int err = make(req, parent, &new, &entry);

    if (err) {
        /* The name appeared below us. The kernel has to look again, and check access to it. */
        reply_status(req, err == -EEXIST && !(info->flags & O_EXCL) ? -ESTALE : err);
        return;
    }
    open_handle(req, node_of(mount, entry.ino), new.file, info);
    if (REPLY(fuse_reply_create(req, &entry, info)) != 0) {
        close_handle(mount, node_of(mount, entry.ino), info);
        forget_node(mount, entry.ino, 1);
    }
}
