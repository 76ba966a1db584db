#include "workloads/experiment/stopping.h"

#include "workloads/load/pattern.h"
#include "workloads/scheme/catalog.h"

#include <math.h>
#include <sys/param.h>

/* The time of a plan that leaves it open, so that the default workloads take half a minute. */
#define TOTAL_S 28.0
#define LEAST_S 4.0  /* for one group of many */
#define MOST_S  20.0 /* for the only one, unless a gate waits for it */

/* Each scheme after the first adds this share to those times, so that four take under 2 minutes. */
#define TIME_FOR_ANOTHER_SCHEME 0.9

/* With fewer, Student's t would make the interval several times as wide. */
#define MIN_TIMED_RUNS 6

/* More would hardly narrow it any further, and would only make the results larger. */
#define MOST_RUNS_IN_SHARE 128

/* Once there are about this many, time within a layout is worth more than another layout. */
#define AMPLE_RUNS_IN_SHARE 24
#define MOST_SET_UPS_LONG   4

/* A few runs can agree by luck, so a timed plan ends early only after this many. */
#define MIN_SETTLED_RUNS 12

/* How far a cost's interval may reach from it, in a plan that goes by runs. */
#define PRECISE_COST_BY_RUNS 0.02

/* An interval that leaves the verdict open counts as this many times as wide. */
#define UNDECIDED_WEIGHT 2

size_t planned_runs(const struct plan *plan, bool at_most)
{
    if (plan->is_timed)
        return at_most ? MAX_RUNS : MIN_TIMED_RUNS;
    if (plan->runs)
        return plan->runs;
    return at_most ? plan->max_runs : MIN_RUNS;
}

static double count_groups(const struct experiment *experiment)
{
    double count = 0;

    for (const struct cell *cell = experiment->cells; cell->workload; cell++)
        count += cell == experiment->cells || !are_of_one_group(cell - 1, cell);
    return count;
}

static double time_factor(const struct experiment *experiment)
{
    const struct cell *first = experiment->cells;
    double schemes = 0;

    for (const struct cell *cell = first; cell->workload && are_of_one_group(first, cell); cell++)
        schemes += cell->scheme->name != NULL;
    return 1 + TIME_FOR_ANOTHER_SCHEME * fmax(schemes - 1, 0);
}

double group_share_s(const struct experiment *experiment)
{
    if (experiment->plan.seconds > 0)
        return experiment->plan.seconds;
    return time_factor(experiment) * fmin(fmax(TOTAL_S / count_groups(experiment), LEAST_S),
                                          experiment->plan.has_gate ? TOTAL_S : MOST_S);
}

double share_spent(const struct experiment *experiment)
{
    double spent_s = 0;

    for (const struct cell *cell = experiment->cells; cell->workload; cell++)
        spent_s += cell->spent_s;
    return fmin(spent_s / (group_share_s(experiment) * count_groups(experiment)), 1);
}

/* Against a much slower baseline a cost is a large negative number, so the faster is taken as 1. */
static double halfwidth_of(const struct comparison *comparison)
{
    const struct paired_cost *paired = &comparison->paired;

    return (paired->ci95.high - paired->ci95.low) / 2 / pow(fmax(1 - paired->cost, 1), 2);
}

static bool includes(const struct comparison *comparison, double cost)
{
    return comparison->paired.ci95.low < cost && cost <= comparison->paired.ci95.high;
}

static enum gate gate_of_one(const struct comparison *comparison, const struct plan *plan)
{
    /* The loop device is how a scheme is measured, and no part of what it costs. */
    if (plan->schemes.count && comparison->is_overhead)
        return GATE_UNDER;
    if (comparison->paired.ci95.low > plan->gate)
        return GATE_OVER;
    return comparison->paired.ci95.high < plan->gate ? GATE_UNDER : GATE_UNDECIDED;
}

/* Only "all" and the settings that "tune" adds leave it open what is to be measured. */
static bool lacks_named_scheme(const struct experiment *experiment)
{
    const struct texts list = experiment->plan.schemes;

    for (size_t i = 0; i < list.count; i++) {
        const struct scheme *scheme = scheme_named(list.items[i]);

        if (scheme && (was_skipped(experiment, list.items[i]) ||
                       (asks_for_tuning(list.items[i]) && was_skipped(experiment, scheme->name))))
            return true;
    }
    return false;
}

enum gate gate_of(const struct experiment *experiment)
{
    enum gate worst = lacks_named_scheme(experiment) ? GATE_UNDECIDED : GATE_UNDER;
    bool has_costs = false;

    for (const struct cell *cell = experiment->cells; cell->workload; cell++) {
        has_costs |= cell->comparison_count > 0;
        for (size_t i = 0; i < cell->comparison_count; i++)
            worst = MAX(worst, gate_of_one(&cell->comparisons[i], &experiment->plan));
    }
    return has_costs ? worst : GATE_UNDECIDED;
}

