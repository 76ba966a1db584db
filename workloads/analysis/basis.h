/*
 * What a table's sides are judged by. A load that sets its own pace loses no throughput under any
 * scheme that keeps up with it, so its cost has to be read from its latency.
 */
#pragma once

#include "workloads/analysis/analysis.h"

/* By the plan, or by how little the CPUs and the disk did. Sum the rows up first. */
bool sets_its_own_pace(const struct table *table, const struct plan *plan);

/* Sets the table's yardstick, and what each of its comparisons comes to by that. */
void judge(struct table *table, const struct plan *plan);

/* That all tables on the target share, or BY_SEVERAL. */
enum yardstick yardstick_on(const struct analysis *analysis, const struct target *target);

/* For a table that goes by latency. Twice the baseline's is a cost of one half. */
struct paired_cost latency_cost_between(const struct row *row, const struct row *baseline,
                                        const struct plan *plan, double significance);
