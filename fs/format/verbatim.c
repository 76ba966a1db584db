/* The verbatim format: plaintext that would pass for a header, behind a page with a real one. */
#include "fs/format/blocks.h"

#include <string.h>

static int copy(struct cipher_state *ciphers, const struct file_key *key, uint64_t block,
                const uint8_t *in, size_t length, uint8_t *out)
{
    memcpy(out, in, length);
    return 0;
}

static const struct layout layout = {
    .data_offset = BLOCK_BYTES, FULL_BLOCKS, .unit = 1, .encode = copy, .decode = copy};

const struct format verbatim_format = {
    .name = "none",
    .kind = HEADER_VERBATIM,
    .is_plaintext = true,
    .layout = &layout,
    .reach = blocks_reach,
    BLOCK_OPERATIONS,
};
