#include "fs/ops/durability.h"

#include "fs/ops/page_cache.h"

#include <string.h>
#include <sys/param.h>

/* Each command of `script > log` closes the log, and they should not all wait for the device. */
#define MAX_SECURING_FLUSHES 4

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

/*
 * The kernel keeps O_TRUNC from us, and truncates only after the open, so any writer of an existing
 * file may be about to overwrite it. One who appends hardly ever is, and is left to the release.
 */
bool durability_needs_flush(const struct operation *op)
{
    return op->in.opcode == FUSE_OPEN && (op->in.flags & O_ACCMODE) != O_RDONLY &&
           !(op->in.flags & O_APPEND);
}

/* close() does not wait for the release, and a flush does not say whether it is the last one. */
int durability_at_flush(struct operation *op, struct file *file, struct overwrite *overwrite)
{
    const int result = overwrite->flushes < MAX_SECURING_FLUSHES
                           ? file_secure_overwrite(op->req, file, overwrite->opened_at, true)
                           : 0;

    overwrite->flushes += result > 0;
    return MIN(result, 0);
}

void durability_at_release(struct operation *op, struct file *file,
                           const struct overwrite *overwrite)
{
    const int result = file_secure_overwrite(op->req, file, overwrite->opened_at, false);

    if (result < 0)
        backing_log(op->req, LOG_ERR, file_lasting_fd(file), "cannot write its new content: %s",
                    strerror(-result));
}

/* ext4 and btrfs write such a file out, but the kernel may not have given us its content yet. */
void durability_before_replacing(struct operation *op, struct node *node)
{
    if (node && op->mount->options.cache == CACHE_WRITEBACK)
        page_cache_write_back(op, node, 0);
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
