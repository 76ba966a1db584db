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
int durability_after_write(struct request *req, struct file *file,
                           const struct fuse_file_info *info)
{
    const bool is_direct = req->mount->options.cache == CACHE_NONE || (info->flags & O_DIRECT);

    return is_direct && !info->writepage ? sync_as_flagged(req, file, info->flags) : 0;
}

int durability_after_change(struct request *req, struct file *file, int open_flags)
{
    return sync_as_flagged(req, file, open_flags | (req->mount->options.sync ? O_DSYNC : 0));
}

static bool syncs_names(const struct request *req)
{
    return req->mount->options.sync || req->mount->options.dirsync;
}

int durability_after_naming(struct request *req, const struct held *directory)
{
    return syncs_names(req) ? backing_sync_inode(req, directory->fd) : 0;
}

int durability_after_creating(struct request *req, const struct held *directory, struct file *file)
{
    const int err = file && syncs_names(req) ? file_sync(req, file, false) : 0;

    return err ? err : durability_after_naming(req, directory);
}

/* Other kinds of inode cannot be opened for that without side effects. */
int durability_after_setting(struct request *req, const struct held *target)
{
    const mode_t type = target->node->type;

    return req->mount->options.sync && (S_ISREG(type) || S_ISDIR(type))
               ? backing_sync_inode(req, target->fd)
               : 0;
}
