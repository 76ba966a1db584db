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
    atomic_int reader;      /* for rehearse_write() */
    struct overwrite overwrite;
    LIST_ENTRY(handle) link;
};

static struct handle *handle_of(const struct message *message)
{
    return address_of(message->handle);
}

static bool is_writable(int open_flags)
{
    return (open_flags & O_ACCMODE) != O_RDONLY;
}

/* close() has news only of writes that were held back: by the kernel, or by a remote source. */
static bool needs_flush(struct operation *op, const struct node *node, int open_flags)
{
    return page_cache_can_hold_writes(op, open_flags) ||
           (is_writable(open_flags) && !backing_is_local(op->req->backing, node->dev));
}

int open_handle(struct operation *op, struct node *node, struct file *file, const struct stat *attr)
{
    const int flags = op->in.flags;
    struct handle *handle = malloc(sizeof(*handle));
    struct open_answer answer = {.handle = (uintptr_t)handle};

    if (!handle) {
        node_close(op->req, node);
        return -ENOMEM;
    }
    *handle = (struct handle){.file = file,
                              .open_flags = flags,
                              .opener = caller_identity_if_local(op),
                              .reader = -1,
                              .overwrite.opened_at = file_moment(file)};
    pthread_mutex_lock(&op->mount->handles_lock);
    LIST_INSERT_HEAD(&op->mount->handles, handle, link);
    pthread_mutex_unlock(&op->mount->handles_lock);
    if (is_writable(flags) && atomic_exchange(&node->was_emptied_unopened, false))
        file_recall_emptying(file);
    node->writers += is_writable(flags);
    node->is_vetted = false;
    answer.flags = page_cache_open(op, node, file, attr);
    answer.backing_id = passthrough_open(op, node, file);
    if (answer.backing_id)
        answer.flags = OPEN_PASSTHROUGH;
    answer.flags |= needs_flush(op, node, flags) || durability_needs_flush(op) ? 0 : OPEN_NO_FLUSH;
    reply_append(&op->out, &answer, sizeof(answer));
    return 0;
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
static void note_change(struct operation *op, struct node *node, uint64_t end,
                        const struct handle *handle)
{
    page_cache_note_change(node, end);
    if (op->mount->options.cache == CACHE_AUTO && !op->in.is_write_back &&
        !needs_flush(op, node, handle->open_flags) && file_format(handle->file)->is_bare)
        page_cache_settle(op->req, node, handle->file);
}

int op_open(struct operation *op)
{
    struct node *node = node_of(op->req, op->in.node);
    struct file *file;
    int err;

    if (!node)
        return control_open(op);
    err = node_open(op->req, node, is_writable(op->in.flags), &file);
    if (!err && op->rehearsal && node->opens == 1 && file_format(file)->is_bare)
        rehearse_open(op->rehearsal);
    return err ? err : open_handle(op, node, file, NULL);
}

int op_release(struct operation *op)
{
    struct node *node = node_of(op->req, op->in.node);
    struct handle *handle = handle_of(&op->in);

    if (!node)
        return control_release(op);
    if (is_writable(handle->open_flags))
        durability_at_release(op, handle->file, &handle->overwrite);
    node->writers -= is_writable(handle->open_flags);
    page_cache_release(op, node, handle->file, handle->open_flags);
    passthrough_release(op, node, handle->file);
    backing_close(op->req, handle->reader);
    node_close(op->req, node);
    pthread_mutex_lock(&op->mount->handles_lock);
    LIST_REMOVE(handle, link);
    pthread_mutex_unlock(&op->mount->handles_lock);
    free(handle);
    return 0;
}

int op_read(struct operation *op)
{
    const struct message *in = &op->in;
    struct file *file;
    ssize_t got;

    if (in->size > MAX_IO_BYTES)
        return -EINVAL;
    if (is_control(in->node))
        return control_read(op);
    file = handle_of(in)->file;
    /* Through a handle that cannot read, it is the kernel that fills a page for a write. */
    file_expect_reads(op->req, file,
                      !(in->flags & O_NOATIME) && (in->flags & O_ACCMODE) != O_WRONLY);
    got = op->rehearsal ? rehearse_read(op->rehearsal, file, op->buffer, in->size, in->offset)
                        : file_read(op->req, file, op->buffer, in->size, in->offset);
    op->req->span.bytes = (uint64_t)MAX(got, 0);
    return reply_data(&op->out, op->buffer, got);
}

/*
 * The kernel appends at the size that it has cached. If a plain file has grown below us since,
 * that would overwrite the new bytes.
 */
static int64_t write_offset(struct operation *op, const struct node *node, struct file *file)
{
    const int64_t offset = (int64_t)op->in.offset;
    struct backing_stat attr;
    int err;

    if (!(op->in.flags & O_APPEND) || op->in.is_write_back ||
        op->mount->options.cache == CACHE_WRITEBACK || op->in.offset != node->reported_size ||
        !file_format(file)->is_bare)
        return offset;
    err = file_stat(op->req, file, &attr);
    return err ? err : MAX(offset, attr.st.st_size);
}

/* The kernel ignores a short write of dirty pages, and turns a direct one into EIO. */
static bool may_stop_short(const struct message *write)
{
    return !write->is_write_back && !(write->flags & O_DIRECT);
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

static ssize_t write_data(struct operation *op, struct handle *handle)
{
    const struct message *in = &op->in;
    struct node *node = node_of(op->req, in->node);
    const int64_t at = write_offset(op, node, handle->file);
    int err = at < 0 ? (int)at : policy_vet_file(op, node, handle->file);
    ssize_t written;

    if (!err && node->has_set_id && in->caller.drops_set_id)
        err = set_id_drop(op, in->node);
    if (err)
        return err;
    page_cache_note_change(node, 0);
    written = op->rehearsal ? rehearse_write(op->rehearsal, handle->file, &handle->reader, in->data,
                                             in->size, (uint64_t)at)
                            : file_write(op->req, handle->file, in->data, in->size, (uint64_t)at);
    if (written >= 0 && !may_stop_short(in))
        written =
            write_rest(op->req, handle->file, in->data, in->size, (uint64_t)at, (size_t)written);
    if (written < 0)
        return written;
    note_change(op, node, in->offset + (uint64_t)written, handle);
    err = durability_after_write(op, handle->file);
    return err ? err : written;
}

static int reply_written(struct operation *op, ssize_t written)
{
    if (written < 0)
        return (int)written;
    op->req->span.bytes = (uint64_t)written;
    reply_append(&op->out, &(struct fuse_write_out){.size = (uint32_t)written},
                 sizeof(struct fuse_write_out));
    return 0;
}

int op_write(struct operation *op)
{
    const struct message *in = &op->in;

    identity_assume(op->req, is_control(in->node) ? OWN_IDENTITY
                             : in->is_write_back  ? handle_of(in)->opener
                                                  : caller_identity_if_local(op));
    return reply_written(op,
                         is_control(in->node) ? control_write(op) : write_data(op, handle_of(in)));
}

int op_flush(struct operation *op)
{
    struct node *node = node_of(op->req, op->in.node);
    struct handle *handle = handle_of(&op->in);
    int err;

    if (!node)
        return 0;
    page_cache_settle(op->req, node, handle->file);
    err = file_flush(op->req, handle->file);
    if (!err && is_writable(handle->open_flags))
        err = durability_at_flush(op, handle->file, &handle->overwrite);
    return err;
}

int op_fsync(struct operation *op)
{
    return is_control(op->in.node)
               ? 0
               : file_sync(op->req, handle_of(&op->in)->file, op->in.is_data_only);
}

/*
 * Under cache=writeback the kernel keeps its own idea of the size, whatever it is told. So the room
 * is taken first, lest the source run out of it with the file half grown.
 */
static int allocate(struct operation *op, struct file *file, int mode, uint64_t offset,
                    uint64_t length)
{
    const bool reserves_first =
        op->mount->options.cache == CACHE_WRITEBACK && !(mode & FALLOC_FL_KEEP_SIZE);
    const int err =
        reserves_first ? file_allocate(op->req, file, FALLOC_FL_KEEP_SIZE, offset, length) : 0;

    return err && err != -EOPNOTSUPP ? err : file_allocate(op->req, file, mode, offset, length);
}

int op_fallocate(struct operation *op)
{
    const struct message *in = &op->in;
    const struct handle *handle = handle_of(in);
    struct node *node = node_of(op->req, in->node);
    int err;

    caller_become_if_local(op);
    err = node ? policy_vet_file(op, node, handle->file) : -EOPNOTSUPP;
    if (!err)
        err = allocate(op, handle->file, in->flags, in->offset, in->size);
    if (!err) {
        note_change(op, node, in->flags & FALLOC_FL_KEEP_SIZE ? 0 : in->offset + in->size, handle);
        err = durability_after_change(op, handle->file, handle->open_flags);
    }
    /* The kernel takes a call that failed to have changed nothing. */
    if (err && err != -EOPNOTSUPP && (in->flags & (FALLOC_FL_PUNCH_HOLE | FALLOC_FL_ZERO_RANGE)))
        page_cache_expire(op, node, (off_t)in->offset);
    else if (err)
        page_cache_expire_attributes(op, in->node);
    return err;
}

/* The kernel asks without writing back first, so a hole may have data, and cp would copy zeros. */
static int64_t seek(struct operation *op, struct file *file, off_t offset, int whence)
{
    int64_t found = file_seek(op->req, file, (uint64_t)offset, whence);
    off_t hole = whence == SEEK_HOLE ? MAX(found, offset) : offset;
    int wrote_back;

    if (whence == SEEK_DATA && found == offset)
        return found;
    wrote_back = page_cache_write_back(op, node_of(op->req, op->in.node), hole);
    if (wrote_back < 0)
        return wrote_back;
    return wrote_back ? file_seek(op->req, file, (uint64_t)offset, whence) : found;
}

int op_lseek(struct operation *op)
{
    const off_t offset = (off_t)op->in.offset;
    const int64_t found = is_control(op->in.node) || offset < 0
                              ? -ENXIO
                              : seek(op, handle_of(&op->in)->file, offset, op->in.flags);

    reply_append(&op->out, &(struct fuse_lseek_out){(uint64_t)found},
                 sizeof(struct fuse_lseek_out));
    return (int)MIN(found, 0);
}

int op_copy_file_range(struct operation *op)
{
    const struct message *in = &op->in;
    const struct handle *to = address_of(in->other.handle);
    struct node *node = node_of(op->req, in->other.node);
    bool has_failed = false;
    ssize_t copied;
    int err;

    if (is_control(in->node) || !node)
        return -EOPNOTSUPP;
    caller_become_if_local(op);
    copied = policy_vet_file(op, node, to->file);
    if (copied == 0)
        copied = file_copy(op->req, handle_of(in)->file, in->offset, to->file, in->other.offset,
                           in->size, &has_failed);
    err = (int)MIN(copied, 0);
    if (copied > 0) {
        note_change(op, node, in->other.offset + (uint64_t)copied, to);
        err = durability_after_change(op, to->file, to->open_flags);
    }
    if (err || has_failed)
        page_cache_expire(op, node, (off_t)in->other.offset);
    return reply_written(op, err ? err : copied);
}
