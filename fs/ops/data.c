/* Requests on open files. */
#include "fs/backing/identity.h"
#include "fs/ops/caller.h"
#include "fs/ops/control.h"
#include "fs/ops/durability.h"
#include "fs/ops/ops.h"
#include "fs/ops/page_cache.h"
#include "fs/ops/passthrough.h"
#include "fs/ops/policy.h"
#include "fs/ops/set_id.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

/* One open() of a file, with what the kernel's later requests do not repeat. */
struct handle {
    struct file *file;
    int open_flags;
    struct identity opener; /* stands in for the caller in write-back, which has none */
    LIST_ENTRY(handle) link;
};

static struct handle *handle_of(const struct fuse_file_info *info)
{
    return address_of(info->fh);
}

static struct file *file_of(const struct fuse_file_info *info)
{
    return handle_of(info)->file;
}

static bool is_writable(const struct fuse_file_info *info)
{
    return (info->flags & O_ACCMODE) != O_RDONLY;
}

/* close() has news only of writes that were held back: by the kernel, or by a remote source. */
static bool needs_flush(struct request *req, const struct node *node,
                        const struct fuse_file_info *info)
{
    return page_cache_can_hold_writes(req, info) ||
           (is_writable(info) && !backing_is_local(req->backing, node->dev));
}

int open_handle(struct request *req, struct node *node, struct file *file,
                struct fuse_file_info *info)
{
    struct handle *handle = malloc(sizeof(*handle));

    if (!handle) {
        node_close(req, node);
        return -ENOMEM;
    }
    *handle = (struct handle){
        .file = file, .open_flags = info->flags, .opener = caller_identity_if_local(req)};
    pthread_mutex_lock(&req->mount->handles_lock);
    LIST_INSERT_HEAD(&req->mount->handles, handle, link);
    pthread_mutex_unlock(&req->mount->handles_lock);
    info->fh = (uintptr_t)handle;
    info->noflush = !needs_flush(req, node, info);
    node->writers += is_writable(info);
    node->is_vetted = false;
    page_cache_open(req, node, file, info);
    if (passthrough_open(req, node, file, info))
        info->keep_cache = false;
    return 0;
}

void close_handle(struct request *req, struct node *node, const struct fuse_file_info *info)
{
    node->writers -= is_writable(info);
    page_cache_release(req, node, file_of(info), info);
    passthrough_release(req, node, file_of(info));
    node_close(req, node);
    pthread_mutex_lock(&req->mount->handles_lock);
    LIST_REMOVE(handle_of(info), link);
    pthread_mutex_unlock(&req->mount->handles_lock);
    free(handle_of(info));
}

void free_unreleased_handles(struct mount *mount)
{
    for (struct handle *handle = LIST_FIRST(&mount->handles), *next; handle; handle = next) {
        next = LIST_NEXT(handle, link);
        free(handle);
    }
    control_free_unreleased(mount);
}

/*
 * With no flush to come, only now can our own change be told from one that is made below. That is
 * allowed only to a bare file.
 */
static void note_change(struct request *req, struct node *node, off_t end,
                        const struct fuse_file_info *info)
{
    page_cache_note_change(node, end);
    /* Only a write says how its handle was opened, and others are too rare for that to matter. */
    if (req->mount->options.cache == CACHE_AUTO && !info->writepage &&
        !needs_flush(req, node, info) && file_format(file_of(info))->is_bare)
        page_cache_settle(req, node, file_of(info));
}

static void op_open(fuse_req_t fuse, fuse_ino_t ino, struct fuse_file_info *info)
{
    struct request *req = request_of(fuse);
    struct node *node = node_of(req, ino);
    struct file *file;
    int err;

    if (!node) {
        control_open(req, ino, info);
        return;
    }
    err = node_open(req, node, is_writable(info), &file);
    if (!err)
        err = open_handle(req, node, file, info);
    if (err)
        reply_status(req, err);
    else if (REPLY(req, fuse_reply_open, info) != 0)
        close_handle(req, node, info);
}

static void op_release(fuse_req_t fuse, fuse_ino_t ino, struct fuse_file_info *info)
{
    struct request *req = request_of(fuse);

    if (is_control(ino))
        control_release(req, info);
    else
        close_handle(req, node_of(req, ino), info);
    reply_status(req, 0);
}

static void op_read(fuse_req_t fuse, fuse_ino_t ino, size_t size, off_t offset,
                    struct fuse_file_info *info)
{
    struct request *req = request_of(fuse);
    uint8_t *buffer = scratch(req, SCRATCH_CONTENT);
    ssize_t got = buffer ? -EINVAL : -ENOMEM;

