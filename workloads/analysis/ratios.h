/* What a row and a comparison say besides throughput: latency, CPU time, space and figures. */
#pragma once

#include "workloads/analysis/analysis.h"

void sum_up_measures(struct row *row, const struct plan *plan);

/* Fills the ratios that the runs allow. The comparison's runs must be pairs. */
void compare_measures(struct comparison *comparison, const struct plan *plan);

/* One of those, with that chance of a miss. */
struct ratio ratio_between(const struct row *row, const struct row *baseline, enum measure measure,
                           const struct plan *plan, double significance);

/* The logarithm of judged_latency_of(), with the error that its scatter between the runs gives. */
struct sample log_latency_of(const struct row *row, const struct plan *plan);

/* Of the means of two lists, whose values with the same index are from the same layout. */
struct ratio ratio_of(const double *side, const double *baseline, size_t count);
