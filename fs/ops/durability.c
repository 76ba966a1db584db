#include "fs/ops/durability.h"

/* O_SYNC has the bit of O_DSYNC and one more. */
static int sync_as_flagged(struct request *req, struct file *file, int flags)
{
    return flags & O_DSYNC ? file_sync_change(req, file, (flags & O_SYNC) != O_SYNC) : 0;
}

/*
 * The kernel follows a write through its cache with a request to sync. It never does so under
 * cache=none, nor after a direct write by AIO or io_uring, which looks like any other direct one.
 */
int durability_after_write(struct operation *op, struct file *file)
{
    const bool is_direct = op->mount->options.cache == CACHE_NONE || (op->in.flags & O_DIRECT);

    return is_direct && !op->in.is_write_back ? sync_as_flagged(op->req, file, op->in.flags) : 0;
}

int durability_after_change(struct operation *op, struct file *file, int open_flags)
{
    return sync_as_flagged(op->req, file, open_flags | (op->mount->options.sync ? O_DSYNC : 0));
}

static bool syncs_names(const struct operation *op)
{
    return op->mount->options.sync || op->mount->options.dirsync;
}

int durability_after_naming(struct operation *op, const struct held *directory)
{
    return syncs_names(op) ? backing_sync_inode(op->req, directory->fd) : 0;
}

int durability_after_creating(struct operation *op, const struct held *directory, struct file *file)
{
    const int err = file && syncs_names(op) ? file_sync(op->req, file, false) : 0;

    return err ? err : durability_after_naming(op, directory);
}

/* Other kinds of inode cannot be opened for that without side effects. */
int durability_after_setting(struct operation *op, const struct held *target)
{
    const mode_t type = target->node->type;

    return op->mount->options.sync && (S_ISREG(type) || S_ISDIR(type))
               ? backing_sync_inode(op->req, target->fd)
               : 0;
}
