/* What the writers of both format versions share: the blocks in which a write begins or stops. */
#pragma once

#include "fs/format/layout.h"

/* Tells the account that the old bytes of a block are about to be read, in order to rewrite it. */
struct account_scope edge_enter_account(struct request *req, const struct content *content);

/*
 * Mends the block at the stored offset `start`, which a failed write left new up to `torn_at` and
 * old from there on. `rest` has the `length` new bytes that were not written.
 */
int edge_mend(struct request *req, const struct content *content, uint64_t start, uint64_t torn_at,
              const uint8_t *rest, size_t length);
