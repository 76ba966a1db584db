/* Making new inodes, as their caller and under their directory's policy. */
#include "fs/backing/identity.h"
#include "fs/keys/unlock.h"
#include "fs/ops/caller.h"
#include "fs/ops/durability.h"
#include "fs/ops/ops.h"
#include "fs/ops/policy.h"

#include <errno.h>

#define DEFAULT_ACL_XATTR "system.posix_acl_default"

/* The daemon's own umask is 0. A default ACL takes the place of the caller's. */
static int apply_umask(struct operation *op, int dir_fd, mode_t *mode)
{
    mode_t masked = *mode & ~op->in.caller.umask;
    ssize_t acl =
        masked == *mode ? 0 : backing_getxattr(op->req, dir_fd, DEFAULT_ACL_XATTR, NULL, 0);

    if (acl < 0 && acl != -ENODATA && acl != -EOPNOTSUPP)
        return (int)acl;
    if (acl <= 0)
        *mode = masked;
    if (caller_is_stood_in_for(op))
        *mode &= ~(mode_t)(S_ISUID | S_ISGID);
    return 0;
}

static int make_file(struct operation *op, int dir_fd, const char *stored, mode_t mode,
                     struct file **file, struct backing_stat *attr)
{
    const bool is_successor =
        op->in.name && policy_was_encrypted(op, node_of(op->req, op->in.node), op->in.name);
    const int encrypts = is_successor ? 1 : policy_encrypts(op, dir_fd);
    int err = encrypts > 0 ? source_require_key(op->req, &op->mount->store.source) : encrypts;

    if (!err)
        err = caller_become(op);
    if (!err)
        err = file_create(op->req, &op->mount->store, dir_fd, stored, mode & ALLPERMS,
                          policy_format(op, encrypts), file, attr);
    if (!err && !encrypts && op->rehearsal)
        rehearse_create(op->rehearsal, dir_fd);
    identity_assume(op->req, OWN_IDENTITY);
    return err;
}

static int make_other(struct operation *op, int dir_fd, const char *name, mode_t mode)
{
    const struct source *source = &op->mount->store.source;
    int policy = S_ISDIR(mode) ? policy_read(op->req, source, dir_fd) : POLICY_UNSET;
    int err = policy < 0 ? policy : caller_become(op);

    if (err)
        return err;
    if (S_ISDIR(mode))
        err = directory_create(op->req, source, dir_fd, name, mode & ALLPERMS, (enum policy)policy);
    else if (S_ISLNK(mode))
        err = target_link(op->req, source, op->in.text, dir_fd, name);
    else
        err = backing_mknod(op->req, dir_fd, name, mode, op->in.device);
    identity_assume(op->req, OWN_IDENTITY);
    return err;
}

/* Yields an entry whose node has `*file` open. On failure the file is closed. */
static int enter_file(struct operation *op, struct node *parent, const struct name *name,
                      struct file **file, const struct backing_stat *attr, struct entry *entry)
{
    struct node *node;
    int err = node_intern(op->req, parent, name, attr, &node);

    if (!err)
        err = present_entry(op, node, attr, entry);
    if (err) {
        file_close(op->req, *file);
        return err;
    }
    err = node_adopt(op->req, node, *file, file);
    if (err)
        node_unref(op->req, node, 1);
    return err;
}

/* After a failure the inode stays in the source, and the caller has nothing to let go of. */
static int sync_entry(struct operation *op, const struct held *directory, struct file *file,
                      const struct entry *entry)
{
    const int err = durability_after_creating(op, directory, file);

    if (err && file)
        node_close(op->req, node_of(op->req, entry->node));
    if (err)
        forget_node(op->req, entry->node, 1);
    return err;
}

/* `name` is NULL for a file that is to have none. */
static int make_as(struct operation *op, const struct held *directory, const struct name *name,
                   struct entry *entry, struct file **file)
{
    struct backing_stat attr;
    mode_t mode = op->in.mode;
    int err = S_ISLNK(mode) ? 0 : apply_umask(op, directory->fd, &mode);

    if (err)
        return err;
    if (name && !S_ISREG(mode)) {
        err = make_other(op, directory->fd, name->stored, mode);
        return err ? err : look_up_as(op, directory, name, entry);
    }
    err = make_file(op, directory->fd, name ? name->stored : NULL, mode, file, &attr);
    return err ? err : enter_file(op, directory->node, name, file, &attr, entry);
}

/* Appends the entry to the reply. `*file` is set for a regular file, which is then open. */
static int make(struct operation *op, struct entry *entry, struct file **file)
{
    struct held directory;
    struct name name;
    int err = hold(op->req, op->in.node, &directory);

    *file = NULL;
    if (!err && op->in.name)
        err = prepare_name(op, &directory, op->in.name, &name);
    if (!err) {
        err = make_as(op, &directory, op->in.name ? &name : NULL, entry, file);
        if (err && op->in.name)
            tidy_name(op, &directory, &name);
    }
    if (!err && !op->in.is_tmpfile)
        err = sync_entry(op, &directory, *file, entry);
    release(op->req, &directory);
    if (!err)
        reply_entry(&op->out, entry);
    return err;
}

int op_make(struct operation *op)
{
    struct entry entry;
    struct file *file;
    const int err = make(op, &entry, &file);

    if (!err && file)
        node_close(op->req, node_of(op->req, entry.node));
    return err;
}

int op_create(struct operation *op)
{
    struct entry entry;
    struct file *file;
    int err = make(op, &entry, &file);

    /* If the name appeared below us, the kernel has to look again, and check access to it. */
    if (err)
        return err == -EEXIST && !(op->in.flags & O_EXCL) ? -ESTALE : err;
    /* Its directory has had its say, and without a name it would go by the root's policy. */
    if (op->in.is_tmpfile)
        node_of(op->req, entry.node)->is_kept_plain = true;
    err = open_handle(op, node_of(op->req, entry.node), file, &entry.attr);
    if (err)
        forget_node(op->req, entry.node, 1);
    return err;
}
