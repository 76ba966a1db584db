/*
 * Version 1 of the GCM format, which is only read: each block is stored between its nonce and its
 * tag, right behind the header. So blocks straddle the source's pages, and a write could tear them.
 */
#include "fs/format/blocks.h"

static const struct layout layout = {
    .data_offset = HEADER_BYTES,
    FULL_BLOCKS,
    .block_overhead = GCM_NONCE_BYTES + GCM_TAG_BYTES,
    .unit = 1,
    .decode = gcm_decrypt,
};

const struct format gcm_v1_format = {
    .name = "aes-256-gcm",
    .version = 1,
    .kind = HEADER_GCM_V1,
    .cipher = AES_GCM,
    .is_authenticated = true,
    .has_redo_records = true,
    .layout = &layout,
    READ_ONLY_OPERATIONS,
};
