/* The capacities that follow from the probes of all runs, and what one loses against another. */
#pragma once

#include "workloads/analysis/analysis.h"

/* With fewer operations, even the slowest is below the true p99 in over 2% of all tests. */
#define AMPLE_FOR_P99 400

/* In the row's unit. One run has too few probes, so this is no mean of the runs' own figures. */
struct sample capacity_of(const struct row *row);

/* The cost is NAN if the baseline has none. */
struct paired_cost capacity_lost(const struct row *row, const struct row *baseline,
                                 double significance);

/* How many timed operations the row's p99, or its capacity, rests on. 0 for a command. */
double operations_behind_p99(const struct row *row);

/* What a rate of operations comes to in the group's unit. */
double throughput_at(const struct group *group, double rate);
