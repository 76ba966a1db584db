/* Reading and changing an open file: which locks each needs, and keeping plain files plain. */
#include "fs/store/file.h"

#include "base/log.h"
#include "fs/util/scratch.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>

/* Bounds how long one request keeps a range locked. The caller asks again for the rest. */
#define MAX_COPY_BYTES (64 * MAX_IO_BYTES)

/* A result for apply(): the change is only possible after file_wrap(). */
#define NEEDS_WRAPPING (-EILSEQ)

enum change_kind {
    CHANGE_WRITE,
    CHANGE_RESIZE,
    CHANGE_ALLOCATE,
};

struct change {
    enum change_kind kind;
    uint64_t offset; /* for CHANGE_RESIZE, the new size */
    uint64_t length;
    const void *data;
    int mode; /* of fallocate() */
};

static struct range range_of(uint64_t offset, uint64_t length, bool exclusive)
{
    return (struct range){.first = offset / BLOCK_BYTES,
                          .last = (offset + MAX(length, 1U) - 1) / BLOCK_BYTES,
                          .exclusive = exclusive};
}

/* Once per open file: a program that retries must not flood the log. Needs a lock on `blocks`. */
static int64_t note_damage(struct file *file, int64_t result, uint64_t offset)
{
    char path[PATH_MAX];

    if (result == -EBADMSG && !atomic_exchange(&file->damage_logged, true)) {
        backing_path(file->target.fd, path);
        log_line(LOG_ERR, "%s: damaged at or after byte %ju; measfs fsck lists the ranges", path,
                 (uintmax_t)offset);
    }
    return result;
}

ssize_t file_read(struct file *file, void *into, size_t length, uint64_t offset)
{
    struct range range = range_of(offset, length, false);
    ssize_t result;

    range_lock(&file->blocks, &range);
    result = note_damage(file, content_read(&file->content, into, length, offset), offset);
    range_unlock(&file->blocks, &range);
    return result;
}

int64_t file_seek(struct file *file, uint64_t offset, int whence)
{
    struct range range = whole_range(false);
    int64_t result;

    range_lock(&file->blocks, &range);
    result = content_seek(&file->content, offset, whence);
    range_unlock(&file->blocks, &range);
    return result;
}

/* Keeps `target` and `staged` in place, on a block that no read or overwrite ever locks. */
static struct range descriptor_range(void)
{
    return (struct range){.first = RANGE_END, .last = RANGE_END};
}

int file_sync(struct file *file, bool data_only)
{
    struct range range = descriptor_range();
    struct range gate;
    int err = file_begin_change(file, &gate);

    if (err)
        return err;
    range_lock(&file->blocks, &range);
    err = backing_sync(file->target.fd, data_only);
    range_unlock(&file->blocks, &range);
    file_end_change(file, &gate);
    return err;
}

int file_flush(struct file *file)
{
    struct range range = descriptor_range();
    int err;

    range_lock(&file->blocks, &range);
    err = backing_flush(file->target.fd);
    range_unlock(&file->blocks, &range);
    return err;
}

/* The blocks that a write needs if the file has `size` bytes. Needs the gate. */
static struct range write_range(const struct file *file, const struct change *write, uint64_t size)
{
    struct range range = range_of(write->offset, write->length, true);

    if (file->content.header.format == FORMAT_PLAIN)
        return range;
    if (write->offset + write->length > size) {
        range.first = MIN(range.first, size / BLOCK_BYTES);
        range.last = RANGE_END - 2;
    }
    /* With O_DIRECT a GCM block is written with the pages that it shares with its neighbours. */
    if (file->store->direct && file->content.header.format == FORMAT_GCM) {
        range.first -= range.first > 0;
        range.last++;
    }
    return range;
}

static void lock_for(struct file *file, const struct change *change, struct range *range)
{
    if (change->kind != CHANGE_WRITE) {
        *range = (struct range){.first = 0, .last = RANGE_END - 1, .exclusive = true};
        range_lock(&file->blocks, range);
        return;
    }
    /* The size decides the range, and is only stable once the range is held. */
    for (;;) {
        struct range needed;

        *range = write_range(file, change, file->content.size);
        range_lock(&file->blocks, range);
        needed = write_range(file, change, file->content.size);
        if (needed.first >= range->first && needed.last <= range->last)
            return;
        range_unlock(&file->blocks, range);
    }
}

/* Returns NEEDS_WRAPPING if the change would make a plain file begin like one with a header. */
static int check_head(const struct file *file, const struct change *change)
{
    const struct source *source = &file->store->source;
    uint8_t head[HEADER_BYTES] = {0};
    size_t size = 0, start, length;

    if (change->offset >= HEADER_BYTES || file->content.header.format != FORMAT_PLAIN ||
        !source->keyed || file->is_lent)
        return 0;
    start = change->offset;
    length = MIN(change->length, HEADER_BYTES - start);
    if (length < HEADER_BYTES) {
        ssize_t got = content_read(&file->content, head, HEADER_BYTES, 0);

        if (got < 0)
            return (int)got;
        size = (size_t)got;
    }

    if (change->kind == CHANGE_WRITE) {
        memcpy(head + start, change->data, length);
        size = MAX(size, start + length);
    } else if (change->kind == CHANGE_RESIZE) {
        size = start;
    } else if (change->mode & (FALLOC_FL_PUNCH_HOLE | FALLOC_FL_ZERO_RANGE)) {
        memset(head + start, 0, length);
    }
    return header_is_claimed(head, size, &source->id) ? NEEDS_WRAPPING : 0;
}

