/* From an experiment's runs to its means, intervals and comparisons. */
#include "workloads/experiment/ratios.h"

#include <math.h>

/* A mean is precise if its interval reaches no further than this from it. */
#define PRECISE_MEAN 0.05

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

/*
 * All runs weigh the same. One of a timed plan counts as its mean turn, because it can be a single
 * run of a command, and a mean of such rates would play down the slow ones. Any other is scaled to
 * one second, so that the cost is that of the two means.
 */
static void gather_batches(const struct cell *cell, const struct plan *plan,
                           struct batch batches[MAX_RUNS])
{
    for (size_t i = 0; i < cell->run_count; i++) {
        const struct run *run = cell->runs[i];
        const struct work all = run->turns.all, after_itself = run->turns.after_itself;
        const double seconds =
            plan->is_timed && run->rounds ? all.seconds / (double)run->rounds : 1;
        const double amount = run->figure * seconds;

        batches[i] = (struct batch){{amount, seconds},
                                    {amount * after_itself.amount / all.amount,
                                     seconds * after_itself.seconds / all.seconds}};
    }
}

static void analyse_cell(struct cell *cell, const struct plan *plan)
{
    struct batch batches[MAX_RUNS];
    struct work work;
    double figures[MAX_RUNS];

    for (size_t i = 0; i < cell->run_count; i++)
        figures[i] = cell->runs[i]->figure;
    cell->sample = sample_of(figures, cell->run_count);
    gather_batches(cell, plan, batches);
    work = batches_sum(batches, cell->run_count).all;
    cell->throughput = work.amount / work.seconds;
    if (cell->run_count < 2)
        return;
    cell->ci95 = mean_interval(cell->sample);
    cell->is_precise = cell->ci95.high - cell->sample.mean <= PRECISE_MEAN * cell->sample.mean;
}

/* What the encrypted mount's own statistics say. */
static void add_estimates(struct comparison *comparison)
{
    const struct cell *cell = comparison->side;
    double costs[MAX_RUNS], all_shares = 0;
    size_t count = 0;

    for (size_t i = 0; i < cell->run_count; i++) {
        const struct mount_view *mount = &cell->runs[i]->mount;

        if (!isnan(mount->predicted_cost))
            costs[count++] = mount->predicted_cost;
        for (size_t part = 0; part < COST_PARTS; part++) {
            comparison->shares[part] += mount->shares[part];
            all_shares += mount->shares[part];
        }
    }
    /* In a few requests, all of the cipher's time can have been hidden behind a transfer. */
    if (all_shares <= 0 && cell->runs[0]->mount.layer_s[PROF_CRYPTO] > 0)
        comparison->shares[PART_CIPHER] = 1;
    for (size_t part = 0; all_shares > 0 && part < COST_PARTS; part++)
        comparison->shares[part] /= all_shares;
    if (count)
        comparison->predicted_cost = quantile(costs, count, 0.5);
}

/* 0 unless the two took turns in every run. */
static size_t count_pairs(const struct cell *a, const struct cell *b)
{
    size_t pairs = 0;

    for (size_t i = 0; a->run_count == b->run_count && i < a->run_count; i++) {
        if (!a->runs[i]->rounds || !b->runs[i]->rounds)
            return 0;
        pairs += a->runs[i]->rounds;
    }
    return pairs;
}

static double rounding_of(const struct cell *cell)
{
    double sum = 0;

    for (size_t i = 0; i < cell->run_count; i++)
        sum += cell->runs[i]->rounding;
    return sum / (double)cell->run_count;
}

/* Runs that were not paired are taken as independent samples. */
struct paired_cost cost_between(const struct cell *side, const struct cell *baseline,
                                const struct plan *plan, double significance)
{
    const struct sample own = side->sample, base = baseline->sample;
    struct batch own_batches[MAX_RUNS], base_batches[MAX_RUNS];

    if (!count_pairs(side, baseline)) {
        const struct interval ratio = ratio_interval(own, base);

        return (struct paired_cost){.cost = 1 - own.mean / base.mean,
                                    .ci95 = {1 - ratio.high, 1 - ratio.low},
                                    .p = welch_p(own, base)};
    }
    gather_batches(side, plan, own_batches);
    gather_batches(baseline, plan, base_batches);
    return paired_cost_of(
        own_batches, base_batches, own.count,
        (struct allowance){significance, hypot(rounding_of(side), rounding_of(baseline))});
}

static bool is_users_own(const struct cell *cell)
{
    const struct workload *workload = workload_named(cell->workload);

    return workload && workload->is_external;
}

