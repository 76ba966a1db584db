/* Changing an open file: which locks each change needs, and keeping plain files plain. */
#include "fs/store/file.h"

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

static int sync_target(struct request *req, struct file *file, bool data_only)
{
    struct range range = whole_range(false);
    struct range gate;
    int err = file_begin_change(req, file, &gate);

    if (err)
        return err;
    range_lock(&file->descriptors, &range);
    err = backing_sync(req, file->target.fd, data_only);
    range_unlock(&file->descriptors, &range);
    /* A sync is not counted as a change. */
    range_unlock(&file->gate, &gate);
    return err ? err : atomic_exchange(&file->secure_error, 0);
}

int file_sync(struct request *req, struct file *file, bool data_only)
{
    /* We do not see what is written to a file under passthrough. */
    const bool is_repeated = atomic_exchange(&file->synced_changes, 0) == file->changes &&
                             data_only && !file->store->passes_through;

    return is_repeated ? 0 : sync_target(req, file, data_only);
}

int file_sync_change(struct request *req, struct file *file, bool data_only)
{
    const uint64_t changes = file->changes;
    const int err = sync_target(req, file, data_only);

    file->synced_changes = err ? 0 : changes;
    return err;
}

uint64_t file_moment(const struct file *file)
{
    return file->changes;
}

/* Whether a page of the old content was kept is no longer known, so it may have been. */
void file_recall_emptying(struct file *file)
{
    file->emptied_in_place_at = file->emptied_at = ++file->changes;
}

/*
 * ext4 and btrfs look out for a cut to 0 bytes, and never see one, because the header stays. It has
 * to stay: a file that a crash left without it would pass for a plain one.
 *
 * Starting the writes is enough where they go to new blocks, since the old content is then whole
 * until the filesystem commits. A page that the content shares with the header is overwritten where
 * it lies. That spoils the old content at once, so the new one cannot wait for the next commit.
 */
int file_secure_overwrite(struct request *req, struct file *file, uint64_t opened_at,
                          bool may_go_on)
{
    const uint64_t now = file->changes;
    struct range range = whole_range(false);
    struct backing_stat attr;
    int err;

    if (file->emptied_at <= opened_at || file->secured_at == now)
        return 0;
    err = file_stat(req, file, &attr);
    if (err)
        return err;
    if (attr.st.st_nlink == 0 || (attr.st.st_size == 0 && may_go_on))
        return 0;

    range_lock(&file->descriptors, &range);
    err = file->emptied_in_place_at > opened_at ? backing_sync(req, file->target.fd, true)
                                                : backing_start_writing(req, file->target.fd);
    range_unlock(&file->descriptors, &range);
    if (err) {
        file->secure_error = err;
        return err;
    }
    file->secured_at = now;
    return 1;
}

int file_flush(struct request *req, struct file *file)
{
    struct range range = whole_range(false);
    int err;

    range_lock(&file->descriptors, &range);
    err = backing_flush(req, file->target.fd);
    range_unlock(&file->descriptors, &range);
    return err;
}

/* Needs the gate. */
static struct range reach_of(const struct file *file, const struct change *change)
{
    const struct content *content = &file->content;

    if (change->kind != CHANGE_WRITE)
        return whole_range(true);
    return content->format->reach(content, change->offset, change->length);
}

/* The size decides the range, and is only stable once the range is held. */
static void lock_for(struct file *file, const struct change *change, struct range *range)
{
    for (;;) {
        struct range needed;

        *range = reach_of(file, change);
        range_lock(&file->bytes, range);
        needed = reach_of(file, change);
        if (needed.first >= range->first && needed.last <= range->last)
            return;
        range_unlock(&file->bytes, range);
    }
}

