#include "workloads/analysis/ratios.h"

#include "workloads/load/pattern.h"

#include <math.h>

/* With fewer operations, the 99th percentile would only be the slowest one. */
#define MIN_OPERATIONS_FOR_P99 100

#define RESAMPLINGS 200

/*
 * A histogram gives the middle of a sub-bucket. That is an error which is even over the width of
 * one, on each of the two sides, and which does not differ from run to run.
 */
#define PERCENTILE_ROUNDING (1.0 / SUB_BUCKETS / sqrt(6))

struct ratio ratio_of(const double *side, const double *baseline, size_t count)
{
    struct batch own[MAX_RUNS], base[MAX_RUNS];
    struct paired_cost paired;

    for (size_t i = 0; i < count; i++) {
        own[i] = (struct batch){.all = {side[i], 1}};
        base[i] = (struct batch){.all = {baseline[i], 1}};
    }
    paired = paired_cost_of(own, base, count, (struct allowance){.significance = SIGNIFICANCE});
    if (isnan(paired.cost))
        return (struct ratio){0};
    return (struct ratio){1 - paired.cost, {1 - paired.ci95.high, 1 - paired.ci95.low}};
}

/* Pools the latencies of all runs, or of as many that are drawn with `random`. */
static void pool_latencies(const struct comparison *comparison, uint64_t *random,
                           struct histogram pooled[2])
{
    const size_t count = comparison->row->cell->run_count;

    pooled[0] = pooled[1] = (struct histogram){0};
    for (size_t i = 0; i < count; i++) {
        const size_t drawn = random ? random_next(random) % count : i;

        histogram_merge(&pooled[0], &comparison->row->cell->runs[drawn]->latency);
        histogram_merge(&pooled[1], &comparison->baseline->cell->runs[drawn]->latency);
    }
}

static double log_ratio_at(const struct histogram pooled[2], double fraction)
{
    return log((double)histogram_percentile(&pooled[0], fraction) /
               (double)histogram_percentile(&pooled[1], fraction));
}

/* A percentile moves in steps, which the jackknife cannot follow. So whole runs are resampled. */
static struct ratio percentile_ratio(const struct comparison *comparison, double fraction,
                                     uint64_t min_operations)
{
    const double count = (double)comparison->row->cell->run_count;
    double resampled[RESAMPLINGS], value, spread, halfwidth;
    struct histogram pooled[2];
    uint64_t random = 1;

    pool_latencies(comparison, NULL, pooled);
    if (pooled[0].count < min_operations || pooled[1].count < min_operations)
        return (struct ratio){0};
    value = log_ratio_at(pooled, fraction);
    for (size_t i = 0; i < RESAMPLINGS; i++) {
        pool_latencies(comparison, &random, pooled);
        resampled[i] = log_ratio_at(pooled, fraction);
    }
    spread = sample_of(resampled, RESAMPLINGS).standard_error * sqrt(RESAMPLINGS);
    halfwidth = critical_t(count - 1, SIGNIFICANCE) *
                hypot(spread * sqrt(count / (count - 1)), PERCENTILE_ROUNDING);
    if (!isfinite(exp(value + halfwidth)))
        return (struct ratio){0};
    return (struct ratio){exp(value), {exp(value - halfwidth), exp(value + halfwidth)}};
}

void compare_measures(struct comparison *comparison)
{
    const size_t count = comparison->row->cell->run_count;
    double own[MAX_RUNS], base[MAX_RUNS];

    comparison->ratios[MEASURE_P50] = percentile_ratio(comparison, 0.5, 1);
    comparison->ratios[MEASURE_P99] = percentile_ratio(comparison, 0.99, MIN_OPERATIONS_FOR_P99);
    for (enum measure measure = MEASURE_CPU; measure < MEASURES; measure++) {
        for (size_t i = 0; i < count; i++) {
            own[i] = comparison->row->cell->runs[i]->measures[measure];
            base[i] = comparison->baseline->cell->runs[i]->measures[measure];
        }
        comparison->ratios[measure] = ratio_of(own, base, count);
    }
}

static double percentile_of(const struct histogram *latency, double fraction, uint64_t least)
{
    return latency->count >= least ? (double)histogram_percentile(latency, fraction) : (double)NAN;
}

void sum_up_measures(struct row *row, const struct plan *plan)
{
    const struct cell *cell = row->cell;
    struct histogram latency = {0};

    for (size_t i = 0; i < cell->run_count; i++)
        histogram_merge(&latency, &cell->runs[i]->latency);
    row->measures[MEASURE_P50] = percentile_of(&latency, 0.5, 1);
    row->measures[MEASURE_P99] = percentile_of(&latency, 0.99, MIN_OPERATIONS_FOR_P99);
    for (enum measure measure = MEASURE_CPU; measure < MEASURES; measure++) {
        /* A command's own figure may well be 0. */
        const bool is_figure = measure >= MEASURE_FIRST_FIGURE && measure_name(plan, measure);
        double sum = 0;

        for (size_t i = 0; i < cell->run_count; i++)
            sum += cell->runs[i]->measures[measure];
        row->measures[measure] = sum > 0 || is_figure ? sum / (double)cell->run_count : (double)NAN;
    }
}
