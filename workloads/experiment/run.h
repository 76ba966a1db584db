/* One run of a group: its cells get a new layout, and take turns on it. */
#pragma once

#include "workloads/experiment/environment.h"
#include "workloads/experiment/stall.h"

/* Where the sides are the user's own directories, the hook `prepare` runs there, and only once. */
int run_preparations(struct experiment *experiment, struct error *error);

/* Adds a run to each cell of the group, or to none if the layout has to be repeated. */
int run_group(struct experiment *experiment, struct cell *group, struct stall_watch *watch,
              struct error *error);

/* How much else the machine did in `seconds`, if that is enough to mention. */
struct texts disturbances_of(struct machine_use others, double seconds, double own_bytes,
                             struct pool *pool);

/* What the cell's side did in a layout that is still set up. Returns NULL after an error. */
struct run *run_observed(const struct layout *layout, const struct side *side,
                         const struct cell *cell, struct pool *pool, struct error *error);
