#include "fs/store/blocks.h"

#include "crypto/bytes.h"
#include "fs/backing/calls.h"
#include "fs/store/codec.h"
#include "fs/store/rewrite.h"
#include "fs/util/scratch.h"

#include <errno.h>
#include <sys/param.h>

ssize_t blocks_read(const struct content *content, uint8_t *into, size_t length, uint64_t offset)
{
    const enum format format = format_of(content);
    const uint64_t size = content->size;
    uint8_t *stored = scratch(SCRATCH_STORED);
    uint8_t partial[BLOCK_BYTES];
    uint64_t first = offset / BLOCK_BYTES, started;
    size_t span, done = 0;
    ssize_t got;
    int err = 0;

    if (offset >= size || length == 0)
        return 0;
    if (!stored)
        return -ENOMEM;
    length = MIN(length, size - offset);
    span = stored_span(format, size, first, (offset + length - 1) / BLOCK_BYTES);
    got = backing_read(content->file, stored, span, layout_block_offset(format, first));
    if (got != (ssize_t)span)
        return got < 0 ? got : -EBADMSG;

    started = begin_crypto(content);
    for (uint64_t block = first; !err && done < length; block++) {
        size_t whole = block_length(size, block);
        size_t skip = (offset + done) % BLOCK_BYTES;
        size_t wanted = MIN(whole - skip, length - done);

        err = decode(content, block, stored, whole, wanted == whole ? into + done : partial);
        if (!err && wanted != whole)
            memcpy(into + done, partial + skip, wanted);
        stored += layout_stored_block_size(format, whole);
        done += wanted;
    }
    charge_crypto(content, started, length);
    return err ? err : (ssize_t)length;
}

int blocks_is_hole(const struct content *content, uint64_t block, size_t length)
{
    uint8_t stored[MAX_STORED_BLOCK];
    ssize_t got =
        backing_read(content->file, stored, length, layout_block_offset(format_of(content), block));

    return got < 0 ? (int)got : is_all_zero(stored, (size_t)got);
}

static int set_stored_size(struct content *content, uint64_t size)
{
    int err = backing_truncate(content->file->fd, layout_stored_size(format_of(content), size));

    if (!err)
        content->size = size;
    return err;
}

/*
 * A block is stored according to its length, so the one in which the shorter of the two sizes
 * ends has to be encrypted anew, unless it is a hole. Moves the size as far as that block reaches.
 * Only GCM needs that for shrinking. The others are just cut, which no crash can tear, and what
 * that leaves past the end is cleared here when the file grows.
 */
static int resize_end_block(struct content *content, uint64_t size)
{
    const enum format format = format_of(content);
    uint64_t shorter = MIN(size, content->size);
    uint64_t block = shorter / BLOCK_BYTES;
    int hole;

    if (layout_stored_size(format, shorter) == layout_block_offset(format, block) ||
        (size < content->size && format != FORMAT_GCM))
        return 0;
    hole = blocks_is_hole(content, block, MAX_STORED_BLOCK);
    if (hole)
        return MIN(hole, 0);
    return rewrite_blocks(content, NULL, 0, block * BLOCK_BYTES, content->size,
                          MIN(size, (block + 1) * BLOCK_BYTES));
}

static int resize(struct content *content, uint64_t size)
{
    int err;

    if (size < content->size && content->redo)
        redo_forget(content->redo, &content->header.file);
    err = size == content->size ? 0 : resize_end_block(content, size);
    return err || size == content->size ? err : set_stored_size(content, size);
}

int blocks_resize(struct content *content, uint64_t size)
{
    uint64_t old_size = content->size;
    int err;

    if (size > MAX_FILE_SIZE)
        return -EFBIG;
    /* Truncating to the same size still counts as a modification. */
    err = size == old_size ? set_stored_size(content, size) : resize(content, size);
    if (err)
        resize(content, old_size);
    return err;
}

int blocks_write(struct content *content, const uint8_t *from, size_t length, uint64_t offset)
{
    const uint64_t old_size = content->size;
    const bool leaves_gap = offset / BLOCK_BYTES > old_size / BLOCK_BYTES;
    uint64_t size;
    int err;

    if (offset > MAX_FILE_SIZE - length)
        return -EFBIG;
    err = leaves_gap ? resize_end_block(content, offset) : 0;
    size = leaves_gap ? content->size : old_size;
    if (!err)
        err = rewrite_blocks(content, from, length, offset, size, MAX(size, offset + length));
    if (err && leaves_gap)
        resize(content, old_size);
    return err;
}
