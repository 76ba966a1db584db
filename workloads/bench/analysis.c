/* From an experiment's runs to its means, intervals and comparisons. */
#include "workloads/bench/experiment.h"

#include <math.h>

/* The stopping rule wants an interval this close to the mean. */
#define WIDE_HALFWIDTH 0.05

bool are_of_one_group(const struct cell *a, const struct cell *b)
{
    return strcmp(label_of(a), label_of(b)) == 0 && strcmp(a->target.name, b->target.name) == 0;
}

static void join_group(struct experiment *experiment, struct cell *cell)
{
    cell->group = cell;
    cell->next_in_group = NULL;
    for (struct cell *earlier = experiment->cells; earlier < cell; earlier++) {
        if (!earlier->next_in_group && are_of_one_group(earlier, cell)) {
            earlier->next_in_group = cell;
            cell->group = earlier->group;
        }
    }
}

static void analyse_cell(struct cell *cell)
{
    double figures[MAX_RUNS];

    for (size_t i = 0; i < cell->run_count; i++)
        figures[i] = cell->runs[i]->figure;
    cell->sample = sample_of(figures, cell->run_count);
    if (cell->run_count < 2)
        return;
    cell->ci95 = mean_interval(cell->sample);
    cell->is_precise = cell->ci95.high - cell->sample.mean <= WIDE_HALFWIDTH * cell->sample.mean;
}

static const struct cell *baseline_of(const struct cell *cell)
{
    const struct cell *other = cell_is(cell, "native") ? NULL : cell->group;

    while (other && !cell_is(other, cell_is(cell, "plain") ? "native" : "plain"))
        other = other->next_in_group;
    return other && other->run_count >= 2 && cell->run_count >= 2 ? other : NULL;
}

static double predicted_cost(const struct cell *cell)
{
    double costs[MAX_RUNS];
    size_t count = 0;

    for (size_t i = 0; i < cell->run_count; i++)
        if (!isnan(cell->runs[i]->mount.predicted_cost))
            costs[count++] = cell->runs[i]->mount.predicted_cost;
    return count && cell_is(cell, "encrypted") ? quantile(costs, count, 0.5) : (double)NAN;
}

static struct comparison compare(const struct cell *cell, const struct cell *baseline)
{
    const struct sample own = cell->sample, base = baseline->sample;
    const struct interval ratio = ratio_interval(own, base);

    return (struct comparison){
        .ratio = own.mean / base.mean,
        .cost = 1 - own.mean / base.mean,
        .ci95 = {fmax(1 - ratio.high, -1e9), 1 - ratio.low},
        .p = welch_p(own, base),
        .predicted_cost = predicted_cost(cell),
    };
}

void experiment_analyse(struct experiment *experiment)
{
    struct comparison *all[MAX_CELLS];
    double p[MAX_CELLS];
    size_t count = 0;

    experiment->costs.count = experiment->overheads.count = 0;
    for (struct cell *cell = experiment->cells; cell->workload; cell++) {
        join_group(experiment, cell);
        analyse_cell(cell);
    }
    for (struct cell *cell = experiment->cells; cell->workload; cell++) {
        cell->baseline = baseline_of(cell);
        if (cell->baseline) {
            struct cell_list *list =
                cell_is(cell, "plain") ? &experiment->overheads : &experiment->costs;

            cell->comparison = compare(cell, cell->baseline);
            list->cells[list->count++] = cell;
            all[count] = &cell->comparison;
            p[count++] = cell->comparison.p;
        }
    }
    for (size_t i = 0; i < count; i++) {
        all[i]->p_adjusted = holm_p(p, count, i);
        all[i]->is_significant = all[i]->p_adjusted < SIGNIFICANCE;
    }
}