    if (is_control(ino)) {
        control_read(req, size, offset, info);
        return;
    }
    /* Through a handle that cannot read, it is the kernel that fills a page for a write. */
    file_expect_reads(req, file_of(info),
                      !(info->flags & O_NOATIME) && (info->flags & O_ACCMODE) != O_WRONLY);
    if (buffer && size <= MAX_IO_BYTES)
        got = req->rehearsal
                  ? file_read_rehearsing(req, file_of(info), buffer, size, (uint64_t)offset)
                  : file_read(req, file_of(info), buffer, size, (uint64_t)offset);
    req->span.bytes = (uint64_t)MAX(got, 0);
    reply_data(req, buffer, got);
}

/*
 * The kernel appends at the size that it has cached. If a plain file has grown below us since,
 * that would overwrite the new bytes.
 */
static int64_t write_offset(struct request *req, const struct node *node, off_t offset,
                            const struct fuse_file_info *info)
{
    struct backing_stat attr;
    int err;

    if (!(info->flags & O_APPEND) || info->writepage ||
        req->mount->options.cache == CACHE_WRITEBACK || (uint64_t)offset != node->reported_size ||
        !file_format(file_of(info))->is_bare)
        return offset;
    err = file_stat(req, file_of(info), &attr);
    return err ? err : MAX(offset, attr.st.st_size);
}

/* The kernel ignores a short write of dirty pages, and turns a direct one into EIO. */
static bool may_stop_short(const struct fuse_file_info *info)
{
    return !info->writepage && !(info->flags & O_DIRECT);
}

/* After a short write, this yields the true error. */
static ssize_t write_rest(struct request *req, struct file *file, const char *data, size_t size,
                          uint64_t offset, size_t done)
{
    while (done < size) {
        ssize_t written = file_write(req, file, data + done, size - done, offset + done);

        if (written < 0)
            return written;
        done += (size_t)written;
    }
    return (ssize_t)size;
}

static ssize_t write_data(struct request *req, fuse_ino_t ino, const char *data, size_t size,
                          off_t offset, const struct fuse_file_info *info)
{
    struct node *node = node_of(req, ino);
    int64_t at = write_offset(req, node, offset, info);
    int err = at < 0 ? (int)at : policy_vet_file(req, node, file_of(info));
    ssize_t written;

    if (!err && node->has_set_id && req->caller.drops_set_id)
        err = set_id_drop(req, ino);
    page_cache_note_change(node, 0);
    written = err ? err
                  : (req->rehearsal ? file_write_rehearsing : file_write)(req, file_of(info), data,
                                                                          size, (uint64_t)at);
    if (written >= 0 && !may_stop_short(info))
        written = write_rest(req, file_of(info), data, size, (uint64_t)at, (size_t)written);
    if (written < 0)
        return written;
    note_change(req, node, offset + written, info);
    err = durability_after_write(req, file_of(info), info);
    return err ? err : written;
}

static void reply_written(struct request *req, ssize_t written)
{
    req->span.bytes = (uint64_t)MAX(written, 0);
    if (written < 0)
        reply_status(req, (int)written);
    else
        REPLY(req, fuse_reply_write, (size_t)written);
}

static void op_write(fuse_req_t fuse, fuse_ino_t ino, const char *data, size_t size, off_t offset,
                     struct fuse_file_info *info)
{
    struct request *req = request_keeping_identity(fuse);

    identity_assume(req, is_control(ino)   ? OWN_IDENTITY
                         : info->writepage ? handle_of(info)->opener
                                           : caller_identity_if_local(req));
    reply_written(req, is_control(ino) ? control_write(req, data, size, info)
                                       : write_data(req, ino, data, size, offset, info));
}

static void op_flush(fuse_req_t fuse, fuse_ino_t ino, struct fuse_file_info *info)
{
    struct request *req = request_of(fuse);
    struct node *node = node_of(req, ino);

    if (node)
        page_cache_settle(req, node, file_of(info));
    reply_status(req, node ? file_flush(req, file_of(info)) : 0);
}

static void op_fsync(fuse_req_t fuse, fuse_ino_t ino, int data_only, struct fuse_file_info *info)
{
    struct request *req = request_of(fuse);

    reply_status(req, is_control(ino) ? 0 : file_sync(req, file_of(info), data_only));
}

/*
 * Under cache=writeback the kernel keeps its own idea of the size, whatever it is told. So the room
 * is taken first, lest the source run out of it with the file half grown.
 */
