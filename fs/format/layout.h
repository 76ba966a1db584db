/* Where the blocks of a format lie in the backing file. docs/format.md has the worked sizes. */
#pragma once

#include "fs/format/format.h"

/* 4 EiB: keeps every stored offset within off_t. */
#define MAX_FILE_SIZE (UINT64_C(1) << 62)

struct layout {
    uint64_t data_offset;
    size_t block_overhead;
    size_t unit;       /* a block's content is padded to a multiple of this */
    size_t trailer;    /* lets a file's length give its exact size despite that padding */
    bool seals_length; /* a block cannot be cut shorter without being encoded anew */
    block_cipher *encode;
    block_cipher *decode;
};

uint64_t layout_block_offset(const struct format *format, uint64_t block);

/* The block that holds a stored offset, which must be past the header. */
uint64_t layout_block_at(const struct format *format, uint64_t stored_offset);

/* How many stored bytes hold a block of `length` bytes of content. */
size_t layout_stored_block_size(const struct format *format, size_t length);

/* The length of the backing file. Strictly increasing in `size`. */
format_size layout_stored_size;

/*
 * The inverse. A file that ends inside a block's overhead is given one byte for that
 * block, so that reading it fails instead of the loss going unnoticed.
 */
format_size layout_content_size;

/* The stored bytes of blocks `first` to `last` in a file of `size` bytes. */
size_t layout_span(const struct format *format, uint64_t size, uint64_t first, uint64_t last);

/* As a block_cipher, with the content's key. Stored zeros are a hole, and give zeros. */
int layout_decode(struct request *req, const struct content *content, uint64_t block,
                  const uint8_t *stored, size_t length, uint8_t *into);

/* How many bytes of a file of `size` bytes lie in `block`. */
static inline size_t block_length(uint64_t size, uint64_t block)
{
    uint64_t start = block * BLOCK_BYTES;

    if (size <= start)
        return 0;
    return size - start < BLOCK_BYTES ? (size_t)(size - start) : BLOCK_BYTES;
}

static inline uint64_t blocks_spanning(uint64_t size)
{
    return size / BLOCK_BYTES + (size % BLOCK_BYTES != 0);
}
