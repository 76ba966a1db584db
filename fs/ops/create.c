/* Making new inodes, as their caller and under their directory's policy. */
#include "fs/backing/identity.h"
#include "fs/keys/unlock.h"
#include "fs/ops/caller.h"
#include "fs/ops/durability.h"
#include "fs/ops/ops.h"
#include "fs/ops/policy.h"

#include <errno.h>

#define DEFAULT_ACL_XATTR "system.posix_acl_default"

struct creation {
    const char *name; /* NULL for a regular file that is to have none */
    mode_t mode;      /* with the type */
    dev_t device;
    const char *target; /* of a symlink */
    struct file *file;  /* the result, for a regular file */
};

/* The daemon's own umask is 0. A default ACL takes the place of the caller's. */
static int apply_umask(struct request *req, int dir_fd, mode_t *mode)
{
    mode_t masked = *mode & ~req->caller.umask;
    ssize_t acl = masked == *mode ? 0 : backing_getxattr(req, dir_fd, DEFAULT_ACL_XATTR, NULL, 0);

    if (acl < 0 && acl != -ENODATA && acl != -EOPNOTSUPP)
        return (int)acl;
    if (acl <= 0)
        *mode = masked;
    if (caller_is_stood_in_for(req))
        *mode &= ~(mode_t)(S_ISUID | S_ISGID);
    return 0;
}

static int make_file(struct request *req, int dir_fd, struct creation *new)
{
    const mode_t permissions = ALLPERMS & new->mode;
    const int encrypts = policy_encrypts(req, dir_fd);
    int err = encrypts > 0 ? source_require_key(req, &req->mount->store.source) : encrypts;

    if (!err)
        err = caller_become(req);
    if (!err)
        err = file_create(req, &req->mount->store, dir_fd, new->name, permissions,
                          policy_format(req, encrypts), &new->file);
    identity_assume(req, OWN_IDENTITY);
    return err;
}

static int make_other(struct request *req, int dir_fd, const struct creation *new)
{
    const mode_t permissions = ALLPERMS & new->mode;
    const struct source *source = &req->mount->store.source;
    int policy = S_ISDIR(new->mode) ? policy_read(req, source, dir_fd) : POLICY_UNSET;
    int err = policy < 0 ? policy : caller_become(req);

    if (err)
        return err;
    if (S_ISDIR(new->mode))
        err = directory_create(req, source, dir_fd, new->name, permissions, (enum policy)policy);
    else if (S_ISLNK(new->mode))
        err = backing_symlink(req, new->target, dir_fd, new->name);
    else
        err = backing_mknod(req, dir_fd, new->name, new->mode, new->device);
    identity_assume(req, OWN_IDENTITY);
    return err;
}

/* Yields an entry whose node has the file open, in new->file. On failure the file is closed. */
static int enter_file(struct request *req, struct node *parent, struct creation *new,
                      struct fuse_entry_param *entry)
{
    struct backing_stat attr;
    struct node *node;
    int err = file_stat(req, new->file, &attr);

    if (!err)
        err = node_intern(req, parent, new->name, &attr, &node);
    if (err) {
        file_close(req, new->file);
        return err;
    }
    err = node_adopt(req, node, new->file, &new->file);
    if (!err) {
        err = make_entry(req, parent, new->name, &attr, entry);
        if (err)
            node_close(req, node);
    }
    node_unref(req, node, 1);
    return err;
}

/* After a failure the inode stays in the source, and the caller has nothing to let go of. */
static int sync_entry(struct request *req, const struct held *directory, const struct creation *new,
                      const struct fuse_entry_param *entry)
{
    const int err = durability_after_creating(req, directory, new->file);

    if (err && S_ISREG(new->mode))
        node_close(req, node_of(req, entry->ino));
    if (err)
        forget_node(req, entry->ino, 1);
    return err;
}

static int make(struct request *req, fuse_ino_t parent, struct creation *new,
                struct fuse_entry_param *entry)
{
    struct held directory;
    int err = hold(req, parent, &directory);

    if (!err && !S_ISLNK(new->mode))
        err = apply_umask(req, directory.fd, &new->mode);
    if (!err && S_ISREG(new->mode)) {
        err = make_file(req, directory.fd, new);
        if (!err)
            err = enter_file(req, directory.node, new, entry);
    } else if (!err) {
        err = make_other(req, directory.fd, new);
        if (!err)
            err = look_up(req, &directory, new->name, entry);
    }
    if (!err && new->name)
        err = sync_entry(req, &directory, new, entry);
    release(req, &directory);
    return err;
}

static void make_and_reply(struct request *req, fuse_ino_t parent, struct creation *new)
{
    struct fuse_entry_param entry;
    int err = make(req, parent, new, &entry);

    if (!err && S_ISREG(new->mode))
        node_close(req, node_of(req, entry.ino));
    reply_entry(req, err, &entry);
}

static void op_mknod(fuse_req_t fuse, fuse_ino_t parent, const char *name, mode_t mode,
                     dev_t device)
{
    make_and_reply(request_of(fuse), parent,
                   &(struct creation){.name = name, .mode = mode, .device = device});
}

static void op_mkdir(fuse_req_t fuse, fuse_ino_t parent, const char *name, mode_t mode)
{
    make_and_reply(request_of(fuse), parent,
                   &(struct creation){.name = name, .mode = S_IFDIR | mode});
}

static void op_symlink(fuse_req_t fuse, const char *target, fuse_ino_t parent, const char *name)
{
    make_and_reply(request_of(fuse), parent,
                   &(struct creation){.name = name, .mode = S_IFLNK, .target = target});
}

static void op_create(fuse_req_t fuse, fuse_ino_t parent, const char *name, mode_t mode,
                      struct fuse_file_info *info)
{
    struct request *req = request_of(fuse);
    struct creation new = {.name = strcmp(name, NAMELESS) == 0 ? NULL : name,
                           .mode = S_IFREG | mode};
    struct fuse_entry_param entry;
    int err = make(req, parent, &new, &entry);

    if (err) {
        /* The name appeared below us. The kernel has to look again, and check access to it. */
        reply_status(req, err == -EEXIST && !(info->flags & O_EXCL) ? -ESTALE : err);
        return;
    }
    /* Its directory has had its say, and without a name it would go by the root's policy. */
    if (!new.name)
        node_of(req, entry.ino)->is_kept_plain = true;
    err = open_handle(req, node_of(req, entry.ino), new.file, info);
    if (err) {
        forget_node(req, entry.ino, 1);
        reply_status(req, err);
    } else if (REPLY(req, fuse_reply_create, &entry, info) != 0) {
        close_handle(req, node_of(req, entry.ino), info);
        forget_node(req, entry.ino, 1);
    }
}

void create_register(struct fuse_lowlevel_ops *ops)
{
    ops->mknod = op_mknod;
    ops->mkdir = op_mkdir;
    ops->symlink = op_symlink;
    ops->create = op_create;
}
