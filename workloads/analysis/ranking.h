/* The order of an experiment's schemes, by what each costs against its baseline. */
#pragma once

#include "workloads/analysis/analysis.h"

struct standing {
    const struct row *row;
    double cost; /* NAN without a verdict */
    struct interval ci95;
};

/*
 * The cheapest comes first. Those that need another filesystem come after all that do not, and
 * those without a verdict come last.
 */
struct ranking {
    size_t count;
    size_t choices; /* the first so many have a verdict, and can be used where they were measured */
    struct standing places[MAX_SIDES];
};

/* Both are empty for an experiment without schemes. */
struct ranking ranking_in(const struct table *table);

/*
 * By the geometric mean of the share that a scheme keeps in each group on the target, with equal
 * weights. It has the first such table's rows. A scheme that lacks a verdict in any has none here.
 */
struct ranking ranking_on(const struct analysis *analysis, const struct target *target);

/* The one from which a scheme is chosen. */
static inline struct ranking ranking_overall(const struct analysis *analysis)
{
    return ranking_on(analysis, analysis->plan->home);
}

/* Of the side that has the row's name, or NULL. */
const struct standing *standing_of(const struct ranking *ranking, const struct row *row);

/* Whether the two intervals overlap, so that the runs do not say which scheme costs less. */
bool are_too_close(const struct standing *a, const struct standing *b);

/* What came of trying a scheme's usual settings. */
struct tuning {
    const struct row *usual; /* the scheme without settings; NULL if nothing was tuned */
    size_t tried;

    /* Against the former, over all groups at home. The interval allows for its being the best of
     * many. */
    struct standing best;
    bool is_better;
    size_t losses;                /* the groups in which it is shown to be slower */
    const struct group *loses_in; /* the first of those */
};

struct tuning tuning_of(const struct analysis *analysis);
