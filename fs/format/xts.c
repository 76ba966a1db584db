/* The XTS format: each block takes exactly one page of the source, after one for the header. */
#include "fs/format/blocks.h"

static const struct layout layout = {
    .data_offset = BLOCK_BYTES,
    .unit = XTS_UNIT_BYTES,
    .trailer = XTS_UNIT_BYTES,
    .encode = xts_encrypt,
    .decode = xts_decrypt,
};

/* Checking cannot see damage here, but it does find what the source fails to read. */
const struct format xts_format = {
    .name = "aes-256-xts",
    .kind = HEADER_XTS,
    .cipher = AES_XTS,
    .layout = &layout,
    .reach = blocks_reach,
    .check = content_scan,
    BLOCK_OPERATIONS,
};
