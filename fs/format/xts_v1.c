/* Version 1 of the XTS format, which is only read: a page for each block, but the last is short. */
#include "fs/format/blocks.h"

static const struct layout layout = {
    .data_offset = BLOCK_BYTES,
    FULL_BLOCKS,
    .unit = XTS_UNIT_BYTES,
    .trailer = XTS_UNIT_BYTES,
    .decode = xts_decrypt,
};

const struct format xts_v1_format = {
    .name = "aes-256-xts",
    .version = 1,
    .kind = HEADER_XTS_V1,
    .cipher = AES_XTS,
    .layout = &layout,
    READ_ONLY_OPERATIONS,
};
