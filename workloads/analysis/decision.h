/* Whether the costs so far decide what the plan asks, or more runs still could. */
#pragma once

#include "workloads/analysis/analysis.h"

/* What the costs say of a plan's limit, from the best outcome to the worst. */
enum gate {
    GATE_UNDER,
    GATE_UNDECIDED,
    GATE_OVER,
};

/* For a plan that has a gate. */
enum gate gate_of(const struct analysis *analysis);

/* Whether its interval leaves open the gate, the verdict, or else which side is faster. */
bool is_undecided(const struct comparison *comparison, const struct budget *budget);

/* Whether more runs would add nothing that is wanted: to the comparisons or else to the means. */
bool is_settled(const struct table *table, const struct budget *budget);

/* How far the interval reaches from the cost, as a share of the faster side's throughput. */
double halfwidth_of(const struct comparison *comparison);
