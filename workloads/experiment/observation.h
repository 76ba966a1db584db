/* The figure and the record that follow from what was seen during a run. */
#pragma once

#include "workloads/experiment/environment.h"

/* How much else the machine did in `seconds`, if that is enough to mention. */
struct texts disturbances_of(struct machine_use others, double seconds, double own_bytes,
                             struct pool *pool);

/*
 * What a side that is still set up did in its rounds. A cell's first run gets more detail. Returns
 * NULL after an error.
 */
struct run *run_observed(const struct instance *side, bool is_first, struct pool *pool,
                         struct error *error);
