#include "fs/format/layout.h"

#include "crypto/bytes.h"

#include <errno.h>
#include <sys/param.h>

static uint64_t stride(const struct format *format)
{
    return format->layout->capacity + format->layout->block_overhead;
}

uint64_t layout_block_of(const struct format *format, uint64_t offset)
{
    const struct layout *layout = format->layout;
    const uint64_t group = offset / layout->group_bytes;

    return group * layout->group_blocks +
           (offset % layout->group_bytes + (group ? 0 : layout->header_share)) / layout->capacity;
}

uint64_t layout_block_start(const struct format *format, uint64_t block)
{
    const struct layout *layout = format->layout;
    const uint64_t group = block / layout->group_blocks;

    return group * layout->group_bytes + block % layout->group_blocks * layout->capacity -
           (group || !block ? 0 : layout->header_share);
}

uint64_t layout_blocks_spanning(const struct format *format, uint64_t size)
{
    return size ? layout_block_of(format, size - 1) + 1 : 0;
}

uint64_t layout_block_offset(const struct format *format, uint64_t block)
{
    return format->layout->data_offset +
           (block ? block * stride(format) : format->layout->header_share);
}

uint64_t layout_block_at(const struct format *format, uint64_t stored_offset)
{
    return (stored_offset - format->layout->data_offset) / stride(format);
}

/* A write that makes the file longer also rewrites the last block, and changes the size. */
struct range layout_reach(const struct content *content, uint64_t offset, uint64_t length)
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

/* How many bytes of a file of `size` bytes lie in `block`, if the layout is not paged. */
static size_t block_length(uint64_t size, uint64_t block)
{
    return MIN(size - MIN(size, block * BLOCK_BYTES), (uint64_t)BLOCK_BYTES);
}

uint64_t layout_stored_size(const struct format *format, uint64_t size)
{
    const struct layout *layout = format->layout;

    return layout->data_offset + size +
           layout_blocks_spanning(format, size) * layout->block_overhead +
           (size ? layout->trailer : 0);
}

int layout_empty(struct request *req, struct content *content, uint64_t size)
{
    const int err =
        size ? -EINVAL
             : backing_truncate(req, content->file->fd, layout_stored_size(content->format, 0));

    if (!err)
        content->size = 0;
    return err;
}

uint64_t layout_content_size(const struct format *format, uint64_t stored_size)
{
    const struct layout *layout = format->layout;
    uint64_t data, rest;

    if (stored_size <= layout->data_offset + layout->trailer)
        return 0;
    data = stored_size - layout->data_offset - layout->trailer;
    rest = data % stride(format);
    if (rest)
        rest = rest > layout->block_overhead ? rest - layout->block_overhead : 1;
    return data / stride(format) * BLOCK_BYTES + rest;
}

size_t layout_encoded_length(const struct format *format, uint64_t size, uint64_t block)
{
    if (format->layout->is_paged)
        return layout_block_start(format, block + 1) - layout_block_start(format, block);
    return block_length(size, block);
}

/* Where the stored form of a block ends, if `length` bytes are encoded in it. */
static uint64_t stored_end(const struct format *format, uint64_t block, size_t length)
{
    if (format->layout->is_paged)
        return layout_block_offset(format, block + 1);
    return layout_block_offset(format, block) + roundup(length, format->layout->unit) +
           format->layout->block_overhead;
}

size_t layout_span(const struct format *format, uint64_t size, uint64_t first, uint64_t last)
{
    return stored_end(format, last, block_length(size, last)) - layout_block_offset(format, first);
}

int layout_decode(struct cipher_state *ciphers, const struct content *content, uint64_t block,
                  const uint8_t *stored, size_t length, uint8_t *into)
{
    const struct format *format = content->format;

    if (!is_all_zero(stored,
                     stored_end(format, block, length) - layout_block_offset(format, block)))
        return format->layout->decode(ciphers, content->key, block, stored, length, into);
    memset(into, 0, length);
    return 0;
}
