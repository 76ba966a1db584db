#include "workloads/analysis/basis.h"

#include "workloads/analysis/blind_spots.h"
#include "workloads/analysis/ratios.h"

#include <math.h>

/* A load that waits for each answer could not be this much later and still do as much. */
#define MUCH_LATER 1.25

bool sets_its_own_pace(const struct table *table, const struct plan *plan)
{
    if (table->group->parameters.objective_ns)
        return false;
    if (table->group->sets_its_pace)
        return true;
    for (const struct row *row = table->rows; row < table->rows + table->count; row++) {
        const struct row *baseline =
            row->side->baseline_count ? row_named(table, row->side->baselines[0]) : NULL;

        /* Two commands are compared for whatever they do, which need not be I/O. */
        if (baseline && (!*row->side->command || plan->has_p99_figure) && was_mostly_idle(baseline))
            return true;
    }
    return false;
}

/* This finds a command that has a rate of its own, even if that keeps the machine busy. */
static bool keeps_pace_while_late(const struct comparison *comparison, const struct plan *plan)
{
    const struct interval lost = comparison->paired.ci95;

    return plan->has_p99_figure && plan->has_score && lost.low <= 0 &&
           fabs(comparison->paired.cost) < HIDDEN_BELOW &&
           ratio_between(comparison->row, comparison->baseline, MEASURE_P99, plan, SIGNIFICANCE)
                   .ci95.low > MUCH_LATER;
}

static bool all_have(const struct table *table, enum measure measure)
{
    for (size_t i = 0; i < table->count; i++)
        if (table->rows[i].cell->run_count && !(table->rows[i].measures[measure] > 0))
            return false;
    return true;
}

/* A command's only latency is the p99 that it reports. Its run time has its pauses in it. */
static enum yardstick yardstick_of(const struct table *table, const struct plan *plan)
{
    const struct group *group = table->group;

    if (group->parameters.objective_ns)
        return BY_CAPACITY;
    if (!table->is_paced || (group->workload->is_command && !plan->has_p99_figure))
        return BY_THROUGHPUT;
    if (all_have(table, MEASURE_P99))
        return BY_P99;
    return !group->workload->is_command && all_have(table, MEASURE_P50) ? BY_MEDIAN : BY_THROUGHPUT;
}

struct paired_cost latency_cost_between(const struct row *row, const struct row *baseline,
                                        const struct plan *plan, double significance)
{
    const enum measure measure = row->table->yardstick == BY_P99 ? MEASURE_P99 : MEASURE_P50;
    const struct ratio later = ratio_between(row, baseline, measure, plan, significance);

    if (later.value <= 0)
        return (struct paired_cost){.cost = NAN, .ci95 = {NAN, NAN}};
    return (struct paired_cost){.cost = 1 - 1 / later.value,
                                .ci95 = {1 - 1 / later.ci95.low, 1 - 1 / later.ci95.high}};
}

static void judge_one(struct comparison *comparison, const struct plan *plan)
{
    const double least_loss = comparison->paired.ci95.low;

    comparison->judged = comparison->paired;
    if (comparison->doubt || !is_latency(comparison->row->table->yardstick))
        return;
    comparison->judged = latency_cost_between(comparison->row, comparison->baseline, plan,
                                              plan->budget.significance);
    if (least_loss >= HIDDEN_BELOW && least_loss > comparison->judged.ci95.high) {
        comparison->doubt = DOUBT_UNTIMED_QUEUE;
        comparison->judged = (struct paired_cost){.cost = NAN, .ci95 = {NAN, NAN}};
    }
}

void judge(struct table *table, const struct plan *plan)
{
    struct row *const end = table->rows + table->count;

    for (const struct row *row = table->rows; row < end; row++)
        if (row->comparison_count && !table->group->parameters.objective_ns)
            table->is_paced |= keeps_pace_while_late(row->comparisons, plan);
    table->yardstick = yardstick_of(table, plan);
    for (struct row *row = table->rows; row < end; row++)
        for (struct comparison *at = row->comparisons;
             at < row->comparisons + row->comparison_count; at++)
            judge_one(at, plan);
}

enum yardstick yardstick_on(const struct analysis *analysis, const struct target *target)
{
    const struct table *first = first_table_on(analysis, target);

    for (const struct table *table = first; table < analysis->tables + analysis->table_count;
         table++)
        if (is_on(table->group, target) && table->yardstick != first->yardstick)
            return BY_SEVERAL;
    return first->yardstick;
}
