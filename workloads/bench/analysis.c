/* From an experiment's runs to its means, intervals and comparisons. */
#include "workloads/bench/experiment.h"

#include <math.h>

/* The stopping rule wants an interval this close to a mean, and this close to a cost. */
#define WIDE_HALFWIDTH      0.05
#define WIDE_COST_HALFWIDTH 0.02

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

static bool are_paired(const struct cell *a, const struct cell *b)
{
    for (size_t i = 0; a->run_count == b->run_count && i < a->run_count; i++)
        if (!a->runs[i]->batch_count || a->runs[i]->batch_count != b->runs[i]->batch_count)
            return false;
    return a->run_count == b->run_count;
}

static struct work scaled(struct work work, double amount_by, double seconds_by)
{
    return (struct work){work.amount * amount_by, work.seconds * seconds_by};
}

/*
 * With enough runs each is one batch, so that the interval also has what differs from mount to
 * mount. Each run is scaled to one second, so that the cost is that of the two means.
 */
static size_t gather_batches(const struct cell *cell, struct batch batches[MAX_RUNS])
{
    size_t count = 0;

    for (size_t i = 0; i < cell->run_count; i++) {
        const struct run *run = cell->runs[i];
        const struct batch sum = batches_sum(run->batches, run->batch_count);
        const struct batch *from = cell->run_count < MIN_RUNS ? run->batches : &sum;
        const double amount_by = run->figure / sum.all.amount, seconds_by = 1 / sum.all.seconds;

        for (size_t j = 0; j < (cell->run_count < MIN_RUNS ? run->batch_count : 1); j++)
            batches[count++] = (struct batch){scaled(from[j].all, amount_by, seconds_by),
                                              scaled(from[j].after_itself, amount_by, seconds_by)};
    }
    return count;
}

static void use_pairs(struct comparison *comparison, const struct cell *cell, bool was_watched)
{
    struct batch own[MAX_RUNS], base[MAX_RUNS];
    const size_t count = gather_batches(cell, own);
    const double bytes_per_s =
        fmax(cell->runs[0]->bytes_per_s, cell->baseline->runs[0]->bytes_per_s);
    struct paired_cost paired;

    gather_batches(cell->baseline, base);
    paired = paired_cost_of(
        own, base, count,
        (struct allowance){was_watched, cell->run_count < MIN_RUNS ? bytes_per_s : 0});
    if (isnan(paired.cost))
        return;
    comparison->ci95 = (struct interval){fmax(paired.ci95.low, -1e9), paired.ci95.high};
    comparison->p = paired.p;
    comparison->has_carry_over = paired.has_carry_over;
    comparison->cost_alone = paired.cost_alone;
    for (size_t i = 0; i < cell->run_count; i++)
        comparison->pairs += cell->runs[i]->slices;
}

/* Runs that were not paired are taken as independent samples. */
static struct comparison compare(const struct cell *cell, bool was_watched)
{
    const struct sample own = cell->sample, base = cell->baseline->sample;
    const struct interval ratio = ratio_interval(own, base);
    struct comparison comparison = {
        .ratio = own.mean / base.mean,
        .cost = 1 - own.mean / base.mean,
        .ci95 = {fmax(1 - ratio.high, -1e9), 1 - ratio.low},
        .p = welch_p(own, base),
        .predicted_cost = predicted_cost(cell),
    };

    for (size_t i = 0; i < cell->run_count; i++)
        for (size_t part = 0; part < COST_PARTS; part++)
            comparison.shares[part] += cell->runs[i]->mount.shares[part] / (double)cell->run_count;
    if (are_paired(cell, cell->baseline))
        use_pairs(&comparison, cell, was_watched);
    return comparison;
}

bool group_is_precise(const struct cell *group)
{
    bool has_costs = false, are_costs_precise = true, are_means_precise = true;

    for (const struct cell *cell = group; cell; cell = cell->next_in_group) {
        const struct interval ci95 = cell->comparison.ci95;

        has_costs |= cell->baseline != NULL;
        are_costs_precise &= !cell->baseline || ci95.high - ci95.low <= 2 * WIDE_COST_HALFWIDTH;
        are_means_precise &= cell->is_precise;
    }
    return has_costs ? are_costs_precise : are_means_precise;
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

            cell->comparison = compare(cell, !experiment->plan.runs);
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
