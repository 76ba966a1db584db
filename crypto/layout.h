/* Where a file's bytes are stored, for each format. docs/format.md has the worked sizes. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define BLOCK_BYTES     4096
#define GCM_NONCE_BYTES 12
#define GCM_TAG_BYTES   16
#define XTS_UNIT_BYTES  16

/* No stored block is longer, not even a last one with its filler. */
#define MAX_STORED_BLOCK (BLOCK_BYTES + GCM_NONCE_BYTES + GCM_TAG_BYTES)

/* 4 EiB: keeps every stored offset within off_t. */
#define MAX_FILE_SIZE (UINT64_C(1) << 62)

/* The values that have a header are stored in it. */
enum format {
    FORMAT_PLAIN = 0, /* no header: the backing file is the content */
    FORMAT_GCM = 1,
    FORMAT_XTS = 2,
    FORMAT_VERBATIM = 3,   /* unencrypted content that would itself pass for a header */
    FORMAT_CONVERTING = 4, /* the content is in a staged image named by the file id */
    FORMAT_DAMAGED = 5,    /* ours, but the header is unusable */
};

static inline bool format_is_encrypted(enum format format)
{
    return format == FORMAT_GCM || format == FORMAT_XTS;
}

/* A damaged file counts as encrypted: nothing says that it holds plaintext. */
static inline bool format_is_plaintext(enum format format)
{
    return format == FORMAT_PLAIN || format == FORMAT_VERBATIM;
}

/* The cipher's name; "none" for plaintext. */
const char *format_name(enum format format);

/* The functions below take PLAIN, GCM, XTS or VERBATIM. */

uint64_t layout_block_offset(enum format format, uint64_t block);

/* The block that holds a stored offset, which must be past the header. */
uint64_t layout_block_at(enum format format, uint64_t stored_offset);

/* How many stored bytes hold a block of `length` bytes of content. */
size_t layout_stored_block_size(enum format format, size_t length);

/* The length of the backing file. Strictly increasing in `size`. */
uint64_t layout_stored_size(enum format format, uint64_t size);

/*
 * The inverse. A GCM file that ends inside a block's nonce or tag is given one byte for that
 * block, so that reading it fails instead of the loss going unnoticed.
 */
uint64_t layout_content_size(enum format format, uint64_t stored_size);

/* False if the backing file is too short to hold even its first byte, and yet not empty. */
bool layout_is_possible(enum format format, uint64_t stored_size);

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
