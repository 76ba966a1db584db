/*
 * The stopping rule: which group gets the next layout, and for how long. A plan goes by runs, each
 * of a given duration, or else it is timed, and gets as many layouts as fit. See docs/method.md.
 */
#pragma once

#include "workloads/experiment/experiment.h"

/* What the costs say of a plan's limit, from the best outcome to the worst. */
enum gate {
    GATE_UNDER,
    GATE_UNDECIDED,
    GATE_OVER,
};

/* For an analysed experiment whose plan has a gate. */
enum gate gate_of(const struct experiment *experiment);

/* The fewest runs that a cell will have, or with `at_most` the most. */
size_t planned_runs(const struct plan *plan, bool at_most);

/* For a timed plan: the time of one group, if all get the same. */
double group_share_s(const struct experiment *experiment);

/* The share of a timed plan's time that has been used, up to 1. */
double share_spent(const struct experiment *experiment);

/* Whether more runs would add nothing that is wanted: to the comparisons or else to the means. */
bool group_is_settled(const struct cell *group, const struct plan *plan);

/* NULL when the experiment is over. Its groups must have been analysed since their last run. */
struct cell *next_group(struct experiment *experiment);

/* Sets the times and rounds of a layout that took so long to set up. */
void size_layout(struct layout *layout, const struct experiment *experiment, double set_up_s);
