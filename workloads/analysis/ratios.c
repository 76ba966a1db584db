#include "workloads/analysis/ratios.h"

#include "workloads/load/pattern.h"

#include <math.h>

/* With fewer operations, the 99th percentile would only be the slowest one. */
#define MIN_OPERATIONS_FOR_P99 100

/* With fewer, the truth could well lie beyond them all. */
#define RUNS_FOR_EXTREMES 6

/*
 * A histogram gives the middle of a sub-bucket. That is an error which is even over the width of
 * one, on each of the two sides, and which does not differ from run to run.
 */
#define PERCENTILE_ROUNDING (1.0 / SUB_BUCKETS / sqrt(6))

static struct ratio ratio_of_means(const double *side, const double *baseline, size_t count,
                                   double significance)
{
    struct batch own[MAX_RUNS], base[MAX_RUNS];
    struct paired_cost paired;

    for (size_t i = 0; i < count; i++) {
        own[i] = (struct batch){.all = {side[i], 1}};
        base[i] = (struct batch){.all = {baseline[i], 1}};
    }
    paired = paired_cost_of(own, base, count, (struct allowance){.significance = significance});
    if (isnan(paired.cost))
        return (struct ratio){0};
    return (struct ratio){1 - paired.cost, {1 - paired.ci95.high, 1 - paired.ci95.low}};
}

struct ratio ratio_of(const double *side, const double *baseline, size_t count)
{
    return ratio_of_means(side, baseline, count, SIGNIFICANCE);
}

/* Pools the latencies of all runs, or of as many that are drawn with `random`. */
static void pool_latencies(const struct cell *own, const struct cell *base, uint64_t *random,
                           struct histogram pooled[2])
{
    const size_t count = own->run_count;

    pooled[0] = pooled[1] = (struct histogram){0};
    for (size_t i = 0; i < count; i++) {
        const size_t drawn = random ? random_next(random) % count : i;

        histogram_merge(&pooled[0], &own->runs[drawn]->latency);
        histogram_merge(&pooled[1], &base->runs[drawn]->latency);
    }
}

static double log_ratio_at(const struct histogram pooled[2], double fraction)
{
    return log((double)histogram_percentile(&pooled[0], fraction) /
               (double)histogram_percentile(&pooled[1], fraction));
}

/* The logarithms of the lowest and the highest that the percentile was in a single run. */
static struct interval extremes_of(const struct cell *cell, double fraction)
{
    struct interval extremes = {HUGE_VAL, -HUGE_VAL};

    for (size_t i = 0; i < cell->run_count; i++) {
        const double value = log((double)histogram_percentile(&cell->runs[i]->latency, fraction));

        extremes = (struct interval){fmin(extremes.low, value), fmax(extremes.high, value)};
    }
    return extremes;
}

/*
 * A rare stall makes a percentile jump between two values, and its spread then reaches far beyond
 * both. No mixture of the runs could give a ratio outside that of their extremes.
 */
static struct interval within_extremes(struct interval logs, const struct cell *own,
                                       const struct cell *base, double fraction)
{
    const struct interval of_own = extremes_of(own, fraction),
                          of_base = extremes_of(base, fraction);
    const double rounding = ROUNDING_COVER * PERCENTILE_ROUNDING;

    if (own->run_count < RUNS_FOR_EXTREMES)
        return logs;
    return (struct interval){fmax(logs.low, of_own.low - of_base.high - rounding),
                             fmin(logs.high, of_own.high - of_base.low + rounding)};
}

/* A percentile moves in steps, which the jackknife cannot follow. So whole runs are resampled. */
static struct ratio percentile_ratio(const struct cell *own, const struct cell *base,
                                     double fraction, double significance)
{
    const double t = critical_t((double)own->run_count - 1, significance);
    double resampled[RESAMPLINGS], value, halfwidth;
    struct histogram pooled[2];
    struct interval logs;
    uint64_t random = 1;

    pool_latencies(own, base, NULL, pooled);
    value = log_ratio_at(pooled, fraction);
    for (size_t i = 0; i < RESAMPLINGS; i++) {
        pool_latencies(own, base, &random, pooled);
        resampled[i] = log_ratio_at(pooled, fraction);
    }
    halfwidth =
        hypot(t * resampled_error(resampled, own->run_count), ROUNDING_COVER * PERCENTILE_ROUNDING);
    logs = within_extremes((struct interval){value - halfwidth, value + halfwidth}, own, base,
                           fraction);
    if (!isfinite(value) || !isfinite(exp(logs.high)))
        return (struct ratio){0};
    return (struct ratio){exp(value), {exp(logs.low), exp(logs.high)}};
}

static bool reports_own_p99(const struct row *row, const struct plan *plan)
{
    return row->group->workload->is_command && plan->has_p99_figure;
}

struct ratio ratio_between(const struct row *row, const struct row *baseline, enum measure measure,
                           const struct plan *plan, double significance)
{
    const size_t count = row->cell->run_count;
    double own[MAX_RUNS], base[MAX_RUNS];

    if (count != baseline->cell->run_count || isnan(row->measures[measure]) ||
        isnan(baseline->measures[measure]))
        return (struct ratio){0};
    if (measure == MEASURE_P99 && reports_own_p99(row, plan))
        measure = MEASURE_FIRST_FIGURE + (enum measure)plan->p99_figure;
    if (measure < MEASURE_CPU)
        return percentile_ratio(row->cell, baseline->cell, measure == MEASURE_P50 ? 0.5 : 0.99,
                                significance);
    for (size_t i = 0; i < count; i++) {
        own[i] = row->cell->runs[i]->measures[measure];
        base[i] = baseline->cell->runs[i]->measures[measure];
    }
    return ratio_of_means(own, base, count, significance);
}

void compare_measures(struct comparison *comparison, const struct plan *plan)
{
    /* A latency that is judged has the interval by which that is done. */
    const bool is_judged = is_latency(comparison->row->table->yardstick);

    for (enum measure measure = 0; measure < MEASURES; measure++)
        comparison->ratios[measure] = ratio_between(
            comparison->row, comparison->baseline, measure, plan,
            is_judged && measure < MEASURE_CPU ? plan->budget.significance : SIGNIFICANCE);
}

struct sample log_latency_of(const struct row *row, const struct plan *plan)
{
    const size_t count = row->cell->run_count;
    double logs[MAX_RUNS];
    struct sample sample;

    for (size_t i = 0; i < count; i++) {
        const struct run *run = row->cell->runs[i];

        logs[i] = log(reports_own_p99(row, plan)
                          ? run->measures[MEASURE_FIRST_FIGURE + plan->p99_figure]
                          : (double)histogram_percentile(
                                &run->latency, row->table->yardstick == BY_P99 ? 0.99 : 0.5));
    }
    sample = sample_of(logs, count);
    return (struct sample){count, log(judged_latency_of(row)),
                           hypot(sample.standard_error, PERCENTILE_ROUNDING)};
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
    if (reports_own_p99(row, plan)) {
        row->measures[MEASURE_P50] = NAN;
        row->measures[MEASURE_P99] = 1e6 * row->measures[MEASURE_FIRST_FIGURE + plan->p99_figure];
    }
}
