#include "workloads/experiment/ranking.h"

#include "workloads/scheme/catalog.h"

#include <math.h>
#include <stdlib.h>

/* The least that critical_t() takes. */
#define LEAST_SIGNIFICANCE 0.001

const struct cell *side_in(const struct cell *group, const char *name)
{
    while (group && !cell_is(group, name))
        group = group->next_in_group;
    return group;
}

size_t group_count_of(const struct experiment *experiment)
{
    size_t count = 0;

    for (const struct cell *cell = experiment->cells; cell->workload; cell++)
        count += cell->group == cell;
    return count;
}

static bool is_ranked(const struct cell *cell)
{
    return cell && cell->comparison_count && !cell->comparisons->is_overhead;
}

static int by_cost(const void *a, const void *b)
{
    const struct standing *one = a, *other = b;
    const double first = isnan(one->cost) ? HUGE_VAL : one->cost;
    const double second = isnan(other->cost) ? HUGE_VAL : other->cost;

    if (first != second)
        return first < second ? -1 : 1;
    return (one->cell > other->cell) - (one->cell < other->cell);
}

static struct ranking sorted(struct ranking ranking)
{
    qsort(ranking.places, ranking.count, sizeof(*ranking.places), by_cost);
    return ranking;
}

struct ranking ranking_in(const struct cell *group)
{
    struct ranking ranking = {0};

    for (const struct cell *cell = group; cell && ranking.count < MAX_SIDES;
         cell = cell->next_in_group)
        if (is_ranked(cell))
            ranking.places[ranking.count++] = (struct standing){
                cell, cell->comparisons->paired.cost, cell->comparisons->paired.ci95};
    return sorted(ranking);
}

/* Of the logarithms of ratios. The groups are measured apart, so their errors add as squares. */
struct sums {
    double count, logs, squares_below, squares_above;
};

static void add_cost(struct sums *sums, struct paired_cost paired)
{
    const double kept = log1p(-paired.cost);

    sums->count++;
    sums->logs += kept;
    sums->squares_below += pow(kept - log1p(-fmin(paired.ci95.high, 1)), 2);
    sums->squares_above += pow(log1p(-paired.ci95.low) - kept, 2);
}

static struct standing mean_of(const struct cell *cell, struct sums sums)
{
    return (struct standing){cell,
                             -expm1(sums.logs / sums.count),
                             {-expm1((sums.logs + sqrt(sums.squares_above)) / sums.count),
                              -expm1((sums.logs - sqrt(sums.squares_below)) / sums.count)}};
}

static struct standing overall_standing(const struct experiment *experiment,
                                        const struct cell *first)
{
    struct sums sums = {0};

    for (const struct cell *group = experiment->cells; group->workload; group++) {
        const struct cell *cell = group->group == group ? side_in(group, first->variant) : NULL;

        if (group->group == group)
            add_cost(&sums, is_ranked(cell) ? cell->comparisons->paired
                                            : (struct paired_cost){.cost = NAN});
    }
    return mean_of(first, sums);
}

struct ranking ranking_overall(const struct experiment *experiment)
{
    const struct ranking first = ranking_in(experiment->cells);
    struct ranking ranking = {0};

    for (size_t i = 0; i < first.count; i++) {
        const struct standing standing = overall_standing(experiment, first.places[i].cell);

        if (!isnan(standing.cost))
            ranking.places[ranking.count++] = standing;
    }
    return sorted(ranking);
}

bool are_level(const struct standing *a, const struct standing *b)
{
    return a->ci95.low <= b->ci95.high && b->ci95.low <= a->ci95.high;
}

static const struct cell *tuned_side(const struct experiment *experiment)
{
    const struct texts list = experiment->plan.schemes;

    for (size_t i = 0; i < list.count; i++)
        if (asks_for_tuning(list.items[i]))
            return side_in(experiment->cells, scheme_named(list.items[i])->name);
    return NULL;
}

static bool has_verdict(const struct cell *cell)
{
    return is_ranked(cell) && !cell->comparisons->doubt;
}

/* The two took turns, so they are compared with each other, and not by way of their baseline. */
static struct tuning tuned_by(const struct experiment *experiment, struct tuning tuning,
                              const struct cell *candidate)
{
    const struct plan *plan = &experiment->plan;
    const double corrected =
        fmax(plan_significance(plan) / (double)tuning.tried, LEAST_SIGNIFICANCE);
    struct sums sums = {0};

    tuning.losses = 0;
    for (const struct cell *group = experiment->cells; group->workload; group++) {
        const struct cell *side = side_in(group, candidate->variant);
        const struct cell *usual = side_in(group, tuning.usual->variant);
        struct paired_cost paired = {.cost = NAN};

        if (group->group != group)
            continue;
        if (has_verdict(side) && has_verdict(usual))
            paired = cost_between(side, usual, plan, corrected);
        add_cost(&sums, paired);
        if (paired.ci95.low > 0 && tuning.losses++ == 0)
            tuning.loses_in = group;
    }
    tuning.best = mean_of(candidate, sums);
    tuning.is_better = tuning.best.ci95.high < 0;
    return tuning;
}

static bool is_setting_of(const struct cell *cell, const struct cell *usual)
{
    return cell != usual && scheme_named(cell->variant) == scheme_named(usual->variant);
}

struct tuning tuning_of(const struct experiment *experiment)
{
    struct tuning tuning = {.usual = tuned_side(experiment)};

    if (!tuning.usual)
        return tuning;
    for (const struct cell *cell = experiment->cells; cell; cell = cell->next_in_group)
        tuning.tried += is_setting_of(cell, tuning.usual);
    for (const struct cell *cell = experiment->cells; cell; cell = cell->next_in_group) {
        const struct tuning next =
            is_setting_of(cell, tuning.usual) ? tuned_by(experiment, tuning, cell) : tuning;

        /* One that is shown to be better goes before one that only seems to be. */
        if (next.best.cell && !isnan(next.best.cost) &&
            (!tuning.best.cell || next.is_better > tuning.is_better ||
             (next.is_better == tuning.is_better && next.best.cost < tuning.best.cost)))
            tuning = next;
    }
    return tuning;
}
