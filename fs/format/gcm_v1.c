/*
 * Version 1 of the GCM format: each block is stored between its nonce and its tag, right behind the
 * header. So stored blocks straddle the source's pages, and a power cut can tear them.
 */
#include "fs/format/blocks.h"

#include <sys/param.h>

static const struct layout layout = {
    .data_offset = HEADER_BYTES,
    FULL_BLOCKS,
    .block_overhead = GCM_NONCE_BYTES + GCM_TAG_BYTES,
    .unit = 1,
    .seals_length = true,
    .encode = gcm_encrypt,
    .decode = gcm_decrypt,
};

/* With O_DIRECT a block is written with the pages that it shares with its neighbours. */
static struct range reach(const struct content *content, uint64_t offset, uint64_t length,
                          bool is_direct)
{
    const uint64_t neighbour = is_direct ? BLOCK_BYTES : 0;
    struct range range = blocks_reach(content, offset, length, is_direct);

    range.first -= MIN(neighbour, range.first);
    range.last += MIN(neighbour, RANGE_END - range.last);
    return range;
}

const struct format gcm_v1_format = {
    .name = "aes-256-gcm",
    .version = 1,
    .kind = HEADER_GCM_V1,
    .cipher = AES_GCM,
    .is_authenticated = true,
    .can_tear = true,
    .layout = &layout,
    .reach = reach,
    .check = content_scan,
    BLOCK_OPERATIONS,
};
