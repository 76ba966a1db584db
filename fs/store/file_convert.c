/* Changing the format of an open file, while readers go on. */
#include "fs/store/file.h"

#include "base/log.h"
#include "fs/keys/unlock.h"
#include "fs/util/scratch.h"
#include "fs/util/stall.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

/* Shorter conversions run to their end: a stray signal should not fail a setxattr(). */
#define CANCELLABLE_AFTER_BYTES (64 * MAX_IO_BYTES)

#define MAX_LOAN_WAIT_MS 100

/* Serves the file from `content` from now on: from its image if `staged`, else from the target. */
static void switch_content(struct file *file, const struct content *content, struct staged *staged)
{
    struct range all = whole_range(true);

    range_lock(&file->blocks, &all);
    pthread_mutex_lock(&file->attr_lock);
    if (content) {
        content_release(&file->content);
        file->content = *content;
        file->content.redo = &file->store->redo;
    }
    file->content.file = staged ? &staged->image : &file->target;
    file->staged = staged;
    pthread_mutex_unlock(&file->attr_lock);
    range_unlock(&file->blocks, &all);
}

/* Needs the gate to itself. After a failure the file is still served from its image. */
static int complete(struct file *file)
{
    struct staged *staged = file->staged;
    char path[PATH_MAX];
    int err = staged ? staging_install(staged, &file->target) : 0;

    if (err) {
        backing_path(file->target.fd, path);
        log_line(LOG_ERR,
                 "%s: its conversion cannot be completed (%s); it can be read, and the next change "
                 "tries again",
                 path, strerror(-err));
    } else if (staged) {
        switch_content(file, NULL, NULL);
        staging_close(staged, true);
    }
    return err;
}

struct copy {
    struct file *from;
    struct content *to;
    const struct cancellation *cancellation;
    uint64_t done;
};

static int copy_extent(struct copy *copy, uint64_t offset, uint64_t end)
{
    uint8_t *buffer = scratch(SCRATCH_STAGING);

    if (!buffer)
        return -ENOMEM;
    while (offset < end) {
        ssize_t got = file_read(copy->from, buffer, MIN(MAX_IO_BYTES, end - offset), offset);

        if (got > 0)
            got = content_write(copy->to, buffer, (size_t)got, offset);
        if (got <= 0)
            return got ? (int)got : -EIO;
        offset += (uint64_t)got;
        copy->done += (uint64_t)got;
        if (copy->done > CANCELLABLE_AFTER_BYTES && copy->cancellation &&
            copy->cancellation->requested(copy->cancellation->context))
            return -EINTR;
    }
    return 0;
}

static int copy_content(struct copy *copy)
{
    int64_t size = content_size(&copy->from->content);
    int err = (int)MIN(size, 0);

    for (int64_t at = 0; !err && at < size;) {
        int64_t data = file_seek(copy->from, (uint64_t)at, SEEK_DATA);

        if (data == -ENXIO)
            break;
        at = data < 0 ? data : file_seek(copy->from, (uint64_t)data, SEEK_HOLE);
        err = at < 0 ? (int)at : copy_extent(copy, (uint64_t)data, (uint64_t)MIN(at, size));
    }
    return err ? err : content_resize(copy->to, (uint64_t)size);
}

/* Needs the gate to itself. A failure before the image is committed leaves the file untouched. */
static int rebuild(struct file *file, enum format format, const struct cancellation *cancellation)
{
    const struct source *source = &file->store->source;
    struct content image = {0};
    struct copy copy = {.from = file, .to = &image, .cancellation = cancellation};
    struct staged *staged;
    int err = staging_begin(source, file->target.fd, &staged);

    if (!err)
        err = content_create(&image, source, &staged->image, format);
    if (!err)
        err = copy_content(&copy);
    if (!err)
        err = staging_commit(staged, file->target.fd);
    if (err) {
        content_release(&image);
        staging_close(staged, true);
        return err;
    }
    switch_content(file, &image, staged);
    return complete(file);
}

static int decrypt(struct file *file, const struct cancellation *cancellation)
{
    uint8_t head[HEADER_BYTES];
    ssize_t size = file_read(file, head, sizeof(head), 0);
    bool claimed;

    if (size < 0)
        return (int)size;
    claimed = header_is_claimed(head, (size_t)size, &file->store->source.id);
    return rebuild(file, claimed ? FORMAT_VERBATIM : FORMAT_PLAIN, cancellation);
}

/* FORMAT_CONVERTING asks for nothing but the completion of an earlier conversion. */
static int convert(struct file *file, enum format wanted, const struct cancellation *cancellation)
{
    struct range gate = whole_range(true);
    enum format current;
    int err;

    range_lock(&file->gate, &gate);
    stall_begin();
    err = complete(file);
    current = file->content.header.format;
    if (!err && format_is_encrypted(wanted) && !format_is_encrypted(current)) {
        err = source_require_key(&file->store->source);
        if (!err)
            err = rebuild(file, wanted, cancellation);
    } else if (!err && wanted == FORMAT_PLAIN && format_is_encrypted(current)) {
        err = decrypt(file, cancellation);
    } else if (!err && wanted == FORMAT_VERBATIM && current == FORMAT_PLAIN) {
        err = rebuild(file, wanted, NULL);
    }
    stall_end();
    range_unlock(&file->gate, &gate);
    return err;
}

static bool count_conversion(struct file *file)
{
    bool is_free;

    pthread_mutex_lock(&file->attr_lock);
    /* A borrower's mapping outlasts the loan, and only the source knows of it. */
    is_free = !file->is_lent &&
              (!file->store->lends_files || file->content.header.format != FORMAT_PLAIN ||
               file->conversions || backing_check_unshared(file->target.fd) == 0);
    file->conversions += is_free;
    pthread_mutex_unlock(&file->attr_lock);
    return is_free;
}

int file_convert(struct file *file, enum format format, const struct cancellation *cancellation)
{
    int err;

    /* The news that a borrower has closed the file can be overtaken by its next request. */
    for (unsigned waited_ms = 0; !count_conversion(file); waited_ms++) {
        if (format == FORMAT_PLAIN || waited_ms == MAX_LOAN_WAIT_MS)
            return format == FORMAT_PLAIN ? 0 : -EBUSY;
        stall_begin();
        usleep(1000);
        stall_end();
    }
    err = convert(file, format, cancellation);
    file->conversions--;
    return err;
}

bool file_is_converting(struct file *file)
{
    bool converting;

    pthread_mutex_lock(&file->attr_lock);
    converting = file->staged != NULL;
    pthread_mutex_unlock(&file->attr_lock);
    return converting;
}

int file_wrap(struct file *file)
{
    return file_convert(file, FORMAT_VERBATIM, NULL);
}

int file_begin_change(struct file *file, struct range *gate)
{
    for (;;) {
        int err;

        *gate = whole_range(false);
        range_lock(&file->gate, gate);
        if (!file->staged)
            return 0;
        range_unlock(&file->gate, gate);
        err = convert(file, FORMAT_CONVERTING, NULL);
        if (err)
            return err;
    }
}

void file_end_change(struct file *file, struct range *gate)
{
    range_unlock(&file->gate, gate);
}
