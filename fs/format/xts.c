/* The XTS format: each page holds 4 KiB of content, after one page for the header. */
#include "fs/format/pages.h"

static const struct layout layout = {
    .data_offset = BLOCK_BYTES,
    FULL_BLOCKS,
    .is_paged = true,
    .encode = xts_encrypt,
    .decode = xts_decrypt,
};

const struct format xts_format = {
    .name = "aes-256-xts",
    .version = 2,
    .kind = HEADER_XTS,
    .cipher = AES_XTS,
    .layout = &layout,
    PAGE_OPERATIONS,
};
