/*
 * The GCM format: each page holds a mark, a nonce, content and a tag. So a page has less than 4 KiB
 * of content, and most writes have to read the pages at their two ends first. To spare large writes
 * that, every 128 KiB of content begins on a new page.
 */
#include "crypto/bytes.h"
#include "fs/format/pages.h"

#include <errno.h>
#include <sys/param.h>

#define OVERHEAD    (sizeof(mark) + GCM_NONCE_BYTES + GCM_TAG_BYTES)
#define CAPACITY    (BLOCK_BYTES - OVERHEAD)
#define GROUP_BYTES ((size_t)128 << 10)

/* Tells the start of a page, which a crash can leave in the tail, from damage there. */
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

/* A damaged tail loses no content, so only a check reports it: as a piece without length. */
static int check(struct request *req, const struct content *content, piece_visitor *visit,
                 void *context)
{
    uint8_t tail[BLOCK_BYTES];
    const int result = content_scan(req, content, visit, context);
    const ssize_t size = result ? 0 : pages_read_tail(req, content, tail);

    if (size <= 0 || is_all_zero(tail, (size_t)size) ||
        memcmp(tail, mark, MIN((size_t)size, sizeof(mark))) == 0)
        return size < 0 ? (int)size : result;
    return visit(context, &(struct piece){.offset = content->size, .error = -EBADMSG});
}

static const struct layout layout = {
    .header_share = HEADER_BYTES,
    .capacity = CAPACITY,
    .block_overhead = OVERHEAD,
    .group_bytes = GROUP_BYTES,
    .group_blocks = GROUP_BYTES / CAPACITY + 1,
    .is_paged = true,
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
    .check = check,
    PAGE_OPERATIONS,
};
