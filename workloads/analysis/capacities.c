#include "workloads/analysis/capacities.h"

#include "workloads/load/pattern.h"

#include <math.h>
#include <stdlib.h>

#define RESAMPLINGS 200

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

struct sample capacity_of(const struct row *row)
{
    const struct cell *cell = row->cell;
    const double count = (double)cell->run_count;
    struct probe *room =
        cell->run_count ? calloc(cell->run_count * MAX_PROBES, sizeof(*room)) : NULL;
    double resampled[RESAMPLINGS], rate, spread;
    uint64_t random = 1;

    if (!room)
        return (struct sample){cell->run_count, NAN, 0};
    rate = pooled_capacity(cell, NULL, room);
    for (size_t i = 0; i < RESAMPLINGS; i++)
        resampled[i] = pooled_capacity(cell, &random, room);
    free(room);
    spread = sample_of(resampled, RESAMPLINGS).standard_error *
             sqrt(RESAMPLINGS * count / fmax(count - 1, 1));
    return (struct sample){cell->run_count, throughput_at(row->group, rate),
                           throughput_at(row->group, hypot(spread, RATE_ROUNDING * rate))};
}

/* Each side is probed at rates of its own, so their turns are no pairs. */
struct paired_cost capacity_lost(const struct row *row, const struct row *baseline,
                                 double significance)
{
    const struct sample own = row->sample, base = baseline->sample;
    const double t = critical_t((double)own.count - 1, significance), kept = own.mean / base.mean;
    double factor;

    if (!(base.mean > 0))
        return (struct paired_cost){.cost = NAN, .ci95 = {NAN, NAN}, .p = 1};
    if (!(own.mean > 0))
        return (struct paired_cost){.cost = 1,
                                    .ci95 = {1 - t * own.standard_error / base.mean, 1},
                                    .p = welch_p(own, base)};
    factor = exp(t * hypot(own.standard_error / own.mean, base.standard_error / base.mean));
    return (struct paired_cost){
        .cost = 1 - kept, .ci95 = {1 - kept * factor, 1 - kept / factor}, .p = welch_p(own, base)};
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
