/* Changing the format of an open file while readers go on, and the passthrough that rules that out.
 */
#include "fs/store/convert.h"

#include "fs/backing/identity.h"
#include "fs/keys/unlock.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

/* Shorter conversions run to their end: a stray signal should not fail a setxattr(). */
#define CANCELLABLE_AFTER_BYTES (64 * MAX_IO_BYTES)

#define MAX_RELEASE_WAIT_MS 100

/* Serves the file from `content` from now on: from its image if `staged`, else from the target. */
static void switch_content(struct request *req, struct file *file, const struct content *content,
                           struct staged *staged)
{
    struct range all = whole_range(true);

    range_lock(&file->bytes, &all);
    pthread_mutex_lock(&file->attr_lock);
    if (content) {
        content_release(&file->content);
        file->content = *content;
    }
    file->content.file = staged ? &staged->image : &file->target;
    file->staged = staged;
    pthread_mutex_unlock(&file->attr_lock);
    range_unlock(&file->bytes, &all);
}

void file_enter_image(struct request *req, struct file *file, const struct image *image)
{
    switch_content(req, file, &image->content, image->staged);
}

int file_leave_image(struct request *req, struct file *file)
{
    struct staged *staged = file->staged;

    switch_content(req, file, NULL, NULL);
    return staging_close(req, staged, true);
}

/* Needs the gate to itself. After a failure the file is still served from its image. */
static int complete(struct request *req, struct file *file)
{
    const int err = file->staged ? staging_install(req, file->staged, &file->target) : 0;

    if (err)
        backing_log(req, LOG_ERR, file->target.fd,
                    "its conversion cannot be completed (%s); it can be read, and the next change "
                    "tries again",
                    strerror(-err));
    return err || !file->staged ? err : file_leave_image(req, file);
}

struct copy {
    struct file *from;
    struct content *to;
    abandon_test *is_abandoned;
    uint64_t done;
};

static int copy_extent(struct request *req, struct copy *copy, uint64_t offset, uint64_t end)
{
    uint8_t *buffer = scratch(req, SCRATCH_STAGING);

    if (!buffer)
        return -ENOMEM;
    while (offset < end) {
        ssize_t got = file_read(req, copy->from, buffer, MIN(MAX_IO_BYTES, end - offset), offset);

        if (got > 0)
            got = copy->to->format->write(req, copy->to, buffer, (size_t)got, offset);
        if (got <= 0)
            return got ? (int)got : -EIO;
        offset += (uint64_t)got;
        copy->done += (uint64_t)got;
        if (copy->done > CANCELLABLE_AFTER_BYTES && copy->is_abandoned && copy->is_abandoned(req))
            return -EINTR;
    }
    return 0;
}

static int copy_content(struct request *req, struct copy *copy, uint64_t max_size)
{
    struct backing_stat attr;
    int err = file_stat(req, copy->from, &attr);
    const int64_t size = err ? 0 : (int64_t)MIN((uint64_t)attr.st.st_size, max_size);

    for (int64_t at = 0; !err && at < size;) {
        int64_t data = file_seek(req, copy->from, (uint64_t)at, SEEK_DATA);

        if (data == -ENXIO)
            break;
        at = data < 0 ? data : file_seek(req, copy->from, (uint64_t)data, SEEK_HOLE);
        err = at < 0 ? (int)at : copy_extent(req, copy, (uint64_t)data, (uint64_t)MIN(at, size));
    }
    return err ? err : copy->to->format->resize(req, copy->to, (uint64_t)size);
}

/* It would take the key to read the key. */
static int refuse_secret_file(struct request *req, struct file *file)
{
    const struct stat *secret = &file->store->source.secret_file;
    struct backing_stat attr;
    const int err = file_stat(req, file, &attr);

    return !err && attr.st.st_ino == secret->st_ino && attr.st.st_dev == secret->st_dev ? -EDEADLK
                                                                                        : err;
}

/* Leaves `*format` NULL if the file is to stay as it is. */
static int choose_format(struct request *req, struct file *file, struct order order,
                         const struct format **format)
{
    const struct format *current = file->content.format, *wanted = order.format;
    int result = 0;

    if (order.upgrades) {
        *format = format_is_outdated(current) || file_has_old_key(file)
                      ? format_of_cipher(current->name)
                      : NULL;
    } else if (wanted && format_is_encrypted(current)) {
        result = wanted->is_bare ? file_head_is_claimed(req, file) : 0;
        *format = !wanted->is_bare ? NULL : result ? &verbatim_format : wanted;
    } else if (wanted && format_is_encrypted(wanted)) {
        result = refuse_secret_file(req, file);
        if (!result)
            result = source_require_key(req, &file->store->source);
        *format = wanted;
    } else {
        *format = wanted && current->is_bare && !wanted->is_bare ? wanted : NULL;
    }
    return MIN(result, 0);
}

void discard_unused_image(struct request *req, struct image *image)
{
    content_release(&image->content);
    staging_close(req, image->staged, true);
    image->staged = NULL;
}

/*
 * Backups go by length and modification time, in whole seconds. A bare file always grows, so it can
 * keep its time. Any other may come to have its old length with new bytes: at once in an upgrade,
 * or when it is encrypted again after being decrypted.
 */
static bool needs_new_mtime(const struct file *file)
{
    return !file->content.format->is_bare;
}

