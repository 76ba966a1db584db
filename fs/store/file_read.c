/* Reading an open file, which a conversion does not hold up. */
#include "fs/store/file.h"

#include "crypto/bytes.h"

#include <errno.h>
#include <sys/param.h>

void file_note_damage(struct request *req, struct file *file, int64_t result, uint64_t offset)
{
    if (result != -EBADMSG)
        return;
    file->store->authentication_failures++;
    if (!atomic_exchange(&file->damage_logged, true))
        backing_log(req, LOG_ERR, file->target.fd,
                    "damaged at or after byte %ju; measfs fsck lists the ranges",
                    (uintmax_t)offset);
}

/* The kernel refuses O_NOATIME on another user's file, and then nothing can be done. */
void file_expect_reads(struct request *req, struct file *file, bool are_callers)
{
    const enum atime_mode mode = are_callers && !file->store->noatime ? ATIME_MOVES : ATIME_STAYS;
    const int flags = mode == ATIME_MOVES ? 0 : O_NOATIME;

    if (file->atime_mode == mode)
        return;
    pthread_mutex_lock(&file->attr_lock);
    backing_set_flags(req, file->target.fd, flags);
    if (file->target.direct_fd >= 0)
        backing_set_flags(req, file->target.direct_fd, flags | O_DIRECT);
    file->atime_mode = mode;
    pthread_mutex_unlock(&file->attr_lock);
}

ssize_t file_read(struct request *req, struct file *file, void *into, size_t length,
                  uint64_t offset)
{
    struct range range = {.first = offset, .last = offset + MAX(length, 1U) - 1};
    ssize_t result;

    range_lock(&file->bytes, &range);
    result = content_is_locked(&file->content)
                 ? -ENOKEY
                 : file->content.format->read(req, &file->content, into, length, offset);
    /* It was blank when it was opened, but it could have been written to in the source since. */
    if (result > 0 && file->content.format->is_plaintext &&
        source_hides_names(&file->store->source) && !is_all_zero(into, (size_t)result))
        result = -EBADMSG;
    file_note_damage(req, file, result, offset);
    range_unlock(&file->bytes, &range);
    return result;
}

int64_t file_seek(struct request *req, struct file *file, uint64_t offset, int whence)
{
    struct range all = whole_range(false);
    int64_t result;

    file_expect_reads(req, file, false);
    range_lock(&file->bytes, &all);
    result = content_is_locked(&file->content)
                 ? -ENOKEY
                 : file->content.format->seek(req, &file->content, offset, whence);
    range_unlock(&file->bytes, &all);
    return result;
}

int file_scan(struct request *req, struct file *file, bool only_checks, piece_visitor *visit,
              void *context)
{
    struct range all = whole_range(false);
    format_scan *scan;
    int result;

    range_lock(&file->bytes, &all);
    scan = only_checks ? file->content.format->check : content_scan;
    result = scan ? scan(req, &file->content, visit, context) : 0;
    range_unlock(&file->bytes, &all);
    return result;
}

static int refuse_data(void *context, const struct piece *piece)
{
    return piece->data && !is_all_zero(piece->data, piece->length) ? -EBADMSG : piece->error;
}

int file_check_blank(struct request *req, struct file *file)
{
    return file->content.format->is_bare ? file_scan(req, file, false, refuse_data, NULL)
                                         : -EBADMSG;
}

int file_head_is_claimed(struct request *req, struct file *file)
{
    uint8_t head[HEADER_BYTES];
    const ssize_t size = file_read(req, file, head, sizeof(head), 0);

    return size < 0 ? (int)size : header_is_claimed(head, (size_t)size, &file->store->source.id);
}