static int allocate(struct request *req, struct file *file, int mode, uint64_t offset,
                    uint64_t length)
{
    const bool reserves_first =
        req->mount->options.cache == CACHE_WRITEBACK && !(mode & FALLOC_FL_KEEP_SIZE);
    const int err =
        reserves_first ? file_allocate(req, file, FALLOC_FL_KEEP_SIZE, offset, length) : 0;

    return err && err != -EOPNOTSUPP ? err : file_allocate(req, file, mode, offset, length);
}

static void op_fallocate(fuse_req_t fuse, fuse_ino_t ino, int mode, off_t offset, off_t length,
                         struct fuse_file_info *info)
{
    struct request *req = request_of(fuse);
    struct node *node = node_of(req, ino);
    int err;

    caller_become_if_local(req);
    err = node ? policy_vet_file(req, node, file_of(info)) : -EOPNOTSUPP;
    if (!err)
        err = allocate(req, file_of(info), mode, (uint64_t)offset, (uint64_t)length);
    if (!err) {
        note_change(req, node, mode & FALLOC_FL_KEEP_SIZE ? 0 : offset + length, info);
        err = durability_after_change(req, file_of(info), handle_of(info)->open_flags);
    }
    /* The kernel takes a call that failed to have changed nothing. */
    if (err && err != -EOPNOTSUPP && (mode & (FALLOC_FL_PUNCH_HOLE | FALLOC_FL_ZERO_RANGE)))
        page_cache_expire(req, node, offset);
    else if (err)
        page_cache_expire_attributes(req, ino);
    reply_status(req, err);
}

/* The kernel asks without writing back first, so a hole may have data, and cp would copy zeros. */
static int64_t seek(struct request *req, fuse_ino_t ino, struct file *file, off_t offset,
                    int whence)
{
    int64_t found = file_seek(req, file, (uint64_t)offset, whence);
    off_t hole = whence == SEEK_HOLE ? MAX(found, offset) : offset;
    int wrote_back;

    if (whence == SEEK_DATA && found == offset)
        return found;
    wrote_back = page_cache_write_back(req, node_of(req, ino), hole);
    if (wrote_back < 0)
        return wrote_back;
    return wrote_back ? file_seek(req, file, (uint64_t)offset, whence) : found;
}

static void op_lseek(fuse_req_t fuse, fuse_ino_t ino, off_t offset, int whence,
                     struct fuse_file_info *info)
{
    struct request *req = request_of(fuse);
    int64_t found =
        is_control(ino) || offset < 0 ? -ENXIO : seek(req, ino, file_of(info), offset, whence);

    if (found < 0)
        reply_status(req, (int)found);
    else
        REPLY(req, fuse_reply_lseek, found);
}

static ssize_t copy_data(struct request *req, struct file *from, off_t from_offset,
                         struct node *node, const struct fuse_file_info *to, off_t to_offset,
                         size_t length)
{
    ssize_t copied = policy_vet_file(req, node, file_of(to));
    bool has_failed = false;
    int err;

    if (copied == 0)
        copied = file_copy(req, from, (uint64_t)from_offset, file_of(to), (uint64_t)to_offset,
                           length, &has_failed);
    err = (int)MIN(copied, 0);
    if (copied > 0) {
        note_change(req, node, to_offset + copied, to);
        err = durability_after_change(req, file_of(to), handle_of(to)->open_flags);
    }
    if (err || has_failed)
        page_cache_expire(req, node, to_offset);
    return err ? err : copied;
}

static void op_copy_file_range(fuse_req_t fuse, fuse_ino_t from_ino, off_t from_offset,
                               struct fuse_file_info *from, fuse_ino_t to_ino, off_t to_offset,
                               struct fuse_file_info *to, size_t length, int flags)
{
    struct request *req = request_of(fuse);

    caller_become_if_local(req);
    reply_written(req, is_control(from_ino) || is_control(to_ino)
                           ? -EOPNOTSUPP
                           : copy_data(req, file_of(from), from_offset, node_of(req, to_ino), to,
                                       to_offset, length));
}

void data_register(struct fuse_lowlevel_ops *ops)
{
    ops->open = op_open;
    ops->read = op_read;
    ops->write = op_write;
    ops->flush = op_flush;
    ops->release = op_release;
    ops->fsync = op_fsync;
    ops->fallocate = op_fallocate;
    ops->lseek = op_lseek;
    ops->copy_file_range = op_copy_file_range;
}
