/* Chooses how much data the groups work on, where the plan leaves that to the device. */
#pragma once

#include "workloads/plan/plan.h"

/* Writes to each real directory for a moment, in a scratch folder, to learn how fast it is. */
int size_data(struct plan *plan, struct error *error);

/* How much of the page cache the built-in loads fill anew in one turn, or at a rate in one layout.
 * Call size_data first. */
uint64_t page_cache_bytes_of(const struct plan *plan);
