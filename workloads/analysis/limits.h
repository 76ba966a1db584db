/* What the machine's cores, and what a device model, would let a load reach. */
#pragma once

#include "workloads/analysis/analysis.h"

/* A side on a model is true to that if it is within this share of what the model is rated at. */
#define MODEL_TOLERANCE 0.15

/*
 * These two take the CPU time for a unit of work to stay as it was measured. The second is the
 * throughput that would keep all cores busy. Both are NAN where that is not known.
 */
double cores_at(const struct row *row, double throughput);
double cpu_limit_of(const struct row *row, const struct experiment *experiment);

/*
 * What the profile of the group's model gives for its load, in the group's unit. 0 unless that load
 * makes one kind of request as fast as it can.
 */
double rated_throughput_of(const struct group *group);
