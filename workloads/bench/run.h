/* One run of one cell: on new files, on a fresh mount, in the cell's cache state. */
#pragma once

#include "workloads/bench/environment.h"
#include "workloads/load/job.h"

/* What was seen during a run. */
struct observation {
    struct job_outcome outcome;
    struct machine_use others;
    struct mount_view mount;
    double backing_bytes; /* the most that one kind of request moved below the mount */
};

/* Adds a run to the cell. */
int run_cell(struct experiment *experiment, struct cell *cell, uint64_t seed, struct error *error);

/* Notes what the stats.json at `path` says. */
int observe_mount(struct observation *seen, const char *path, struct pool *pool,
                  struct error *error);

/* The cell's next run, all but its directory. */
struct run run_observed(const struct observation *seen, const struct cell *cell,
                        const struct job *job, struct pool *pool);
