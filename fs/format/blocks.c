#include "fs/format/blocks.h"

#include "crypto/bytes.h"
#include "fs/backing/pieces.h"
#include "fs/format/redo.h"
#include "fs/format/rewrite.h"

#include <errno.h>
#include <sys/param.h>

/* One read of content, which is decoded front to back as its stored form arrives. */
struct decoding {
    const struct content *content;
    uint64_t size; /* of the content, when the read began */
    uint8_t *into;
    size_t length;
    uint8_t *stored;
    uint64_t stored_offset;

    uint64_t block; /* the next one */
    size_t skip;    /* its bytes before the wanted ones */
    size_t done;
};

/* Decodes a block of which only a part is wanted. A write to that part is likely to follow. */
static int decode_part(struct request *req, const struct decoding *decoding, const uint8_t *stored,
                       size_t whole, size_t wanted)
{
    const struct content *content = decoding->content;
    uint8_t block[BLOCK_BYTES];
    const int err = layout_decode(req, content, decoding->block, stored, whole, block);

    if (err)
        return err;
    memcpy(decoding->into + decoding->done, block + decoding->skip, wanted);
    if (decoding->block + 1 < layout_blocks_spanning(content->format, decoding->size))
        recent_pages_keep_read(&content->recent, decoding->block, block);
    return 0;
}

/* Decodes the blocks that begin within the first `arrived` stored bytes, which end with a block. */
static int decode_arrived(struct request *req, struct decoding *decoding, size_t arrived)
{
    const struct format *format = decoding->content->format;
    const size_t done_before = decoding->done;
    int err = 0;

    account_start(&req->span);
    for (; !err && decoding->done < decoding->length; decoding->block++, decoding->skip = 0) {
        const size_t at = layout_block_offset(format, decoding->block) - decoding->stored_offset;
        const size_t whole = layout_encoded_length(format, decoding->size, decoding->block);
        const size_t wanted = MIN(whole - decoding->skip, decoding->length - decoding->done);

        if (at >= arrived)
            break;
        err = wanted == whole
                  ? layout_decode(req, decoding->content, decoding->block, decoding->stored + at,
                                  whole, decoding->into + decoding->done)
                  : decode_part(req, decoding, decoding->stored + at, whole, wanted);
        decoding->done += wanted;
    }
    account_cipher(&req->span, format->cipher, decoding->done - done_before);
    return err;
}

static int read_in_pieces(struct request *req, struct decoding *decoding, size_t span)
{
    struct pieces pieces = {.file = decoding->content->file,
                            .buffer = decoding->stored,
                            .offset = decoding->stored_offset};
    int err = 0;

    for (size_t piece = 1; piece <= MAX_PIECES; piece++)
        pieces_start(req, &pieces, TRANSFER_READ,
                     span / BLOCK_BYTES * piece / MAX_PIECES * BLOCK_BYTES);
    while (pieces.finished < pieces.started) {
        size_t arrived;
        const int result = pieces_finish(req, &pieces, &arrived);

        if (!err)
            err = result ? result : decode_arrived(req, decoding, arrived);
    }
    return err;
}

static int read_at_once(struct request *req, struct decoding *decoding, size_t span)
{
    const ssize_t got =
        backing_read(req, decoding->content->file, decoding->stored, span, decoding->stored_offset);

    if (got != (ssize_t)span)
        return got < 0 ? (int)got : -EBADMSG;
    return decode_arrived(req, decoding, span);
}

ssize_t blocks_read(struct request *req, const struct content *content, void *into, size_t length,
                    uint64_t offset)
{
    const struct format *format = content->format;
    const uint64_t size = content->size, first = layout_block_of(format, offset);
    const uint64_t first_offset = layout_block_offset(format, first);
    /* With the header that shares page 0, whole pages are read, and O_DIRECT needs no copy. */
    const size_t lead = format->layout->is_paged ? first_offset % BLOCK_BYTES : 0;
    struct decoding decoding = {.content = content,
                                .size = size,
                                .into = into,
                                .length = MIN(length, size - MIN(size, offset)),
                                .stored = scratch(req, SCRATCH_STORED),
                                .stored_offset = first_offset - lead,
                                .block = first,
                                .skip = offset - layout_block_start(format, first)};
    size_t span;
    int err;

    if (decoding.length == 0)
        return 0;
    if (!decoding.stored)
        return -ENOMEM;
    span = lead +
           layout_span(format, size, first, layout_block_of(format, offset + decoding.length - 1));
    err = format->layout->is_paged && pieces_pay(req, content->file, span, decoding.stored_offset)
              ? read_in_pieces(req, &decoding, span)
              : read_at_once(req, &decoding, span);
    return err ? err : (ssize_t)decoding.length;
}

