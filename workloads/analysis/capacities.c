#include "workloads/analysis/capacities.h"

#include "workloads/load/pattern.h"

#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

/* Probes lie on steps. Where the capacity is between two of them is an even guess. */
#define RATE_ROUNDING (M_LN2 / RATE_STEPS_PER_DOUBLING / sqrt(12))

/* The probes at under this share of the capacity only show the way there. */
#define NEAR_CAPACITY 0.75

double throughput_at(const struct group *group, double rate)
{
    const struct job job = {.workload = group->workload};

    return group->workload->unit
               ? job_amount(&job, rate, rate * (double)group->parameters.block_size)
               : rate;
}

/* From all runs, or from as many that are drawn with `random`. `room` holds their probes. */
static double pooled_capacity(const struct cell *cell, uint64_t *random, struct probe *room)
{
    size_t count = 0;

    for (size_t i = 0; i < cell->run_count; i++) {
        const struct run *run = cell->runs[random ? random_next(random) % cell->run_count : i];

        for (size_t probe = 0; probe < run->probe_count; probe++)
            room[count++] = run->probes[probe];
    }
    return capacity_from(room, count);
}

/* A capacity, and what it would be with other draws of the same runs. Every cell has the same
 * draws. */
struct resampled {
    double rate;
    double others[RESAMPLINGS];
};

/* The rate is NAN without runs, or without memory. */
static struct resampled resample(const struct cell *cell)
{
    struct probe *room =
        cell->run_count ? calloc(cell->run_count * MAX_PROBES, sizeof(*room)) : NULL;
    struct resampled found = {.rate = NAN};
    uint64_t random = 1;

    if (!room)
        return found;
    found.rate = pooled_capacity(cell, NULL, room);
    for (size_t i = 0; i < RESAMPLINGS; i++)
        found.others[i] = pooled_capacity(cell, &random, room);
    free(room);
    return found;
}

struct sample capacity_of(const struct row *row)
{
    const size_t runs = row->cell->run_count;
    const struct resampled own = resample(row->cell);

    return (struct sample){runs, throughput_at(row->group, own.rate),
                           throughput_at(row->group, hypot(resampled_error(own.others, runs),
                                                           RATE_ROUNDING * own.rate))};
}

/* The sides of a run shared its noise and its arrivals, so the runs are drawn in pairs. */
struct paired_cost capacity_lost(const struct row *row, const struct row *baseline,
                                 double significance)
{
    const size_t runs = MIN(row->cell->run_count, baseline->cell->run_count);
    const struct resampled own = resample(row->cell), base = resample(baseline->cell);
    const double t = critical_t((double)runs - 1, significance), kept = own.rate / base.rate;
    double shifts[RESAMPLINGS], error;

    if (!(base.rate > 0))
        return (struct paired_cost){.cost = NAN, .ci95 = {NAN, NAN}, .p = 1};
    /* Unlike the ratio itself, this is known for a draw in which the baseline has no capacity. */
    for (size_t i = 0; i < RESAMPLINGS; i++)
        shifts[i] = (own.others[i] - kept * base.others[i]) / base.rate;
    error =
        hypot(resampled_error(shifts, runs), ROUNDING_COVER / t * M_SQRT2 * RATE_ROUNDING * kept);
    return (struct paired_cost){.cost = 1 - kept,
                                .ci95 = {1 - kept - t * error, fmin(1 - kept + t * error, 1)},
                                .p = error > 0 ? student_p((1 - kept) / error, (double)runs - 1)
                                               : 0};
}

double operations_behind_p99(const struct row *row)
{
    double operations = 0;

    for (size_t i = 0; !row->group->workload->is_command && i < row->cell->run_count; i++) {
        const struct run *run = row->cell->runs[i];

        if (!run->probe_count)
            operations += (double)run->latency.count;
        for (const struct probe *at = run->probes; at < run->probes + run->probe_count; at++)
            if (throughput_at(row->group, at->rate) >= NEAR_CAPACITY * row->throughput)
                operations += at->operations;
    }
    return operations;
}
