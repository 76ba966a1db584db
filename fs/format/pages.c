#include "fs/format/pages.h"

#include "crypto/bytes.h"
#include "fs/format/seal.h"

#include <errno.h>
#include <sys/param.h>

/* Where the tail of a file of `size` bytes begins. An empty file ends with its header. */
static uint64_t tail_offset(const struct format *format, uint64_t size)
{
    return layout_block_offset(format, layout_blocks_spanning(format, size));
}

/* How many bytes past the end the last page has. */
static size_t padding_of(const struct format *format, uint64_t size)
{
    return layout_block_start(format, layout_blocks_spanning(format, size)) - size;
}

static size_t tail_length(const struct format *format, uint64_t size)
{
    return size ? size - layout_block_start(format, layout_block_of(format, size - 1)) : 0;
}

uint64_t pages_stored_size(const struct format *format, uint64_t size)
{
    return tail_offset(format, size) + tail_length(format, size);
}

uint64_t pages_content_size(const struct format *format, uint64_t size)
{
    uint64_t last;

    if (size <= page_offset(format, 1))
        return 0;
    last = layout_block_at(format, size - 1) - 1;
    return MIN(layout_block_start(format, last) + (size - page_offset(format, last + 1)),
               layout_block_start(format, last + 1));
}

/* Returns the length of the tail. */
static ssize_t read_tail(struct request *req, const struct content *content,
                         uint8_t tail[BLOCK_BYTES])
{
    const struct account_scope scope = account_enter(&req->span, FOR_BLOCK_REST);
    const ssize_t size = backing_read(req, content->file, tail, BLOCK_BYTES,
                                      tail_offset(content->format, content->size));

    account_leave(&req->span, scope);
    return size;
}

/* Whether the last page has content past the end: 1, 0 or an errno. A damaged one has none. */
static int is_padding_used(struct request *req, const struct content *content)
{
    const struct format *format = content->format;
    const uint64_t size = content->size, last = layout_block_of(format, MAX(size, 1U) - 1);
    const size_t length = tail_length(format, size), padding = padding_of(format, size);
    uint8_t stored[BLOCK_BYTES] = {0}, page[BLOCK_BYTES];
    ssize_t result;

    if (!padding)
        return 0;
    result = backing_read(req, content->file, stored, layout_span(format, size, last, last),
                          layout_block_offset(format, last));
    if (result >= 0)
        result = layout_decode(&req->ciphers, content, last, stored, length + padding, page);
    if (result)
        return result == -EBADMSG ? 0 : (int)result;
    return !is_all_zero(page + length, padding);
}

/* Returns 0, the error of a piece without length, or what the source reported. */
static int check_end(struct request *req, const struct content *content)
{
    const struct layout *layout = content->format->layout;
    uint8_t tail[BLOCK_BYTES];
    const ssize_t length = read_tail(req, content, tail);
    const int is_used = length < 0 ? (int)length : is_padding_used(req, content);

    if (is_used < 0)
        return is_used;
    if (is_used || (size_t)length != tail_length(content->format, content->size))
        return -ENODATA;
    if (is_all_zero(tail, (size_t)length))
        return 0;
    return layout->mark && memcmp(tail, layout->mark, MIN((size_t)length, layout->mark_bytes)) != 0
               ? -EBADMSG
               : -ENODATA;
}

int pages_check(struct request *req, const struct content *content, piece_visitor *visit,
                void *context)
{
    const int result = content_scan(req, content, visit, context);
    const int err = result ? 0 : check_end(req, content);

    return err ? visit(context, &(struct piece){.offset = content->size, .error = err}) : result;
}

/* Returns 1 if it had to write. A page that is damaged has nothing to show past the end either. */
static int clear_padding(struct request *req, struct content *content)
{
    const struct format *format = content->format;
    const size_t padding = padding_of(format, content->size);
    int err = padding ? load_last_page(req, content) : 0;

    if (err || !padding ||
        is_all_zero(content->last_page + tail_length(format, content->size), padding))
        return err == -EBADMSG ? 0 : err;
    err = seal_pages(req, content, NULL, 0, content->size - 1, 0);
    return err ? err : 1;
}

/*
 * Clears what an interrupted append or truncation left past the end. That has to be durable before
 * the length grows, or a second crash could bring those bytes back as content. So it also comes
 * before any change to the last page, which would clear them in the page cache alone.
 */
static int clear_end(struct request *req, struct content *content)
{
    uint8_t tail[BLOCK_BYTES];
    const ssize_t length = content->is_end_clear ? 0 : read_tail(req, content, tail);
    int result = content->is_end_clear || length < 0 ? (int)length : clear_padding(req, content);

    if (result >= 0 && !is_all_zero(tail, (size_t)length)) {
        result = backing_zero(req, content->file, tail_offset(content->format, content->size),
                              (uint64_t)length);
        result = result ? result : 1;
    }
    if (result > 0)
        result = backing_sync(req, content->file->fd, true);
    content->is_end_clear = result == 0;
    return result;
}

