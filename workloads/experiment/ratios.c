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

/*
 * A side had another cache state if its baseline moved this many times as much past the cache for
 * the same work. That must be more than the odd block of metadata, by amount and by share.
 */
#define MUCH_MORE_UNCACHED   4
#define LEAST_UNCACHED_BYTES ((double)MIB)
#define LEAST_UNCACHED_SHARE 0.125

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

/* Of the two sides' I/O in a turn. Also yields by how many bytes that differs. */
static struct ratio work_ratio(const struct comparison *comparison, double *difference)
{
    const size_t count = comparison->side->run_count;
    double own[MAX_RUNS], base[MAX_RUNS];

    *difference = 0;
    for (size_t i = 0; i < count; i++) {
        const struct command_work a = comparison->side->runs[i]->work;
        const struct command_work b = comparison->baseline->runs[i]->work;
        /* A mount and a disk do not count alike, and a directory in memory counts nothing. */
        const bool counts_served = a.is_all_served == b.is_all_served &&
                                   (a.is_all_served || (a.served_bytes > 0 && b.served_bytes > 0));
        const bool called_alike = fabs(a.called_bytes - b.called_bytes) < NEGLIGIBLE_BYTES;

        own[i] = (called_alike ? b : a).called_bytes + (counts_served ? a.served_bytes : 0);
        base[i] = b.called_bytes + (counts_served ? b.served_bytes : 0);
        *difference += (own[i] - base[i]) / (double)count;
    }
    return ratio_of(own, base, count);
}

/* Whether a bare directory showed no sign of work, although not every kind would show there. */
static bool seems_idle(const struct cell *cell)
{
    for (size_t i = 0; i < cell->run_count; i++) {
        const struct command_work work = cell->runs[i]->work;

        if (!work.is_untouched || work.called_bytes + work.served_bytes >= NEGLIGIBLE_BYTES)
            return false;
    }
    return true;
}

static bool lies_outside(struct ratio ratio, double margin)
{
    return ratio.value > 0 && (ratio.ci95.high < 1 - margin || ratio.ci95.low > 1 + margin);
}

static enum doubt doubt_about_one_command(const struct comparison *comparison, bool is_level)
{
    const struct ratio work = comparison->work;

    if (cell_was_idle(comparison->side) ||
        (is_level && seems_idle(comparison->side) && seems_idle(comparison->baseline)))
        return DOUBT_NO_WORK;
    if (lies_outside(work, SAME_WORK))
        return DOUBT_OTHER_WORK;
    return work.value > 0 && (work.ci95.low < 1 - SAME_WORK || work.ci95.high > 1 + SAME_WORK)
               ? DOUBT_VARYING_WORK
               : DOUBT_NONE;
}

void compare_work(struct comparison *comparison, bool are_two_commands)
{
    const struct interval ci95 = comparison->paired.ci95;
    const bool is_level =
        ci95.low < SAME_WORK && ci95.high > -SAME_WORK && !comparison->paired.has_carry_over;
    double difference;

    comparison->work = work_ratio(comparison, &difference);
    if (!are_two_commands)
        comparison->doubt = doubt_about_one_command(comparison, is_level);
    /* Two programs may do one job with different I/O, but then hardly in just the same time. */
    else if (ci95.low > -HIDDEN_BELOW && ci95.high < HIDDEN_BELOW && is_level &&
             lies_outside(comparison->work, HIDDEN_BELOW) && fabs(difference) >= MIB)
        comparison->doubt = DOUBT_OTHER_WORK;
}

/* The bytes of one turn, and its work. Each is the median over the runs. */
struct uncached {
    double read, written; /* past the page cache */
    double called;        /* in all */
    double work;          /* in the cell's unit times seconds */
};

static struct uncached uncached_of(const struct cell *cell)
{
    const size_t count = cell->run_count;
    double read[MAX_RUNS], written[MAX_RUNS], called[MAX_RUNS], work[MAX_RUNS];

    for (size_t i = 0; i < count; i++) {
        const struct run *run = cell->runs[i];
        const double turns = fmax((double)run->rounds, 1);

        read[i] = run->disk_read_bytes / turns;
        written[i] = run->direct_write_bytes / turns;
        called[i] = run->work.called_bytes;
        work[i] = run->figure * run->seconds / turns;
    }
    return (struct uncached){quantile(read, count, 0.5), quantile(written, count, 0.5),
                             quantile(called, count, 0.5), quantile(work, count, 0.5)};
}

void compare_caches(struct comparison *comparison)
{
    const struct uncached base = uncached_of(comparison->baseline),
                          own = uncached_of(comparison->side);
    /* In that state it is a mount's daemon that writes past the cache, which is not counted. */
    const bool is_direct = strcmp(comparison->side->parameters.cache, "direct") == 0;
    const double least = fmax(LEAST_UNCACHED_BYTES, LEAST_UNCACHED_SHARE * base.called);
    const double times = MUCH_MORE_UNCACHED * base.work / own.work;

    if (base.read > fmax(least, times * own.read) ||
        (!is_direct && base.written > fmax(least, times * own.written)))
        comparison->doubt = DOUBT_OTHER_CACHE;
}
