/* Where the blocks of a format lie in the backing file. docs/format.md has the worked sizes. */
#pragma once

#include "fs/format/format.h"

/* 4 EiB: keeps every stored offset within off_t. */
#define MAX_FILE_SIZE (UINT64_C(1) << 62)

/* A block is a stretch of the content that is encoded as one. Blocks are numbered from 0. */
struct layout {
    uint64_t data_offset; /* where the blocks begin in the backing file */
    size_t header_share;  /* how much of block 0's room the header takes, if it lies there */
    size_t capacity;      /* the most content that a block holds */
    size_t block_overhead;

    /* Each group of content begins with a new block, so the last of a group may hold less. */
    size_t group_bytes;
    size_t group_blocks;

    bool is_paged;  /* as pages.h describes. The next two are for the other layouts */
    size_t unit;    /* a block's content is padded to a multiple of this */
    size_t trailer; /* lets a file's length give its exact size despite that padding */

    /* What every stored page begins with, if anything. It tells a page in the tail from damage. */
    const uint8_t *mark;
    size_t mark_bytes;

    block_cipher *encode; /* NULL unless paged */
    block_cipher *decode;
};

/* The members of a layout in which every block holds BLOCK_BYTES of content. */
#define FULL_BLOCKS .capacity = BLOCK_BYTES, .group_bytes = BLOCK_BYTES, .group_blocks = 1

/* The block that holds a byte of the content, and the first byte that a block holds. */
uint64_t layout_block_of(const struct format *format, uint64_t offset);
uint64_t layout_block_start(const struct format *format, uint64_t block);

/* How many blocks a file of `size` bytes has. */
uint64_t layout_blocks_spanning(const struct format *format, uint64_t size);

/* Where a block is stored in the backing file. */
uint64_t layout_block_offset(const struct format *format, uint64_t block);

/* The block that holds a stored offset, which must be past the header. */
uint64_t layout_block_at(const struct format *format, uint64_t stored_offset);

/* How many bytes are encoded in a block of a file of `size` bytes. A page includes its padding. */
size_t layout_encoded_length(const struct format *format, uint64_t size, uint64_t block);

/* The stored bytes of blocks `first` to `last` in a file of `size` bytes. */
size_t layout_span(const struct format *format, uint64_t size, uint64_t first, uint64_t last);

/* As a block_cipher, with the content's key. Stored zeros are a hole, and give zeros. */
int layout_decode(struct cipher_state *ciphers, const struct content *content, uint64_t block,
                  const uint8_t *stored, size_t length, uint8_t *into);

format_reach layout_reach;

/* The rest is for layouts that are not paged, which all have FULL_BLOCKS. */

/* Only to the size 0, which takes no room and leaves no block of the old format. */
format_resize layout_empty;

/* The length of the backing file. Strictly increasing in `size`. */
format_size layout_stored_size;

/*
 * The inverse. A file that ends inside a block's overhead is given one byte for that
 * block, so that reading it fails instead of the loss going unnoticed.
 */
format_size layout_content_size;