static void compare_with(struct cell *cell, const char *variant, const struct plan *plan)
{
    struct comparison *comparison = &cell->comparisons[cell->comparison_count];
    const struct cell *baseline = cell->group;

    while (baseline && !cell_is(baseline, variant))
        baseline = baseline->next_in_group;
    if (!baseline || baseline->run_count < 2 || cell->run_count < 2)
        return;
    *comparison = (struct comparison){
        .side = cell,
        .baseline = baseline,
        .is_overhead =
            !plan->baselines.count && cell_is(cell, plan->schemes.count ? IMAGE_SIDE : "plain"),
        .prices_encryption =
            !plan->sides.count && cell_is(cell, "encrypted") && cell_is(baseline, "plain"),
        .pairs = count_pairs(cell, baseline),
        .predicted_cost = NAN,
    };
    comparison->paired = cost_between(cell, baseline, plan, plan_significance(plan));
    comparison->paired.ci95.low = fmax(comparison->paired.ci95.low, -1e9);
    if (comparison->prices_encryption)
        add_estimates(comparison);
    if (comparison->pairs && !plan->has_score)
        compare_work(comparison, plan->sides_are_commands);
    if (plan->schemes.count && !comparison->doubt && is_users_own(cell))
        compare_caches(comparison);
    cell->comparison_count++;
}

/* Unless the plan names baselines, plain is compared with native, and the others with plain. */
static void compare(struct cell *cell, const struct plan *plan)
{
    const struct texts baselines = plan->baselines;

    cell->comparison_count = 0;
    if (plan->schemes.count) {
        compare_with(cell, cell->baseline, plan);
        return;
    }
    if (!baselines.count && !cell_is(cell, "native"))
        compare_with(cell, cell_is(cell, "plain") ? "native" : "plain", plan);
    for (size_t i = 0; i < baselines.count; i++)
        if (cell_is(cell, baselines.items[i]))
            return;
    for (size_t i = 0; i < baselines.count && i < MAX_BASELINES; i++)
        compare_with(cell, baselines.items[i], plan);
}

/* What two mounts have shown of a command, or one of its idleness, holds for the other sides too.
 */
static void apply_doubts(struct cell *group)
{
    struct comparison worst = {0};

    for (const struct cell *cell = group; cell; cell = cell->next_in_group)
        for (const struct comparison *at = cell->comparisons;
             at < cell->comparisons + cell->comparison_count; at++)
            if (at->doubt > worst.doubt &&
                (at->baseline->runs[0]->work.is_all_served || cell_was_idle(cell)))
                worst = *at;
    for (struct cell *cell = group; cell; cell = cell->next_in_group) {
        for (struct comparison *at = cell->comparisons;
             at < cell->comparisons + cell->comparison_count; at++) {
            at->doubt = at->doubt ? at->doubt : worst.doubt;
            if (at->doubt)
                at->paired = (struct paired_cost){.cost = NAN, .ci95 = {NAN, NAN}, .p = 1};
        }
    }
}

void group_analyse(struct cell *group, const struct plan *plan)
{
    for (struct cell *cell = group; cell; cell = cell->next_in_group)
        analyse_cell(cell, plan);
    for (struct cell *cell = group; cell; cell = cell->next_in_group)
        compare(cell, plan);
    apply_doubts(group);
}

static void list_comparisons(struct experiment *experiment, bool overheads)
{
    for (struct cell *cell = experiment->cells; cell->workload; cell++)
        for (size_t i = 0; i < cell->comparison_count; i++)
            if (cell->comparisons[i].is_overhead == overheads)
                experiment->comparisons[experiment->comparison_count++] = &cell->comparisons[i];
}

void experiment_analyse(struct experiment *experiment)
{
    double p[MAX_BASELINES * MAX_CELLS];

    for (struct cell *cell = experiment->cells; cell->workload; cell++)
        join_group(experiment, cell);
    for (struct cell *cell = experiment->cells; cell->workload; cell++)
        if (cell->group == cell)
            group_analyse(cell, &experiment->plan);
    experiment->comparison_count = 0;
    list_comparisons(experiment, false);
    experiment->cost_count = experiment->comparison_count;
    list_comparisons(experiment, true);
    for (size_t i = 0; i < experiment->comparison_count; i++)
        p[i] = experiment->comparisons[i]->paired.p;
    for (size_t i = 0; i < experiment->comparison_count; i++) {
        struct comparison *comparison = experiment->comparisons[i];

        comparison->p_adjusted = holm_p(p, experiment->comparison_count, i);
        comparison->is_significant = comparison->p_adjusted < SIGNIFICANCE;
        if (comparison->pairs && !comparison->doubt)
            compare_measures(comparison);
    }
}
