#include "workloads/analysis/analysis.h"

#include "workloads/analysis/basis.h"
#include "workloads/analysis/blind_spots.h"
#include "workloads/analysis/capacities.h"
#include "workloads/analysis/doubts.h"
#include "workloads/analysis/ratios.h"

#include <math.h>
#include <string.h>

/* A mean is precise if its interval reaches no further than this from it. */
#define PRECISE_MEAN 0.05

/*
 * All runs weigh the same. A short one counts as its mean turn, because it can be a single run of a
 * command, and a mean of such rates would play down the slow ones. A long one is scaled to one
 * second, so that the cost is that of the two means.
 */
static void gather_batches(const struct cell *cell, const struct plan *plan,
                           struct batch batches[MAX_RUNS])
{
    for (size_t i = 0; i < cell->run_count; i++) {
        const struct run *run = cell->runs[i];
        const struct work all = run->turns.all, after_itself = run->turns.after_itself;
        const double seconds =
            !plan->budget.has_long_runs && run->rounds ? all.seconds / (double)run->rounds : 1;
        const double amount = run->figure * seconds;

        batches[i] = (struct batch){.all = {amount, seconds},
                                    .after_itself = {amount * after_itself.amount / all.amount,
                                                     seconds * after_itself.seconds / all.seconds},
                                    .brief = run->turns.brief};
    }
}

static void sum_up_throughput(struct row *row, const struct plan *plan)
{
    const struct cell *cell = row->cell;
    struct batch batches[MAX_RUNS];
    struct work work;
    double figures[MAX_RUNS];

    for (size_t i = 0; i < cell->run_count; i++)
        figures[i] = cell->runs[i]->figure;
    row->sample = sample_of(figures, cell->run_count);
    gather_batches(cell, plan, batches);
    work = batches_sum(batches, cell->run_count).all;
    row->throughput = work.amount / work.seconds;
    if (row->group->parameters.objective_ns) {
        row->sample = capacity_of(row);
        row->throughput = row->sample.mean;
    }
    if (cell->run_count < 2)
        return;
    row->ci95 = mean_interval(row->sample);
    /* A capacity's error can be larger than the capacity, but no rate is negative. */
    if (row->group->parameters.objective_ns && row->ci95.low < 0)
        row->ci95.low = 0;
    row->is_precise = row->ci95.high - row->sample.mean <= PRECISE_MEAN * row->sample.mean;
}

