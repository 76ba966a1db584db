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

/* A slow disk needs long turns. It may have the time of six sides for them, also with fewer. */
static struct budget automatic_budget(double groups, double sides, bool has_gate)
{
    const double side_s =
        fmin(fmax(SIDE_S / groups, LEAST_SIDE_S), has_gate ? MOST_GATED_SIDE_S : MOST_SIDE_S);

    return (struct budget){.least_runs = LEAST_SHORT_RUNS,
                           .most_runs = MAX_RUNS,
                           .group_s = sides * side_s,
                           .limit_s = fmax(sides * side_s, LIMIT_S / groups),
                           .is_pooled = true,
                           .settled_runs = SETTLED_SHORT_RUNS,
                           .precision = PRECISE_COST,
                           .significance = WATCHED_SIGNIFICANCE};
}

struct budget budget_for(const struct draft *draft, size_t groups, size_t sides)
{
    const bool has_gate = draft_has(draft, "fail_over");
    const double seconds = draft_number(draft, "seconds");
    struct budget budget;

    if (asks_for_long_runs(draft))
        budget = budget_of_runs(draft);
    else if (seconds > 0)
        budget = budget_of_seconds(seconds);
    else
        budget = automatic_budget((double)groups, (double)sides, has_gate);
    budget.has_gate = has_gate;
    budget.gate = draft_number(draft, "fail_over") / 100;
    if (has_gate && !draft_has(draft, "runs"))
        budget.significance = GATE_SIGNIFICANCE;
    return budget;
}