/* Needs the gate. */
static ssize_t apply(struct file *file, const struct change *change)
{
    struct content *content = &file->content;
    struct range range;
    ssize_t result;

    lock_for(file, change, &range);
    result = check_head(file, change);
    if (result == 0 && change->kind == CHANGE_WRITE)
        result = content_write(content, change->data, change->length, change->offset);
    else if (result == 0 && change->kind == CHANGE_RESIZE)
        result = content_resize(content, change->offset);
    else if (result == 0)
        result = content_allocate(content, change->mode, change->offset, change->length);
    note_damage(file, result, change->offset);
    range_unlock(&file->blocks, &range);
    return result;
}

static ssize_t perform(struct file *file, const struct change *change)
{
    for (;;) {
        struct range gate;
        ssize_t result = file_begin_change(file, &gate);
        bool is_plain;

        if (result)
            return result;
        is_plain = file->content.header.format == FORMAT_PLAIN;
        result = apply(file, change);
        file_end_change(file, &gate);
        if (result != NEEDS_WRAPPING || !is_plain)
            return result;
        result = file_wrap(file);
        if (result)
            return result;
    }
}

ssize_t file_write(struct file *file, const void *from, size_t length, uint64_t offset)
{
    return perform(file, &(struct change){CHANGE_WRITE, offset, length, from, 0});
}

int file_resize(struct file *file, uint64_t size)
{
    return (int)perform(file, &(struct change){CHANGE_RESIZE, size, 0, NULL, 0});
}

int file_allocate(struct file *file, int mode, uint64_t offset, uint64_t length)
{
    return (int)perform(file, &(struct change){CHANGE_ALLOCATE, offset, length, NULL, mode});
}

/*
 * Lets the source do the copy, perhaps by sharing extents. -EXDEV if it cannot. Needs both gates.
 */
static ssize_t copy_below(struct file *from, uint64_t from_offset, struct file *to,
                          uint64_t to_offset, size_t length)
{
    struct range range = range_of(to_offset, length, true);
    ssize_t result;
    int from_fd;

    if (from->content.header.format != FORMAT_PLAIN || to->content.header.format != FORMAT_PLAIN ||
        to->store->direct || (to_offset < HEADER_BYTES && to->store->source.keyed))
        return -EXDEV;

    /* A descriptor of our own, because locking blocks in two files at once could deadlock. */
    pthread_mutex_lock(&from->attr_lock);
    from_fd = backing_reopen(from->target.fd, O_RDONLY);
    pthread_mutex_unlock(&from->attr_lock);
    if (from_fd < 0)
        return -EXDEV;
    range_lock(&to->blocks, &range);
    result = backing_copy(from_fd, from_offset, to->target.fd, to_offset, length);
    range_unlock(&to->blocks, &range);
    backing_close(from_fd);
    return result == -EOPNOTSUPP || result == -ENOSYS ? -EXDEV : result;
}

static ssize_t try_copy_below(struct file *from, uint64_t from_offset, struct file *to,
                              uint64_t to_offset, size_t length)
{
    /* Gates are taken in order of address. */
    struct file *first = (uintptr_t)from < (uintptr_t)to ? from : to;
    struct file *second = first == from ? to : from;
    struct range gates[2] = {whole_range(false), whole_range(false)};
    ssize_t result = -EXDEV;

    if (file_format(from) != FORMAT_PLAIN || file_format(to) != FORMAT_PLAIN)
        return -EXDEV;
    range_lock(&first->gate, &gates[0]);
    if (second != first)
        range_lock(&second->gate, &gates[1]);
    if (!from->staged && !to->staged)
        result = copy_below(from, from_offset, to, to_offset, length);
    if (second != first)
        range_unlock(&second->gate, &gates[1]);
    range_unlock(&first->gate, &gates[0]);
    return result;
}

static ssize_t copy_chunk(struct file *from, uint64_t from_offset, struct file *to,
                          uint64_t to_offset, size_t length)
{
    uint8_t *buffer = scratch(SCRATCH_CONTENT);
    ssize_t got =
        buffer ? file_read(from, buffer, MIN(length, MAX_IO_BYTES), from_offset) : -ENOMEM;

    return got <= 0 ? got : file_write(to, buffer, (size_t)got, to_offset);
}

ssize_t file_copy(struct file *from, uint64_t from_offset, struct file *to, uint64_t to_offset,
                  size_t length)
{
    size_t done = 0;

    length = MIN(length, MAX_COPY_BYTES);
    while (done < length) {
        ssize_t copied =
            try_copy_below(from, from_offset + done, to, to_offset + done, length - done);

        if (copied == -EXDEV)
            copied = copy_chunk(from, from_offset + done, to, to_offset + done, length - done);
        if (copied <= 0)
            return done ? (ssize_t)done : copied;
        done += (size_t)copied;
    }
    return (ssize_t)done;
}
