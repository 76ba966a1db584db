/* The order of the schemes in an analysed experiment, by what each costs against its baseline. */
#pragma once

#include "workloads/experiment/experiment.h"

struct standing {
    const struct cell *cell;
    double cost; /* NAN without a verdict */
    struct interval ci95;
};

/* The cheapest comes first, and those without a verdict come last. */
struct ranking {
    size_t count;
    struct standing places[MAX_SIDES];
};

struct ranking ranking_in(const struct cell *group);

/*
 * By the geometric mean of the throughput that a scheme keeps in each group, with equal weights. It
 * has the first group's cells, but none whose scheme lacks a verdict in some group.
 */
struct ranking ranking_overall(const struct experiment *experiment);

/* Whether the two intervals do not separate. */
bool are_level(const struct standing *a, const struct standing *b);

/* What came of trying a scheme's usual settings. */
struct tuning {
    const struct cell *usual; /* the scheme without settings; NULL if nothing was tuned */
    size_t tried;

    /* Against the former, over all groups. The interval allows for its being the best of many. */
    struct standing best;
    bool is_better;
    size_t losses;               /* the groups in which it is shown to be slower */
    const struct cell *loses_in; /* the first of those */
};

struct tuning tuning_of(const struct experiment *experiment);

/* NULL if the group has no such side. */
const struct cell *side_in(const struct cell *group, const char *name);

size_t group_count_of(const struct experiment *experiment);
