/* One run of a group: its cells take turns on the paired engine, on new files and fresh mounts. */
#pragma once

#include "workloads/bench/environment.h"
#include "workloads/paired/engine.h"

/* What was seen of one cell during a run. */
struct observation {
    const struct side *side;
    struct meter meter;
    struct mount_view mount;
    double slice_s;
    struct texts disturbances; /* of the whole run */
};

/* The job that a cell stands for. */
struct job job_of(const struct cell *cell, double duration_s, uint64_t seed);

/* Adds a run to each cell of the group. */
int run_group(struct experiment *experiment, struct cell *group, uint64_t seed,
              struct error *error);

/* How much else the machine did in `seconds`, if that is enough to mention. */
struct texts disturbances_of(struct machine_use others, double seconds, double own_bytes,
                             struct pool *pool);

/* The cell's next run. */
struct run run_observed(const struct observation *seen, const struct cell *cell, struct pool *pool);
