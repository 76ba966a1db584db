#include "fs/format/layout.h"

#include "crypto/bytes.h"

#include <sys/param.h>

static uint64_t stride(const struct format *format)
{
    return BLOCK_BYTES + format->layout->block_overhead;
}

uint64_t layout_block_offset(const struct format *format, uint64_t block)
{
    return format->layout->data_offset + block * stride(format);
}

uint64_t layout_block_at(const struct format *format, uint64_t stored_offset)
{
    return (stored_offset - format->layout->data_offset) / stride(format);
}

size_t layout_stored_block_size(const struct format *format, size_t length)
{
    const struct layout *layout = format->layout;

    return length ? roundup(length, layout->unit) + layout->block_overhead : 0;
}

uint64_t layout_stored_size(const struct format *format, uint64_t size)
{
    const struct layout *layout = format->layout;

    return layout->data_offset + size + blocks_spanning(size) * layout->block_overhead +
           (size ? layout->trailer : 0);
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

size_t layout_span(const struct format *format, uint64_t size, uint64_t first, uint64_t last)
{
    return (last - first) * stride(format) +
           layout_stored_block_size(format, block_length(size, last));
}

int layout_decode(struct request *req, const struct content *content, uint64_t block,
                  const uint8_t *stored, size_t length, uint8_t *into)
{
    if (!is_all_zero(stored, layout_stored_block_size(content->format, length)))
        return content->format->layout->decode(&req->ciphers, content->key, block, stored, length,
                                               into);
    memset(into, 0, length);
    return 0;
}
