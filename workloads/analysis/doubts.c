#include "workloads/analysis/doubts.h"

#include "workloads/analysis/ratios.h"

#include <math.h>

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
    const size_t count = comparison->row->cell->run_count;
    double own[MAX_RUNS], base[MAX_RUNS];

    *difference = 0;
    for (size_t i = 0; i < count; i++) {
        const struct command_work a = comparison->row->cell->runs[i]->work;
        const struct command_work b = comparison->baseline->cell->runs[i]->work;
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

static enum doubt doubt_about_one_command(const struct comparison *comparison, bool is_as_fast)
{
    const struct ratio work = comparison->work;

    if (cell_was_idle(comparison->row->cell) ||
        (is_as_fast && seems_idle(comparison->row->cell) && seems_idle(comparison->baseline->cell)))
        return DOUBT_NO_WORK;
    if (lies_outside(work, SAME_WORK))
        return DOUBT_OTHER_WORK;
    return work.value > 0 && (work.ci95.low < 1 - SAME_WORK || work.ci95.high > 1 + SAME_WORK)
               ? DOUBT_VARYING_WORK
               : DOUBT_NONE;
}

static void compare_work(struct comparison *comparison)
{
    const struct interval ci95 = comparison->paired.ci95;
    const bool is_as_fast =
        ci95.low < SAME_WORK && ci95.high > -SAME_WORK && !comparison->paired.has_carry_over;
    double difference;

    comparison->work = work_ratio(comparison, &difference);
    if (!*comparison->row->side->command)
        comparison->doubt = doubt_about_one_command(comparison, is_as_fast);
    /* Two programs may do one job with different I/O, but then hardly in just the same time. */
    else if (ci95.low > -HIDDEN_BELOW && ci95.high < HIDDEN_BELOW && is_as_fast &&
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

static void compare_caches(struct comparison *comparison)
{
    const struct uncached base = uncached_of(comparison->baseline->cell),
                          own = uncached_of(comparison->row->cell);
    /* In that state it is a mount's daemon that writes past the cache, which is not counted. */
    const bool is_direct = comparison->row->group->parameters.cache == CACHING_DIRECT;
    const double least = fmax(LEAST_UNCACHED_BYTES, LEAST_UNCACHED_SHARE * base.called);
    const double times = MUCH_MORE_UNCACHED * base.work / own.work;

    if (base.read > fmax(least, times * own.read) ||
        (!is_direct && base.written > fmax(least, times * own.written)))
        comparison->doubt = DOUBT_OTHER_CACHE;
}

void find_doubt(struct comparison *comparison, const struct plan *plan)
{
    const struct row *row = comparison->row;
    const bool is_judged_by_own_p99 =
        plan->has_p99_figure && (row->table->is_paced || row->group->parameters.objective_ns);

    if (row->group->parameters.objective_ns && isnan(comparison->paired.cost))
        comparison->doubt = DOUBT_NO_CAPACITY;
    else if (comparison->pairs && !plan->has_score && !is_judged_by_own_p99)
        compare_work(comparison);
    if (!comparison->doubt && row->side->role == SIDE_SCHEME && row->group->workload->is_external)
        compare_caches(comparison);
}

void spread_doubts(struct table *table)
{
    enum doubt worst = DOUBT_NONE;

    for (const struct row *row = table->rows; row < table->rows + table->count; row++)
        for (const struct comparison *at = row->comparisons;
             at < row->comparisons + row->comparison_count; at++)
            if (at->doubt > worst &&
                (at->baseline->cell->runs[0]->work.is_all_served || cell_was_idle(row->cell)))
                worst = at->doubt;
    for (struct row *row = table->rows; row < table->rows + table->count; row++) {
        for (struct comparison *at = row->comparisons;
             at < row->comparisons + row->comparison_count; at++) {
            at->doubt = at->doubt ? at->doubt : worst;
            if (at->doubt)
                at->paired = (struct paired_cost){.cost = NAN, .ci95 = {NAN, NAN}, .p = 1};
        }
    }
}
