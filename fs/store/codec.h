/* Between one block of content and its stored form, timed as crypto. For blocks.c and rewrite.c. */
#pragma once

#include "fs/store/content.h"
#include "prof/span.h"

#include <string.h>

static inline enum format format_of(const struct content *content)
{
    return content->header.format;
}

static inline int encode(const struct content *content, uint64_t block, const uint8_t *from,
                         size_t length, uint8_t *stored)
{
    if (content->key)
        return block_encrypt(content->key, block, from, length, stored);
    memcpy(stored, from, length);
    return 0;
}

static inline int decode(const struct content *content, uint64_t block, const uint8_t *stored,
                         size_t length, uint8_t *into)
{
    if (content->key)
        return block_decrypt(content->key, block, stored, length, into);
    memcpy(into, stored, length);
    return 0;
}

static inline uint64_t begin_crypto(const struct content *content)
{
    return content->key ? prof_enter_sampled() : 0;
}

static inline void charge_crypto(const struct content *content, uint64_t started, size_t bytes)
{
    if (!content->key)
        return;
    prof_leave_sampled(PROF_CRYPTO, started);
    prof_span.tallies[format_of(content) == FORMAT_GCM ? TALLY_GCM_BYTES : TALLY_XTS_BYTES] +=
        bytes;
}

/* The stored bytes of blocks `first` to `last` in a file of `size` bytes. */
static inline size_t stored_span(enum format format, uint64_t size, uint64_t first, uint64_t last)
{
    return layout_block_offset(format, last) - layout_block_offset(format, first) +
           layout_stored_block_size(format, block_length(size, last));
}
