#include "workloads/experiment/stopping.h"

#include "workloads/analysis/decision.h"
#include "workloads/load/pattern.h"

#include <math.h>

/* More would hardly narrow an interval any further, and would only make the results larger. */
#define MOST_RUNS_IN_TIME 128

/* Once there are about this many, time within a layout is worth more than another layout. */
#define AMPLE_RUNS_IN_TIME 24
#define MOST_SET_UPS_LONG  4

/* A side's time in a run of one round, in turns: warming up, a brief turn and the whole one. */
#define TURNS_IN_LEAST_RUN 1.7

#define PACED_RUNS 9

/* Of a side on one layout. The rest of its time goes into warming up and clearing away. */
#define LEAST_PROBES     4
#define WANTED_PROBES    12
#define SHARE_FOR_PROBES 0.9

/* An interval that leaves the verdict open counts as this many times as wide. */
#define UNDECIDED_WEIGHT 2

static double spent_s_of(const struct campaign *campaign)
{
    double seconds = 0;

    for (size_t i = 0; i < campaign->plan->group_count; i++)
        seconds += campaign->headways[i].spent_s;
    return seconds;
}

static double total_s_of(const struct plan *plan)
{
    return plan->budget.group_s * (double)plan->group_count;
}

double share_spent(const struct campaign *campaign)
{
    return fmin(spent_s_of(campaign) / total_s_of(campaign->plan), 1);
}

static bool has_time_for_a_layout(const struct campaign *campaign)
{
    return spent_s_of(campaign) + campaign->longest_layout_s <= total_s_of(campaign->plan);
}

/* In proportion to how much one more run would narrow the table's widest interval. */
static double gain_of(const struct table *table, const struct budget *budget)
{
    double widest = 0;

    for (const struct row *row = table->rows; row < table->rows + table->count; row++)
        for (const struct comparison *at = row->comparisons;
             at < row->comparisons + row->comparison_count; at++)
            widest =
                fmax(widest, halfwidth_of(at) * (is_undecided(at, budget) ? UNDECIDED_WEIGHT : 1));
    return fmin(widest, 1) / (double)table->rows->cell->run_count;
}

/* `is_over` says that the time of all groups together, or a failed gate, ends the experiment. */
static bool is_due(const struct campaign *campaign, const struct group *group, bool is_over)
{
    const struct budget *budget = &campaign->plan->budget;
    const size_t runs = runs_of(campaign->experiment, group);

    if (runs < budget->least_runs)
        return true;
    if (runs >= budget->most_runs || is_over)
        return false;
    if (budget->group_s > 0 && !budget->is_pooled &&
        headway_of(campaign, group)->spent_s >= budget->group_s)
        return false;
    return !is_settled(table_of(campaign, group), budget);
}

/* The highest goes first. Groups with equally few runs go in a seeded random order. */
static double rank_of(const struct campaign *campaign, const struct group *group)
{
    const struct plan *plan = campaign->plan;
    const size_t runs = runs_of(campaign->experiment, group);
    uint64_t lot = plan->seed;

    if (plan->budget.is_pooled && runs >= plan->budget.least_runs)
        return gain_of(table_of(campaign, group), &plan->budget);
    lot = random_next(&lot) + runs * MAX_CELLS + group->sides->cell;
    return (double)(MAX_RUNS - runs) + ldexp((double)random_next(&lot), -64);
}

/* Random writes come last, since they scatter a file on a filesystem that copies on write. */
static int wear_of(const struct group *group)
{
    if (group->workload->flushing == FLUSH_NOTHING)
        return 0;
    return group->workload->flushing == FLUSH_OWN && !group->workload->is_random ? 1 : 2;
}

static void add_sharer(struct sharers *sharers, const struct group *group)
{
    size_t at = sharers->count++;

    for (; at > 0 && wear_of(sharers->groups[at - 1]) > wear_of(group); at--)
        sharers->groups[at] = sharers->groups[at - 1];
    sharers->groups[at] = group;
}

struct sharers next_sharers(const struct campaign *campaign)
{
    const struct plan *plan = campaign->plan;
    const struct group *const end = plan->groups + plan->group_count, *next = NULL;
    const bool is_over = (plan->budget.is_pooled && !has_time_for_a_layout(campaign)) ||
                         (plan->budget.has_gate && gate_of(campaign->analysis) == GATE_OVER);
    struct sharers sharers = {0};

    for (const struct group *group = plan->groups; group < end; group++)
        if (is_due(campaign, group, is_over) &&
            (!next || rank_of(campaign, group) > rank_of(campaign, next)))
            next = group;
    if (next)
        add_sharer(&sharers, next);
    for (const struct group *group = plan->groups; next && group < end; group++)
        if (group != next && sharers.count < MAX_SHARERS && can_share_files(plan, group, next) &&
            is_due(campaign, group, is_over))
            add_sharer(&sharers, group);
    return sharers;
}

/*
 * A short run is measured for as long as its layout took to make. Whether the noise is between the
 * layouts or within them, no other division would give under half the variance. Where that leaves
 * ample layouts, each lasts longer, so that less of the time goes into making them.
 */
static struct play short_play(double sides, const struct budget *budget, double set_up_s)
{
    const double least_runs = (double)budget->least_runs, run_s = budget->limit_s / least_runs;
    const double longer_s =
        fmin(MOST_SET_UPS_LONG * set_up_s, budget->group_s / AMPLE_RUNS_IN_TIME);

    return (struct play){
        .seconds = fmin(fmax(fmax(set_up_s, longer_s), budget->group_s / MOST_RUNS_IN_TIME),
                        budget->group_s / least_runs / 2),
        .min_rounds = 1,
        .longest_turn_s = fmax(run_s - set_up_s, run_s / 2) / sides / TURNS_IN_LEAST_RUN,
        .warms_up_fixed_work = true,
    };
}

/* A percentile gains more from further operations than from further layouts. */
static struct play paced_play(double sides, const struct budget *budget, double set_up_s)
{
    struct play play = short_play(sides, budget, set_up_s);

    play.seconds = fmax(play.seconds, budget->group_s / PACED_RUNS - set_up_s);
    return play;
}

/* A search needs several probes on each layout, and the longer they are the better. */
static struct play probing_play(const struct group *group, const struct budget *budget,
                                double set_up_s)
{
    const double sides = (double)group->side_count;
    const double run_s = budget->has_long_runs ? budget->run_s * sides
                                               : budget->group_s / (double)budget->least_runs;
    const double seconds =
        budget->has_long_runs ? run_s : fmax(SHARE_FOR_PROBES * run_s - set_up_s, run_s / 2);

    return (struct play){.seconds = seconds,
                         .min_rounds = LEAST_PROBES,
                         .max_rounds = MAX_PROBES,
                         .longest_turn_s = seconds / sides / WANTED_PROBES,
                         .warms_up_fixed_work = !budget->has_long_runs};
}

struct play play_for(const struct group *group, const struct budget *budget, double set_up_s)
{
    const double sides = (double)group->side_count;

    if (group->parameters.objective_ns)
        return probing_play(group, budget, set_up_s);
    if (!budget->has_long_runs && group->parameters.rate)
        return paced_play(sides, budget, set_up_s);
    if (!budget->has_long_runs)
        return short_play(sides, budget, set_up_s);
    if (group->workload->has_fixed_work)
        return (struct play){.min_rounds = 1};
    return (struct play){
        .seconds = budget->run_s * sides, .min_rounds = 2, .longest_turn_s = budget->run_s / 2};
}
