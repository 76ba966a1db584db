/* Version 1 of the XTS format: a page for each block, but the last is cut short. */
#include "fs/format/blocks.h"

static const struct layout layout = {
    .data_offset = BLOCK_BYTES,
    FULL_BLOCKS,
    .unit = XTS_UNIT_BYTES,
    .trailer = XTS_UNIT_BYTES,
    .encode = xts_encrypt,
    .decode = xts_decrypt,
};

const struct format xts_v1_format = {
    .name = "aes-256-xts",
    .version = 1,
    .kind = HEADER_XTS_V1,
    .cipher = AES_XTS,
    .layout = &layout,
    .reach = blocks_reach,
    .check = content_scan,
    BLOCK_OPERATIONS,
};
