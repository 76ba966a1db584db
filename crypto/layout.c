#include "crypto/layout.h"

#include "crypto/header.h"

#include <sys/param.h>

struct layout {
    const char *name;
    uint64_t data_offset;
    size_t block_overhead;
    size_t unit;    /* a block's content is padded to a multiple of this */
    size_t trailer; /* lets a file's length give its exact size despite that padding */
};

static const struct layout layouts[] = {
    [FORMAT_PLAIN] = {"none", 0, 0, 1, 0},
    [FORMAT_GCM] = {"aes-256-gcm", HEADER_BYTES, GCM_NONCE_BYTES + GCM_TAG_BYTES, 1, 0},
    [FORMAT_XTS] = {"aes-256-xts", BLOCK_BYTES, 0, XTS_UNIT_BYTES, XTS_UNIT_BYTES},
    [FORMAT_VERBATIM] = {"none", BLOCK_BYTES, 0, 1, 0},
    [FORMAT_CONVERTING] = {"converting", 0, 0, 1, 0},
    [FORMAT_DAMAGED] = {"damaged", 0, 0, 1, 0},
};

const char *format_name(enum format format)
{
    return layouts[format].name;
}

static uint64_t stride(enum format format)
{
    return BLOCK_BYTES + layouts[format].block_overhead;
}

uint64_t layout_block_offset(enum format format, uint64_t block)
{
    return layouts[format].data_offset + block * stride(format);
}

uint64_t layout_block_at(enum format format, uint64_t stored_offset)
{
    return (stored_offset - layouts[format].data_offset) / stride(format);
}

size_t layout_stored_block_size(enum format format, size_t length)
{
    const struct layout *layout = &layouts[format];

    return length ? roundup(length, layout->unit) + layout->block_overhead : 0;
}

uint64_t layout_stored_size(enum format format, uint64_t size)
{
    const struct layout *layout = &layouts[format];

    return layout->data_offset + size + blocks_spanning(size) * layout->block_overhead +
           (size ? layout->trailer : 0);
}

uint64_t layout_content_size(enum format format, uint64_t stored_size)
{
    const struct layout *layout = &layouts[format];
    uint64_t data, rest;

    if (stored_size <= layout->data_offset + layout->trailer)
        return 0;
    data = stored_size - layout->data_offset - layout->trailer;
    rest = data % stride(format);
    if (rest)
        rest = rest > layout->block_overhead ? rest - layout->block_overhead : 1;
    return data / stride(format) * BLOCK_BYTES + rest;
}

bool layout_is_possible(enum format format, uint64_t stored_size)
{
    return stored_size == layouts[format].data_offset || layout_content_size(format, stored_size);
}
