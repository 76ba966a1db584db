#include "workloads/experiment/ratios.h"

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

/* Sides did the same work if the whole interval of its ratio is this close to 1. */
#define SAME_WORK 0.02

/* Every process that starts reads a few pages, which is no work on files. */
#define NEGLIGIBLE_BYTES 65536

const char *measure_name(const struct plan *plan, enum measure measure)
{
    static const char *const names[] = {"p50", "p99", "cpu", "space"};
    const size_t figure = measure - MEASURE_FIRST_FIGURE;

    if (measure < MEASURE_FIRST_FIGURE)
        return names[measure];
    return figure < plan->figure_names.count ? plan->figure_names.items[figure] : NULL;
}

/* The ratio of the two sides' means. */
static struct ratio ratio_of(const double *side, const double *baseline, size_t count)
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
    const size_t count = comparison->side->run_count;

    pooled[0] = pooled[1] = (struct histogram){0};
    for (size_t i = 0; i < count; i++) {
        const size_t drawn = random ? random_next(random) % count : i;

        histogram_merge(&pooled[0], &comparison->side->runs[drawn]->latency);
        histogram_merge(&pooled[1], &comparison->baseline->runs[drawn]->latency);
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
    const double count = (double)comparison->side->run_count;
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
    const size_t count = comparison->side->run_count;
    double own[MAX_RUNS], base[MAX_RUNS];

    comparison->ratios[MEASURE_P50] = percentile_ratio(comparison, 0.5, 1);
    comparison->ratios[MEASURE_P99] = percentile_ratio(comparison, 0.99, MIN_OPERATIONS_FOR_P99);
    for (enum measure measure = MEASURE_CPU; measure < MEASURES; measure++) {
        for (size_t i = 0; i < count; i++) {
            own[i] = comparison->side->runs[i]->measures[measure];
            base[i] = comparison->baseline->runs[i]->measures[measure];
        }
        comparison->ratios[measure] = ratio_of(own, base, count);
    }
}

bool cell_was_idle(const struct cell *cell)
{
    for (size_t i = 0; i < cell->run_count; i++)
        if (!cell->runs[i]->work.is_all_served || cell->runs[i]->work.served_bytes > 0)
            return false;
    return cell->run_count > 0;
}

void compare_work(struct comparison *comparison)
{
    const size_t count = comparison->side->run_count;
    const struct interval *ci95 = &comparison->work.ci95;
    double own[MAX_RUNS], base[MAX_RUNS];

    for (size_t i = 0; i < count; i++) {
        const struct command_work a = comparison->side->runs[i]->work;
        const struct command_work b = comparison->baseline->runs[i]->work;
        /* A mount and a disk do not count alike, and a directory in memory counts nothing. */
        const bool counts_served = a.is_all_served == b.is_all_served &&
                                   (a.is_all_served || (a.served_bytes > 0 && b.served_bytes > 0));
        const bool called_alike = fabs(a.called_bytes - b.called_bytes) < NEGLIGIBLE_BYTES;

        own[i] = (called_alike ? b : a).called_bytes + (counts_served ? a.served_bytes : 0);
        base[i] = b.called_bytes + (counts_served ? b.served_bytes : 0);
    }
    comparison->work = ratio_of(own, base, count);
    if (cell_was_idle(comparison->side))
        comparison->doubt = DOUBT_NO_WORK;
    else if (comparison->work.value > 0 &&
             (ci95->high < 1 - SAME_WORK || ci95->low > 1 + SAME_WORK))
        comparison->doubt = DOUBT_OTHER_WORK;
    else if (comparison->work.value > 0 &&
             (ci95->low < 1 - SAME_WORK || ci95->high > 1 + SAME_WORK))
        comparison->doubt = DOUBT_VARYING_WORK;
}