static bool is_undecided(const struct comparison *comparison, const struct plan *plan)
{
    if (plan->has_gate)
        return gate_of_one(comparison, plan) == GATE_UNDECIDED;
    return comparison->prices_encryption
               ? includes(comparison, HIDDEN_BELOW) || includes(comparison, EXPOSED_FROM)
               : includes(comparison, 0);
}

static bool is_settled(const struct comparison *comparison, const struct plan *plan)
{
    if (comparison->doubt)
        return comparison->doubt != DOUBT_VARYING_WORK;
    if (plan->has_gate)
        return !is_undecided(comparison, plan);
    if (!plan->is_timed)
        return halfwidth_of(comparison) <= PRECISE_COST_BY_RUNS;
    return halfwidth_of(comparison) <= PRECISE_COST &&
           comparison->side->run_count >= MIN_SETTLED_RUNS;
}

bool group_is_settled(const struct cell *group, const struct plan *plan)
{
    bool has_costs = false, are_costs_settled = true, are_means_precise = true;

    for (const struct cell *cell = group; cell; cell = cell->next_in_group) {
        has_costs |= cell->comparison_count > 0;
        are_means_precise &= cell->is_precise;
        for (size_t i = 0; i < cell->comparison_count; i++)
            are_costs_settled &= is_settled(&cell->comparisons[i], plan);
    }
    return has_costs ? are_costs_settled : are_means_precise;
}

/* In proportion to how much one more layout would narrow the group's widest interval. */
static double gain_of(const struct cell *group, const struct plan *plan)
{
    const double runs = (double)group->run_count;
    double widest = 0;

    for (const struct cell *cell = group; cell; cell = cell->next_in_group)
        for (size_t i = 0; i < cell->comparison_count; i++)
            widest = fmax(widest,
                          halfwidth_of(&cell->comparisons[i]) *
                              (is_undecided(&cell->comparisons[i], plan) ? UNDECIDED_WEIGHT : 1));
    return fmin(widest, 1) / runs;
}

static bool is_due(const struct cell *group, const struct plan *plan, bool is_over)
{
    if (group->run_count < planned_runs(plan, false))
        return true;
    if (group->run_count >= planned_runs(plan, true))
        return false;
    if (plan->seconds > 0 && (!plan->has_gate || group->spent_s >= plan->seconds))
        return group->spent_s < plan->seconds;
    return !is_over && !group_is_settled(group, plan);
}

/* The highest goes first. Groups with equally few runs go in a seeded random order. */
static double rank_of(const struct experiment *experiment, const struct cell *group)
{
    const struct plan *plan = &experiment->plan;
    uint64_t lot = plan->seed;

    if (plan->is_timed && plan->seconds <= 0 && group->run_count >= MIN_TIMED_RUNS)
        return gain_of(group, plan);
    lot = random_next(&lot) + group->run_count * MAX_CELLS + (size_t)(group - experiment->cells);
    return (double)(MAX_RUNS - group->run_count) + ldexp((double)random_next(&lot), -64);
}

struct cell *next_group(struct experiment *experiment)
{
    const bool is_over = (experiment->plan.is_timed && share_spent(experiment) >= 1) ||
                         (experiment->plan.has_gate && gate_of(experiment) == GATE_OVER);
    struct cell *next = NULL;

    for (struct cell *cell = experiment->cells; cell->workload; cell++)
        if (cell->group == cell && is_due(cell, &experiment->plan, is_over) &&
            (!next || rank_of(experiment, cell) > rank_of(experiment, next)))
            next = cell;
    return next;
}

/*
 * A timed layout is measured for as long as it took to make. Whether the noise is between the
 * layouts or within them, no other division would give under half the variance. Where that leaves
 * ample layouts, each lasts longer, so that less of the time goes into making them.
 */
void size_layout(struct layout *layout, const struct experiment *experiment, double set_up_s)
{
    const struct plan *plan = &experiment->plan;
    const double count = (double)layout->count, share_s = group_share_s(experiment);
    const bool is_fixed = layout->sides[0].job.workload->has_fixed_work;

    layout->warms_up_fixed_work = plan->is_timed;
    layout->min_rounds = plan->is_timed || is_fixed ? 1 : 2;
    if (plan->is_timed) {
        const double longer_s = fmin(MOST_SET_UPS_LONG * set_up_s, share_s / AMPLE_RUNS_IN_SHARE);

        layout->seconds = fmin(fmax(fmax(set_up_s, longer_s), share_s / MOST_RUNS_IN_SHARE),
                               share_s / MIN_TIMED_RUNS / 2);
        layout->longest_turn_s = share_s / MIN_TIMED_RUNS / count;
    } else {
        layout->seconds = is_fixed ? 0 : plan->duration_s * count;
        layout->longest_turn_s = plan->duration_s / 2;
    }
}
