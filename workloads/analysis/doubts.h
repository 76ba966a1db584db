/* Finds the comparisons whose two sides did not do the same thing, and so can have no verdict. */
#pragma once

#include "workloads/analysis/analysis.h"

/* Sets `doubt` and `work`, for a comparison that has its cost. */
void find_doubt(struct comparison *comparison, const struct plan *plan);

/*
 * What two mounts have shown of a command, or one of its idleness, holds for the other sides too.
 * Every comparison that is then in doubt loses its cost.
 */
void spread_doubts(struct table *table);

/* Whether the cell is a mount, in which its command did nothing at all. */
bool cell_was_idle(const struct cell *cell);
