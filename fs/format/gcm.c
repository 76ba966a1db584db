/*
 * The GCM format: each page holds a mark, a nonce, content and a tag. So a page has less than 4 KiB
 * of content, and most writes have to read the pages at their two ends first. To spare large writes
 * that, every 128 KiB of content begins on a new page.
 */
#include "crypto/bytes.h"
#include "fs/format/pages.h"

#include <errno.h>

#define OVERHEAD    (sizeof(mark) + GCM_NONCE_BYTES + GCM_TAG_BYTES)
#define CAPACITY    (BLOCK_BYTES - OVERHEAD)
#define GROUP_BYTES ((size_t)128 << 10)

static const uint8_t mark[] = {0xa7, 'M', 'P', '2'};

/* The zeros that fill the last page of a group. What page 0 lacks of content is the header. */
static size_t filler_of(uint64_t page, size_t length)
{
    return page ? CAPACITY - length : 0;
}

static int seal(struct cipher_state *ciphers, const struct file_key *key, uint64_t page,
                const uint8_t *in, size_t length, uint8_t *out)
{
    memcpy(out, mark, sizeof(mark));
    memset(out + OVERHEAD + length, 0, filler_of(page, length));
    return gcm_encrypt(ciphers, key, page, in, length, out + sizeof(mark));
}

static int unseal(struct cipher_state *ciphers, const struct file_key *key, uint64_t page,
                  const uint8_t *in, size_t length, uint8_t *out)
{
    if (memcmp(in, mark, sizeof(mark)) != 0 ||
        !is_all_zero(in + OVERHEAD + length, filler_of(page, length)))
        return -EBADMSG;
    return gcm_decrypt(ciphers, key, page, in + sizeof(mark), length, out);
}

/*
 * An archive can have a page of ours at any of its pages, but it has a header of its own. A file of
 * one page has no other mark than the one that may have been wiped with its header.
 */
static bool resembles(const uint8_t start[2 * BLOCK_BYTES], uint64_t length)
{
    const uint8_t *page_end = start + BLOCK_BYTES - HEADER_BYTES;

    if (memcmp(start + HEADER_BYTES, mark, sizeof(mark)) == 0)
        return true;
    if (!looks_wiped(start, HEADER_BYTES))
        return false;
    return memcmp(start + BLOCK_BYTES, mark, sizeof(mark)) == 0 ||
           (length > BLOCK_BYTES && length - BLOCK_BYTES <= CAPACITY - HEADER_BYTES &&
            is_all_zero(start + BLOCK_BYTES, BLOCK_BYTES) &&
            (is_all_zero(start, BLOCK_BYTES) || looks_random(page_end, HEADER_BYTES)));
}

static const struct layout layout = {
    .header_share = HEADER_BYTES,
    .capacity = CAPACITY,
    .block_overhead = OVERHEAD,
    .group_bytes = GROUP_BYTES,
    .group_blocks = GROUP_BYTES / CAPACITY + 1,
    .is_paged = true,
    .mark = mark,
    .mark_bytes = sizeof(mark),
    .encode = seal,
    .decode = unseal,
};

const struct format gcm_format = {
    .name = "aes-256-gcm",
    .version = 2,
    .kind = HEADER_GCM,
    .cipher = AES_GCM,
    .is_authenticated = true,
    .layout = &layout,
    .resembles = resembles,
    PAGE_OPERATIONS,
};
