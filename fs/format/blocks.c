#include "fs/format/blocks.h"

#include "crypto/bytes.h"
#include "fs/format/redo.h"
#include "fs/format/rewrite.h"

#include <errno.h>
#include <sys/param.h>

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