/* Returns NEEDS_WRAPPING if the change would make a bare file begin like one with a header. */
static int check_head(struct request *req, const struct file *file, const struct change *change)
{
    const struct source *source = &file->store->source;
    uint8_t head[HEADER_BYTES] = {0};
    size_t size = 0, start, length;

    if (change->offset >= HEADER_BYTES || !file->content.format->is_bare || !source->keyed ||
        file->is_passed_through)
        return 0;
    start = change->offset;
    length = MIN(change->length, HEADER_BYTES - start);
    if (length < HEADER_BYTES) {
        ssize_t got = file->content.format->read(req, &file->content, head, HEADER_BYTES, 0);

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
static ssize_t apply(struct request *req, struct file *file, const struct change *change)
{
    struct content *content = &file->content;
    struct range range;
    ssize_t result;

    lock_for(file, change, &range);
    result = check_head(req, file, change);
    if (result == 0 && change->kind == CHANGE_WRITE)
        result = content->format->write(req, content, change->data, change->length, change->offset);
    else if (result == 0 && change->kind == CHANGE_RESIZE)
        result = content->format->resize(req, content, change->offset);
    else if (result == 0)
        result =
            content->format->allocate(req, content, change->mode, change->offset, change->length);
    file_note_damage(req, file, result, change->offset);
    range_unlock(&file->bytes, &range);
    return result;
}

static ssize_t perform(struct request *req, struct file *file, const struct change *change)
{
    const uint64_t max_size = change->kind == CHANGE_RESIZE ? change->offset : UINT64_MAX;

    for (;;) {
        struct range gate;
        ssize_t result = file_begin_change(req, file, &gate);
        const struct format *format;
        bool needs_upgrade;

        if (result)
            return result;
        format = file->content.format;
        needs_upgrade = format_is_outdated(format) && max_size > 0;
        if (!format->is_plaintext || file->store->direct)
            file_expect_reads(req, file, false);
        if (!needs_upgrade)
            result = apply(req, file, change);
        file_end_change(file, &gate);
        if (needs_upgrade)
            result = file_upgrade(req, file, max_size, NULL);
        else if (result == NEEDS_WRAPPING && format->is_bare)
            result = file_wrap(req, file);
        else
            return result;
        if (result)
            return result;
    }
}

ssize_t file_write(struct request *req, struct file *file, const void *from, size_t length,
                   uint64_t offset)
{
    return length ? perform(req, file, &(struct change){CHANGE_WRITE, offset, length, from, 0}) : 0;
}

static bool has_content_beside_header(struct file *file)
{
    bool has_content;

    pthread_mutex_lock(&file->attr_lock);
    has_content = content_shares_header_page(&file->content);
    pthread_mutex_unlock(&file->attr_lock);
    return has_content;
}

int file_resize(struct request *req, struct file *file, uint64_t size)
{
    const bool empties_in_place = size == 0 && has_content_beside_header(file);
    const int err = (int)perform(req, file, &(struct change){CHANGE_RESIZE, size, 0, NULL, 0});

    if (!err && empties_in_place)
        file->emptied_in_place_at = file->changes;
    if (!err && size == 0)
        file->emptied_at = file->changes;
    /* Emptying has to work on a full source, so there the upgrade is left to the next change. */
    if (!err && (format_is_outdated(file_format(file)) || (size == 0 && file_has_old_key(file))))
        file_upgrade(req, file, size, NULL);
    return err;
}

int file_allocate(struct request *req, struct file *file, int mode, uint64_t offset,
                  uint64_t length)
{
    if (mode & ~(FALLOC_FL_KEEP_SIZE | FALLOC_FL_PUNCH_HOLE | FALLOC_FL_ZERO_RANGE))
        return -EOPNOTSUPP;
    return (int)perform(req, file, &(struct change){CHANGE_ALLOCATE, offset, length, NULL, mode});
}

/* Lets the source copy, perhaps by sharing extents. -EXDEV if it cannot. Needs both gates. */
static ssize_t copy_below(struct request *req, struct file *from, uint64_t from_offset,
                          struct file *to, uint64_t to_offset, size_t length)
{
    struct range range = reach_of(to, &(struct change){CHANGE_WRITE, to_offset, length, NULL, 0});
    ssize_t result;
    int from_fd;

    if (!from->content.format->is_bare || !to->content.format->is_bare || to->store->direct ||
        (to_offset < HEADER_BYTES && to->store->source.keyed))
        return -EXDEV;

    /* A descriptor of our own, because locking bytes in two files at once could deadlock. */
    pthread_mutex_lock(&from->attr_lock);
    from_fd = backing_reopen(req, from->target.fd, O_RDONLY);
    pthread_mutex_unlock(&from->attr_lock);
    if (from_fd < 0)
        return -EXDEV;
    range_lock(&to->bytes, &range);
    result = backing_copy(req, from_fd, from_offset, to->target.fd, to_offset, length);
    range_unlock(&to->bytes, &range);
    backing_close(req, from_fd);
    return result == -EOPNOTSUPP || result == -ENOSYS ? -EXDEV : result;
}

static ssize_t try_copy_below(struct request *req, struct file *from, uint64_t from_offset,
                              struct file *to, uint64_t to_offset, size_t length)
{
    /* Gates are taken in order of address. */
    struct file *first = (uintptr_t)from < (uintptr_t)to ? from : to;
    struct file *second = first == from ? to : from;
    struct range gates[2];
    ssize_t result = -EXDEV;

    if (!file_format(from)->is_bare || !file_format(to)->is_bare)
        return -EXDEV;
    file_lock_gate(req, first, &gates[0], false);
    if (second != first)
        file_lock_gate(req, second, &gates[1], false);
    if (!from->staged && !to->staged)
        result = copy_below(req, from, from_offset, to, to_offset, length);
    if (second != first)
        file_end_change(second, &gates[1]);
    file_end_change(first, &gates[0]);
    return result;
}

static ssize_t copy_chunk(struct request *req, struct file *from, uint64_t from_offset,
                          struct file *to, uint64_t to_offset, size_t length)
{
    uint8_t *buffer = scratch(req, SCRATCH_CONTENT);
    ssize_t got =
        buffer ? file_read(req, from, buffer, MIN(length, MAX_IO_BYTES), from_offset) : -ENOMEM;

    return got <= 0 ? got : file_write(req, to, buffer, (size_t)got, to_offset);
}

ssize_t file_copy(struct request *req, struct file *from, uint64_t from_offset, struct file *to,
                  uint64_t to_offset, size_t length, bool *has_failed)
{
    size_t done = 0;

    length = MIN(length, MAX_COPY_BYTES);
    while (done < length) {
        ssize_t copied;

        file_expect_reads(req, from, true);
        copied = try_copy_below(req, from, from_offset + done, to, to_offset + done, length - done);

        if (copied == -EXDEV)
            copied = copy_chunk(req, from, from_offset + done, to, to_offset + done, length - done);
        *has_failed = copied < 0;
        if (copied <= 0)
            return done ? (ssize_t)done : copied;
        done += (size_t)copied;
    }
    return (ssize_t)done;
}
