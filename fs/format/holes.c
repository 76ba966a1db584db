/* Holes in content that is stored in blocks. A block whose stored bytes are all zero is a hole. */
#include "crypto/bytes.h"
#include "fs/format/blocks.h"

#include <errno.h>
#include <sys/param.h>
#include <unistd.h>

/* Zeroes part of one block, without filling a hole for that. */
static int zero_piece(struct request *req, struct content *content, uint64_t from, uint64_t to)
{
    uint8_t piece[BLOCK_BYTES];
    ssize_t got = from < to ? blocks_read(req, content, piece, to - from, from) : 0;

    if (got <= 0 || is_all_zero(piece, (size_t)got))
        return (int)MIN(got, 0);
    memset(piece, 0, (size_t)got);
    got = content->format->write(req, content, piece, (size_t)got, from);
    return (int)MIN(got, 0);
}

/* `must_punch` makes it an error, as on the source, that the filesystem has no holes. */
static int zero_range(struct request *req, struct content *content, uint64_t from, uint64_t to,
                      bool must_punch)
{
    const struct format *format = content->format;
    uint64_t first = layout_blocks_spanning(format, from);
    uint64_t end =
        to >= content->size ? layout_blocks_spanning(format, to) : layout_block_of(format, to);
    uint64_t stored_from = layout_block_offset(format, first);
    uint64_t stored_to = layout_block_offset(format, end);
    int err = 0;

    if (first > end)
        return zero_piece(req, content, from, to);
    if (first < end && must_punch)
        err = backing_fallocate(req, content->file->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                                stored_from, stored_to - stored_from);
    else if (first < end && from < content->size)
        err =
            backing_zero(req, content->file, stored_from,
                         MIN(stored_to, format->stored_size(format, content->size)) - stored_from);
    if (!err)
        err = zero_piece(req, content, from, layout_block_start(format, first));
    return err ? err : zero_piece(req, content, layout_block_start(format, end), to);
}

/* Reserves every stored byte that a file of `to` bytes has from the block of `from` on. */
static int reserve(struct request *req, const struct content *content, uint64_t from, uint64_t to)
{
    const struct format *format = content->format;
    uint64_t start = layout_block_offset(format, layout_block_of(format, from));

    return backing_fallocate(req, content->file->fd, FALLOC_FL_KEEP_SIZE, start,
                             format->stored_size(format, to) - start);
}

int holes_allocate(struct request *req, struct content *content, int mode, uint64_t offset,
                   uint64_t length)
{
    uint64_t end = offset + length;
    int err = 0;

    if (mode & FALLOC_FL_PUNCH_HOLE)
        return offset < MAX_FILE_SIZE
                   ? zero_range(req, content, offset, MIN(end, MAX_FILE_SIZE), true)
                   : 0;
    if (end > MAX_FILE_SIZE)
        return -EFBIG;

    /* First, so that a lack of space or of support changes nothing; again, to fill the hole. */
    err = reserve(req, content, offset, end);
    if (!err && (mode & FALLOC_FL_ZERO_RANGE) && offset < content->size) {
        err = zero_range(req, content, offset, MIN(end, content->size), false);
        if (!err)
            err = reserve(req, content, offset, end);
    }
    if (!err && !(mode & FALLOC_FL_KEEP_SIZE) && end > content->size)
        err = content->format->resize(req, content, end);
    return err;
}

/* 1 if the stored bytes of a block are zero or absent, else 0 or an errno. */
static int is_block_a_hole(struct request *req, const struct content *content, uint64_t size,
                           uint64_t block)
{
    uint8_t stored[MAX_STORED_BLOCK];
    const ssize_t got =
        backing_read(req, content->file, stored, layout_span(content->format, size, block, block),
                     layout_block_offset(content->format, block));

    return got < 0 ? (int)got : is_all_zero(stored, (size_t)got);
}

/*
 * Whether BLOCK_BYTES of content from `offset` on count as a hole: 1, 0 or an errno. They do if
 * they are zeros and partly in a block that is a hole, so the answer is as fine as a plain file's.
 */
static int is_hole(struct request *req, const struct content *content, uint64_t offset)
{
    const struct format *format = content->format;
    const uint64_t size = content->size, end = MIN(offset + BLOCK_BYTES, size);
    uint8_t bytes[BLOCK_BYTES];
    ssize_t got;
    int result = 0;

    for (uint64_t block = layout_block_of(format, offset);
         result == 0 && layout_block_start(format, block) < end; block++)
        result = is_block_a_hole(req, content, size, block);
    if (result <= 0)
        return result;
    got = blocks_read(req, content, bytes, end - offset, offset);
    return got < 0 && got != -EBADMSG ? (int)got : got > 0 && is_all_zero(bytes, (size_t)got);
}

/*
 * The source's holes are made of pages, which blocks may straddle. So its answer only names a
 * candidate, and the bytes there decide.
 */
int64_t holes_seek(struct request *req, const struct content *content, uint64_t offset, int whence)
{
    const struct format *format = content->format;
    const uint64_t size = content->size;

    if (offset >= size)
        return -ENXIO;
    for (uint64_t at = offset - offset % BLOCK_BYTES; at < size; at += BLOCK_BYTES) {
        const uint64_t stored_at = layout_block_offset(format, layout_block_of(format, at));
        const int64_t found = backing_seek(req, content->file->fd, (int64_t)stored_at, whence);
        uint64_t block;
        int hole;

        if (found < 0 && found != -ENXIO)
            return found;
        if (found < 0 || (uint64_t)found >= format->stored_size(format, size))
            break;
        block = layout_block_at(format, (uint64_t)found);
        at = MAX(at, layout_block_start(format, block) / BLOCK_BYTES * BLOCK_BYTES);
        hole = at < size ? is_hole(req, content, at) : whence == SEEK_DATA;
        if (hole < 0)
            return hole;
        if (hole != (whence == SEEK_HOLE))
            continue;
        /* The source counts some zeros as data: an old tail, or reserved pages in its cache. */
        while (hole && at > offset && is_hole(req, content, at - BLOCK_BYTES) > 0)
            at -= BLOCK_BYTES;
        return (int64_t)MAX(offset, at);
    }
    return whence == SEEK_HOLE ? (int64_t)size : -ENXIO;
}