/*
 * The source zeroes the rest of the page in which a file comes to end, and that can reach the
 * device before the new length does. So the page that is to be the tail is made zeros first, whole.
 * Cutting at its end before that hides it, so that a killed daemon leaves no zeros in the content.
 */
static int make_tail(struct request *req, struct content *content, uint64_t size)
{
    const uint64_t start = tail_offset(content->format, size), end = start + BLOCK_BYTES;
    struct backing_stat attr;
    int err = backing_stat(req, content->file->fd, "", &attr);

    if (!err && (uint64_t)attr.st.st_size > end)
        err = backing_truncate(req, content->file->fd, end);
    if (err)
        return err;
    content->size = MIN(content->size, pages_content_size(content->format, end));
    return backing_zero(req, content->file, start, MIN((uint64_t)attr.st.st_size, end) - start);
}

/* Cuts the file to `size` bytes. The backing file may be longer than content->size implies. */
static int cut(struct request *req, struct content *content, uint64_t size)
{
    int err;

    forget_last_page(content);
    recent_pages_forget(&content->recent, layout_block_of(content->format, size - (size > 0)),
                        UINT64_MAX);
    content->is_end_clear = false;
    err = size ? make_tail(req, content, size) : 0;
    if (!err)
        err = backing_truncate(req, content->file->fd, pages_stored_size(content->format, size));
    if (err)
        return err;
    content->size = size;
    err = clear_padding(req, content);
    content->is_end_clear = err >= 0;
    return MIN(err, 0);
}

int pages_resize(struct request *req, struct content *content, uint64_t size)
{
    int err;

    if (size > MAX_FILE_SIZE)
        return -EFBIG;
    err = size ? clear_end(req, content) : 0;
    if (err || size < content->size)
        return err ? err : cut(req, content, size);
    /* Truncating to the same size still counts as a modification. */
    err = backing_truncate(req, content->file->fd, pages_stored_size(content->format, size));
    if (err)
        return err;
    forget_last_page(content);
    content->size = size;
    return 0;
}

/* A new file's header waits in the page cache, and pages without it would pass for plaintext. */
static int send_header_ahead(struct request *req, const struct content *content, uint64_t offset)
{
    const struct format *format = content->format;
    struct account_scope scope;
    int err;

    if (content->size || page_offset(format, layout_block_of(format, offset)) == 0)
        return 0;
    scope = account_enter(&req->span, FOR_HEADER);
    err = backing_evict(req, content->file->fd, 0, BLOCK_BYTES);
    account_leave(&req->span, scope);
    return err;
}

/*
 * The tail is written with the pages. Setting the length apart would let it reach the device long
 * before them on ext4, and would wait for the device on XFS. O_DIRECT has neither problem.
 */
static int grow(struct request *req, struct content *content, const void *from, size_t length,
                uint64_t offset)
{
    const struct format *format = content->format;
    const uint64_t size = offset + length;
    const bool is_direct = content->file->direct_fd >= 0;
    int err = is_direct ? send_header_ahead(req, content, offset) : 0;

    if (!err)
        err = seal_pages(req, content, from, length, offset,
                         is_direct ? 0 : tail_length(format, size));
    if (!err && is_direct) {
        const struct account_scope scope = account_enter(&req->span, FOR_BLOCK_REST);

        err = backing_truncate(req, content->file->fd, pages_stored_size(format, size));
        account_leave(&req->span, scope);
    }
    if (!err)
        content->size = size;
    else if (err != -EBADMSG)
        cut(req, content, content->size);
    return err;
}

ssize_t pages_write(struct request *req, struct content *content, const void *from, size_t length,
                    uint64_t offset)
{
    const uint64_t size = content->size;
    int err;

    if (offset > MAX_FILE_SIZE - length)
        return -EFBIG;
    err = offset + length > size - tail_length(content->format, size) ? clear_end(req, content) : 0;
    if (!err && offset + length > size)
        err = grow(req, content, from, length, offset);
    else if (!err)
        err = seal_pages(req, content, from, length, offset, 0);
    return err ? err : (ssize_t)length;
}

int pages_allocate(struct request *req, struct content *content, int mode, uint64_t offset,
                   uint64_t length)
{
    int err = clear_end(req, content);

    forget_last_page(content);
    if (!err)
        err = holes_allocate(req, content, mode, offset, length);
    recent_pages_forget(&content->recent, 0, UINT64_MAX);
    return err;
}