int file_make_image(struct request *req, struct file *file, struct order order, struct image *image,
                    uint64_t *growth)
{
    const struct source *source = &file->store->source;
    struct copy copy = {.from = file, .to = &image->content, .is_abandoned = order.is_abandoned};
    const struct format *format;
    int err = choose_format(req, file, order, &format);

    *image = (struct image){0};
    if (err || !format)
        return err;
    err = staging_begin(req, source, file->target.fd, order.is_in_batch, &image->staged);
    if (!err && needs_new_mtime(file))
        image->staged->note.times[1].tv_sec++;
    if (!err)
        err = content_create(req, &image->content, source, &image->staged->image, format);
    identity_assume(req, order.payer);
    if (!err)
        err = copy_content(req, &copy, order.upgrades ? order.max_size : UINT64_MAX);
    identity_assume(req, OWN_IDENTITY);
    if (!err)
        err = staging_finish(req, image->staged, file->target.fd, growth);
    if (err)
        discard_unused_image(req, image);
    return err;
}

/* Needs the gate to itself. A failure before the image is committed leaves the file untouched. */
static int carry_out(struct request *req, struct file *file, struct order order)
{
    struct image image;
    uint64_t growth = 0;
    int err = file_make_image(req, file, order, &image, &growth);

    if (!image.staged)
        return err;
    err = staging_check_room(req, file->target.fd, growth);
    if (!err)
        err = staging_commit(req, image.staged);
    if (err) {
        discard_unused_image(req, &image);
        return err;
    }
    file_enter_image(req, file, &image);
    return complete(req, file);
}

void file_lock_gate(struct request *req, struct file *file, struct range *gate, bool exclusive)
{
    *gate = whole_range(exclusive);
    if (range_claim(&file->gate, gate))
        return;
    request_stall(req, true);
    range_await(&file->gate, gate);
    request_stall(req, false);
}

/* The image and its note are the daemon's, and no limit of a user's may stop their installing. */
static int convert(struct request *req, struct file *file, struct order order)
{
    const struct account_scope scope = account_enter(&req->span, FOR_CONVERSION);
    struct range gate;
    int err;

    order.payer = identity_assume(req, OWN_IDENTITY);
    file_lock_gate(req, file, &gate, true);
    request_stall(req, true);
    err = complete(req, file);
    if (!err)
        err = carry_out(req, file, order);
    request_stall(req, false);
    range_unlock(&file->gate, &gate);
    identity_assume(req, order.payer);
    account_leave(&req->span, scope);
    return err;
}

bool conversion_may_begin(struct request *req, struct file *file)
{
    bool is_free;

    pthread_mutex_lock(&file->attr_lock);
    /* A mapping outlasts the passthrough, and only the source knows of it. */
    is_free = !file->is_passed_through &&
              (!file->store->passes_through || !file->content.format->is_bare ||
               file->conversions || backing_check_unshared(req, file->target.fd) == 0);
    file->conversions += is_free;
    pthread_mutex_unlock(&file->attr_lock);
    return is_free;
}

int file_convert(struct request *req, struct file *file, const struct format *format,
                 abandon_test *is_abandoned)
{
    int err;

    /* The news that a program has closed the file can be overtaken by its next request. */
    for (unsigned waited_ms = 0; !conversion_may_begin(req, file); waited_ms++) {
        if (format->is_bare || waited_ms == MAX_RELEASE_WAIT_MS)
            return format->is_bare ? 0 : -EBUSY;
        request_stall(req, true);
        sleep_for(NS_PER_MS);
        request_stall(req, false);
    }
    err = convert(req, file, (struct order){.format = format, .is_abandoned = is_abandoned});
    file->conversions--;
    return err;
}

/* This need not be counted among the conversions, since only a bare file is ever passed through. */
int file_upgrade(struct request *req, struct file *file, uint64_t max_size,
                 abandon_test *is_abandoned)
{
    return convert(
        req, file,
        (struct order){.upgrades = true, .max_size = max_size, .is_abandoned = is_abandoned});
}

int file_wrap(struct request *req, struct file *file)
{
    return file_convert(req, file, &verbatim_format, NULL);
}

int file_begin_change(struct request *req, struct file *file, struct range *gate)
{
    for (;;) {
        int err;

        file_lock_gate(req, file, gate, false);
        if (!file->staged)
            return 0;
        range_unlock(&file->gate, gate);
        err = convert(req, file, (struct order){0});
        if (err)
            return err;
    }
}

void file_end_change(struct file *file, struct range *gate)
{
    file->changes++;
    range_unlock(&file->gate, gate);
}

int file_begin_passthrough(struct request *req, struct file *file)
{
    int fd = -EBUSY;

    pthread_mutex_lock(&file->attr_lock);
    if (file->content.format->is_bare && !file->staged && !file->conversions)
        fd = backing_reopen(req, file->target.fd, file->access);
    file->is_passed_through = fd >= 0;
    pthread_mutex_unlock(&file->attr_lock);
    return fd;
}

void file_end_passthrough(struct request *req, struct file *file)
{
    int result;

    file->is_passed_through = false;
    result =
        file->store->source.keyed && file->access == O_RDWR ? file_head_is_claimed(req, file) : 0;
    if (result > 0)
        result = file_wrap(req, file);
    if (result)
        backing_log(req, LOG_ERR, file->target.fd, "may be taken for an encrypted file: %s",
                    strerror(-result));
}
