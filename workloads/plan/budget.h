/*
 * How much measuring a plan gets. A budget is a range of runs, a time and a precision, and one
 * rule in experiment/stopping.c spends it. The keys of a plan only choose among these numbers.
 */
#pragma once

#include "workloads/plan/draft.h"

struct budget {
    size_t least_runs, most_runs; /* of each group */

    /* Either the first of these is 0, or the other two are. */
    double run_s;   /* for which each side works in one run */
    double group_s; /* for each group, set-up included; no run beyond the least begins later */
    double limit_s; /* for each group, or more: its least runs are cut down to fit into this */
    bool is_pooled; /* the groups' time goes to whichever of them gains most from it */

    /* A group ends once it has so many runs, and no interval reaches further from its cost. */
    size_t settled_runs;
    double precision; /* 0 if that is no reason to end */

    bool has_gate; /* then a group ends once each of its costs is known to be on one side of it */
    double gate;

    double significance; /* the chance of a miss that the intervals are computed for */

    /*
     * A run is long enough to stand by itself. So it is saved at once, an experiment can be
     * resumed, a command needs no warming up, and a side's throughput is the mean of its runs'.
     */
    bool has_long_runs;
};

/* How much a plan has to measure. */
struct extent {
    size_t groups, targets;
    size_t most_sides; /* of one group */
    bool has_arrivals; /* in some group */
};

struct budget budget_for(const struct draft *draft, struct extent extent);

/* As in struct budget, for those who must know before there is a plan. */
bool asks_for_long_runs(const struct draft *draft);