int blocks_is_hole(struct request *req, const struct content *content, uint64_t block,
                   size_t length)
{
    uint8_t stored[MAX_STORED_BLOCK];
    ssize_t got = backing_read(req, content->file, stored, length,
                               layout_block_offset(content->format, block));

    return got < 0 ? (int)got : is_all_zero(stored, (size_t)got);
}

static int set_stored_size(struct request *req, struct content *content, uint64_t size)
{
    int err = backing_truncate(req, content->file->fd, layout_stored_size(content->format, size));

    if (!err)
        content->size = size;
    return err;
}

/*
 * A block is stored according to its length, so the one in which the shorter of the two sizes
 * ends has to be encrypted anew, unless it is a hole. Moves the size as far as that block reaches.
 * Shrinking needs that only where the length is sealed. Other blocks are just cut, which no crash
 * can tear, and what that leaves past the end is cleared here when the file grows.
 */
static int resize_end_block(struct request *req, struct content *content, uint64_t size)
{
    const struct format *format = content->format;
    uint64_t shorter = MIN(size, content->size);
    uint64_t block = shorter / BLOCK_BYTES;
    int hole;

    if (layout_stored_size(format, shorter) == layout_block_offset(format, block) ||
        (size < content->size && !format->layout->seals_length))
        return 0;
    hole = blocks_is_hole(req, content, block, MAX_STORED_BLOCK);
    if (hole)
        return MIN(hole, 0);
    return rewrite_blocks(req, content, NULL, 0, block * BLOCK_BYTES, content->size,
                          MIN(size, (block + 1) * BLOCK_BYTES));
}

static int resize(struct request *req, struct content *content, uint64_t size)
{
    int err;

    if (size < content->size)
        redo_forget(req, content);
    err = size == content->size ? 0 : resize_end_block(req, content, size);
    return err || size == content->size ? err : set_stored_size(req, content, size);
}

int blocks_resize(struct request *req, struct content *content, uint64_t size)
{
    uint64_t old_size = content->size;
    int err;

    if (size > MAX_FILE_SIZE)
        return -EFBIG;
    /* Truncating to the same size still counts as a modification. */
    err = size == old_size ? set_stored_size(req, content, size) : resize(req, content, size);
    if (err)
        resize(req, content, old_size);
    return err;
}

ssize_t blocks_write(struct request *req, struct content *content, const void *from, size_t length,
                     uint64_t offset)
{
    const uint64_t old_size = content->size;
    const bool leaves_gap = offset / BLOCK_BYTES > old_size / BLOCK_BYTES;
    uint64_t size;
    int err;

    if (offset > MAX_FILE_SIZE - length)
        return -EFBIG;
    err = leaves_gap ? resize_end_block(req, content, offset) : 0;
    size = leaves_gap ? content->size : old_size;
    if (!err)
        err = rewrite_blocks(req, content, from, length, offset, size, MAX(size, offset + length));
    if (err && leaves_gap)
        resize(req, content, old_size);
    return err ? err : (ssize_t)length;
}

/* A write that makes the file longer also rewrites the last block, and changes the size. */
struct range blocks_reach(const struct content *content, uint64_t offset, uint64_t length,
                          bool is_direct)
{
    const struct format *format = content->format;
    const uint64_t size = content->size, end = offset + length;
    const uint64_t from = end > size ? MIN(offset, MAX(size, 1U) - 1) : offset;

    return (struct range){
        .first = layout_block_start(format, layout_block_of(format, from)),
        .last = end > size ? RANGE_END
                           : layout_block_start(format, layout_blocks_spanning(format, end)) - 1,
        .exclusive = true};
}
