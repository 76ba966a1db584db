#include "workloads/plan/budget.h"

#include "workloads/stats/pairs.h"

#include <math.h>

/* Four schemes have six sides with their baselines, and are to take under three minutes. */
#define SIDE_S  28.0
#define LIMIT_S 168.0

/* Of a side's time, one group of many gets at least so much, and the only one at most. */
#define LEAST_SIDE_S      2.0
#define MOST_SIDE_S       10.0
#define MOST_GATED_SIDE_S 14.0

/* A 99th percentile takes many more operations than a mean. A search is to end within a minute. */
#define LEAST_PACED_SIDE_S 10.0
#define CAPACITY_SIDE_S    48.0

/* With fewer short runs, Student's t would make the interval several times as wide. */
#define LEAST_SHORT_RUNS 6

/* A few short runs can agree by luck, so a group ends early only after this many. */
#define SETTLED_SHORT_RUNS 12

#define PRECISE_COST_OF_LONG_RUNS 0.02

bool asks_for_long_runs(const struct draft *draft)
{
    return !draft_has(draft, "seconds");
}

static struct budget budget_of_runs(const struct draft *draft)
{
    const size_t runs = (size_t)draft_number(draft, "runs");

    return (struct budget){.least_runs = runs ? runs : MIN_RUNS,
                           .most_runs = runs ? runs : (size_t)draft_number(draft, "max_runs"),
                           .run_s = draft_number(draft, "duration"),
                           .precision = PRECISE_COST_OF_LONG_RUNS,
                           .significance = runs ? SIGNIFICANCE : WATCHED_SIGNIFICANCE,
                           .has_long_runs = true};
}

static struct budget budget_of_seconds(double seconds)
{
    return (struct budget){.least_runs = LEAST_SHORT_RUNS,
                           .most_runs = MAX_RUNS,
                           .group_s = seconds,
                           .limit_s = seconds,
                           .significance = SIGNIFICANCE};
}

static double automatic_side_s(const struct draft *draft, double groups, bool has_arrivals)
{
    if (draft_has(draft, "p99"))
        return CAPACITY_SIDE_S;
    if (has_arrivals)
        return fmax(SIDE_S / groups, LEAST_PACED_SIDE_S);
    return fmin(fmax(SIDE_S / groups, LEAST_SIDE_S),
                draft_has(draft, "fail_over") ? MOST_GATED_SIDE_S : MOST_SIDE_S);
}

/*
 * A slow disk needs long turns. It may have the time of six sides for them, also with fewer. Each
 * target gets the time that it would have alone.
 */
static struct budget automatic_budget(const struct draft *draft, struct extent extent)
{
    const double groups = (double)extent.groups / (double)extent.targets;
    const double sides = (double)extent.most_sides;
    const double side_s = automatic_side_s(draft, groups, extent.has_arrivals);

    return (struct budget){.least_runs = LEAST_SHORT_RUNS,
                           .most_runs = MAX_RUNS,
                           .group_s = sides * side_s,
                           .limit_s = fmax(sides * side_s, LIMIT_S / groups),
                           .is_pooled = true,
                           .settled_runs = SETTLED_SHORT_RUNS,
                           .precision = PRECISE_COST,
                           .significance = WATCHED_SIGNIFICANCE};
}

struct budget budget_for(const struct draft *draft, struct extent extent)
{
    const bool has_gate = draft_has(draft, "fail_over");
    const double seconds = draft_number(draft, "seconds");
    struct budget budget;

    if (asks_for_long_runs(draft))
        budget = budget_of_runs(draft);
    else if (seconds > 0)
        budget = budget_of_seconds(seconds);
    else
        budget = automatic_budget(draft, extent);
    budget.has_gate = has_gate;
    budget.gate = draft_number(draft, "fail_over") / 100;
    if (has_gate && !draft_has(draft, "runs"))
        budget.significance = GATE_SIGNIFICANCE;
    return budget;
}
