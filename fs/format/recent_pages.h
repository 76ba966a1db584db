/*
 * The decrypted content of a few pages that were lately written or read in part. A write to part of
 * a page has to merge with the rest, and finding that here spares it a read and a decryption.
 *
 * Each function is thread-safe. The caller holds the page's bytes in the file's range lock, shared
 * to keep a page that it has read, and alone to take or forget one.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* It starts as zeros, and takes no memory until a write leaves a page here. */
struct recent_pages {
    struct page_slots *_Atomic slots;
};

/* Copies BLOCK_BYTES and returns true, if the page is here. */
bool recent_pages_take(const struct recent_pages *recent, uint64_t page, uint8_t *into);

/* Both copy BLOCK_BYTES. The second does nothing for a file that the first was never used on. */
void recent_pages_keep_written(struct recent_pages *recent, uint64_t page, const uint8_t *content);
void recent_pages_keep_read(const struct recent_pages *recent, uint64_t page,
                            const uint8_t *content);

void recent_pages_forget(const struct recent_pages *recent, uint64_t first, uint64_t last);

/* Nobody else may be using it. */
void recent_pages_release(struct recent_pages *recent);