/* What the encrypted mount's own statistics say. */
static void add_estimates(struct comparison *comparison)
{
    const struct cell *cell = comparison->row->cell;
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
    /* It predicts a loss of throughput, which a load at a rate does not have. */
    if (count && !has_arrivals(&comparison->row->group->parameters))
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
static struct paired_cost cost_between(const struct row *row, const struct row *baseline,
                                       const struct plan *plan, double significance)
{
    const struct sample own = row->sample, base = baseline->sample;
    struct batch own_batches[MAX_RUNS], base_batches[MAX_RUNS];

    if (row->group->parameters.objective_ns)
        return capacity_lost(row, baseline, significance);
    if (!count_pairs(row->cell, baseline->cell)) {
        const struct interval ratio = ratio_interval(own, base);

        return (struct paired_cost){.cost = 1 - own.mean / base.mean,
                                    .ci95 = {1 - ratio.high, 1 - ratio.low},
                                    .p = welch_p(own, base)};
    }
    gather_batches(row->cell, plan, own_batches);
    gather_batches(baseline->cell, plan, base_batches);
    return paired_cost_of(
        own_batches, base_batches, own.count,
        (struct allowance){significance, hypot(rounding_of(row->cell), rounding_of(baseline->cell)),
                           /* Results from before that check keep the intervals that they had. */
                           .looks_for_movement = row->cell->runs[0]->effort.seconds > 0});
}

struct paired_cost judged_between(const struct row *row, const struct row *baseline,
                                  const struct plan *plan, double significance)
{
    return (is_latency(row->table->yardstick) ? latency_cost_between
                                              : cost_between)(row, baseline, plan, significance);
}

static void compare(struct row *row, const struct row *baseline, const struct plan *plan)
{
    struct comparison *comparison = &row->comparisons[row->comparison_count];

    if (!baseline || baseline == row || baseline->cell->run_count < 2 || row->cell->run_count < 2)
        return;
    *comparison = (struct comparison){
        .row = row,
        .baseline = baseline,
        .paired = cost_between(row, baseline, plan, plan->budget.significance),
        .pairs = count_pairs(row->cell, baseline->cell),
        .prices_encryption =
            row->side->role == SIDE_ENCRYPTED && strcmp(baseline->side->name, "plain") == 0,
        .predicted_cost = NAN,
    };
    comparison->paired.ci95.low = fmax(comparison->paired.ci95.low, -1e9);
    if (comparison->prices_encryption)
        add_estimates(comparison);
    find_doubt(comparison, plan);
    row->comparison_count++;
}

void table_renew(struct table *table, const struct plan *plan)
{
    for (size_t i = 0; i < table->count; i++) {
        sum_up_throughput(&table->rows[i], plan);
        sum_up_measures(&table->rows[i], plan);
    }
    table->is_paced = sets_its_own_pace(table, plan);
    for (struct row *row = table->rows; row < table->rows + table->count; row++) {
        row->comparison_count = 0;
        for (size_t i = 0; i < row->side->baseline_count; i++)
            compare(row, row_named(table, row->side->baselines[i]), plan);
    }
    spread_doubts(table);
    judge(table, plan);
}

static void list_comparisons(struct analysis *analysis, bool overheads)
{
    for (struct row *row = analysis->rows; row < analysis->rows + analysis->row_count; row++)
        for (size_t i = 0; is_overhead(row) == overheads && i < row->comparison_count; i++)
            analysis->comparisons[analysis->comparison_count++] = &row->comparisons[i];
}

void analysis_renew(struct analysis *analysis)
{
    double p[MAX_BASELINES * MAX_CELLS];

    for (size_t i = 0; i < analysis->table_count; i++)
        table_renew(&analysis->tables[i], analysis->plan);
    analysis->comparison_count = 0;
    list_comparisons(analysis, false);
    analysis->cost_count = analysis->comparison_count;
    list_comparisons(analysis, true);
    for (size_t i = 0; i < analysis->comparison_count; i++)
        p[i] = analysis->comparisons[i]->paired.p;
    for (size_t i = 0; i < analysis->comparison_count; i++) {
        struct comparison *comparison = analysis->comparisons[i];

        comparison->p_adjusted = holm_p(p, analysis->comparison_count, i);
        if (comparison->pairs && !comparison->doubt) {
            compare_measures(comparison, analysis->plan);
            comparison->blind_spot = blind_spot_of(comparison);
        }
    }
}

int analysis_make(struct analysis *analysis, const struct experiment *experiment,
                  struct error *error)
{
    const struct plan *plan = &experiment->plan;
    struct pool *pool = experiment->pool;

    *analysis = (struct analysis){
        .experiment = experiment,
        .plan = plan,
        .tables = pool_alloc(pool, plan->group_count * sizeof(struct table)),
        .rows = pool_alloc(pool, plan->cell_count * sizeof(struct row)),
        .comparisons = pool_alloc(pool, MAX_BASELINES * plan->cell_count * sizeof(void *)),
    };
    if (!analysis->tables || !analysis->rows || !analysis->comparisons)
        return pool_check(pool, error);
    for (const struct group *group = plan->groups; group < plan->groups + plan->group_count;
         group++) {
        struct table *table = &analysis->tables[analysis->table_count++];

        *table =
            (struct table){group, group->side_count, .rows = &analysis->rows[analysis->row_count]};
        for (const struct side *side = group->sides; side < group->sides + group->side_count;
             side++)
            analysis->rows[analysis->row_count++] = (struct row){
                .table = table, .group = group, .side = side, .cell = cell_of(experiment, side)};
    }
    analysis_renew(analysis);
    return 0;
}
