/* Changing stored blocks so that each ends wholly old or wholly new. For blocks.c. */
#pragma once

#include "fs/format/layout.h"

/*
 * Writes `length` bytes at `offset`, or with a `length` of 0 gives the block there another length.
 * If the size changes, the new end of file must lie in, or just after, the last block rewritten.
 */
int rewrite_blocks(struct request *req, struct content *content, const uint8_t *data, size_t length,
                   uint64_t offset, uint64_t old_size, uint64_t new_size);
