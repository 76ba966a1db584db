#include "workloads/analysis/ranking.h"

#include "workloads/scheme/catalog.h"

#include <math.h>
#include <stdlib.h>

/* The least that critical_t() takes. */
#define LEAST_SIGNIFICANCE 0.001

static bool is_ranked(const struct row *row)
{
    return row && row->side->role == SIDE_SCHEME && row->comparison_count;
}

static int class_of(const struct standing *standing)
{
    return isnan(standing->cost) ? 2 : standing->row->side->needs_other_filesystem;
}

static int by_place(const void *a, const void *b)
{
    const struct standing *one = a, *other = b;

    if (class_of(one) != class_of(other))
        return class_of(one) - class_of(other);
    if (one->cost < other->cost || one->cost > other->cost)
        return one->cost < other->cost ? -1 : 1;
    return (one->row > other->row) - (one->row < other->row);
}

static struct ranking sorted(struct ranking ranking)
{
    qsort(ranking.places, ranking.count, sizeof(*ranking.places), by_place);
    ranking.choices = 0;
    while (ranking.choices < ranking.count && class_of(&ranking.places[ranking.choices]) == 0)
        ranking.choices++;
    return ranking;
}

struct ranking ranking_in(const struct table *table)
{
    struct ranking ranking = {0};

    for (const struct row *row = table->rows; row < table->rows + table->count; row++)
        if (is_ranked(row))
            ranking.places[ranking.count++] = (struct standing){row, row->comparisons->judged.cost,
                                                                row->comparisons->judged.ci95};
    return sorted(ranking);
}

/*
 * Of the logarithms of the throughput that is kept. Groups share their files and their minutes, so
 * their errors are taken to add up, and not to cancel.
 */
struct sums {
    double count, logs, logs_at_low, logs_at_high;
};

static void add_cost(struct sums *sums, struct paired_cost paired)
{
    sums->count++;
    sums->logs += log1p(-paired.cost);
    sums->logs_at_low += log1p(-paired.ci95.low);
    sums->logs_at_high += log1p(-fmin(paired.ci95.high, 1));
}

static struct standing mean_of(const struct row *row, struct sums sums)
{
    return (struct standing){
        row,
        -expm1(sums.logs / sums.count),
        {-expm1(sums.logs_at_low / sums.count), -expm1(sums.logs_at_high / sums.count)}};
}

static struct standing overall_standing(const struct analysis *analysis, const struct row *first)
{
    struct sums sums = {0};

    for (size_t i = 0; i < analysis->table_count; i++) {
        const struct row *row = row_named(&analysis->tables[i], first->side->name);

        if (is_on(analysis->tables[i].group, &first->group->target))
            add_cost(&sums,
                     is_ranked(row) ? row->comparisons->judged : (struct paired_cost){.cost = NAN});
    }
    return mean_of(first, sums);
}

struct ranking ranking_on(const struct analysis *analysis, const struct target *target)
{
    struct ranking ranking = ranking_in(first_table_on(analysis, target));

    for (size_t i = 0; i < ranking.count; i++)
        ranking.places[i] = overall_standing(analysis, ranking.places[i].row);
    return sorted(ranking);
}

const struct standing *standing_of(const struct ranking *ranking, const struct row *row)
{
    for (size_t i = 0; i < ranking->count; i++)
        if (strcmp(ranking->places[i].row->side->name, row->side->name) == 0)
            return &ranking->places[i];
    return NULL;
}

bool are_too_close(const struct standing *a, const struct standing *b)
{
    return a->ci95.low <= b->ci95.high && b->ci95.low <= a->ci95.high;
}

static bool has_verdict(const struct row *row)
{
    return is_ranked(row) && !row->comparisons->doubt;
}

/* The two took turns, so they are compared with each other, and not by way of their baseline. */
static struct tuning tuned_by(const struct analysis *analysis, struct tuning tuning,
                              const struct row *candidate)
{
    const struct plan *plan = analysis->plan;
    const double corrected =
        fmax(plan->budget.significance / (double)tuning.tried, LEAST_SIGNIFICANCE);
    struct sums sums = {0};

    tuning.losses = 0;
    for (const struct table *table = analysis->tables;
         table < analysis->tables + analysis->table_count; table++) {
        const struct row *row = row_named(table, candidate->side->name);
        const struct row *usual = row_named(table, tuning.usual->side->name);
        struct paired_cost paired = {.cost = NAN};

        if (!is_on(table->group, plan->home))
            continue;
        if (has_verdict(row) && has_verdict(usual))
            paired = judged_between(row, usual, plan, corrected);
        add_cost(&sums, paired);
        if (paired.ci95.low > 0 && tuning.losses++ == 0)
            tuning.loses_in = table->group;
    }
    tuning.best = mean_of(candidate, sums);
    tuning.is_better = tuning.best.ci95.high < 0;
    return tuning;
}

static bool is_setting_of(const struct row *row, const struct row *usual)
{
    return row != usual && scheme_named(row->side->name) == scheme_named(usual->side->name);
}

struct tuning tuning_of(const struct analysis *analysis)
{
    const struct table *first = first_table_on(analysis, analysis->plan->home);
    struct tuning tuning = {
        .usual = *analysis->plan->tuned ? row_named(first, analysis->plan->tuned) : NULL};

    if (!tuning.usual)
        return tuning;
    for (size_t i = 0; i < first->count; i++)
        tuning.tried += is_setting_of(&first->rows[i], tuning.usual);
    for (const struct row *row = first->rows; row < first->rows + first->count; row++) {
        const struct tuning next =
            is_setting_of(row, tuning.usual) ? tuned_by(analysis, tuning, row) : tuning;

        /* One that is shown to be better goes before one that only seems to be. */
        if (next.best.row && !isnan(next.best.cost) &&
            (!tuning.best.row || next.is_better > tuning.is_better ||
             (next.is_better == tuning.is_better && next.best.cost < tuning.best.cost)))
            tuning = next;
    }
    return tuning;
}
