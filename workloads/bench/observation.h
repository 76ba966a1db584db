/* What was seen during one run, and the figure and the record that follow from it. */
#pragma once

#include "workloads/bench/environment.h"
#include "workloads/bench/results.h"
#include "workloads/load/job.h"

struct observation {
    const json_t *cell;
    const struct job *job;
    struct job_outcome outcome;
    struct machine_use others;
    json_t *stats; /* the mount's; NULL if native */
};

/* An entry for the cell's "trials", or NULL without memory. `value` is in the workload's unit. */
json_t *observation_record(const struct observation *seen, double *value);
