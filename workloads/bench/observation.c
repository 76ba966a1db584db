/* The figure and the record that follow from what was seen during a run. */
#include "workloads/bench/run.h"
#include "workloads/stats/phases.h"

#include <math.h>

/* Other activity beyond these disturbs a run. The kernel counts CPU time in ticks of 10 ms. */
#define OTHERS_CORES       0.25
#define OTHERS_MIN_S       0.05
#define OTHERS_BYTES_PER_S 16e6
#define OWN_DISK_FACTOR    4 /* journals, read-ahead and stacked devices multiply our own I/O */

/* A closing flush that takes more of the run than this has to be in the figure. */
#define MAX_TAIL_SHARE 0.05

static struct texts disturbances(const struct observation *seen, const struct cell *cell,
                                 const struct job *job, struct pool *pool)
{
    const struct machine_use *others = &seen->others;
    const double seconds = seen->outcome.seconds;
    const double own_bytes = fmax(fmax((double)seen->outcome.meter.bytes, seen->backing_bytes),
                                  seen->outcome.reported_mb_s * 1e6 * seconds);
    struct texts found = {0, pool_alloc(pool, 2 * sizeof(*found.items))};

    if (!found.items)
        return found;
    if (others->others_cpu_s > fmax(OTHERS_CORES * seconds, OTHERS_MIN_S))
        found.items[found.count++] =
            pool_text(pool, "other processes or the hypervisor took %.0f%% of a core",
                      100 * others->others_cpu_s / seconds);
    /* What a command moves without a mount is not known, so nothing can be said. */
    if (!cell->target.is_modelled && (own_bytes > 0 || !job->workload->is_external) &&
        others->disk_bytes > OWN_DISK_FACTOR * own_bytes + OTHERS_BYTES_PER_S * fmax(seconds, 1))
        found.items[found.count++] = pool_text(pool, "the disks moved %.0f MB, and the run %.0f",
                                               others->disk_bytes / 1e6, own_bytes / 1e6);
    return found;
}

static const struct heat *heat_of(const struct meter *meter, size_t bins, struct pool *pool)
{
    struct heat *heat = pool_alloc(pool, sizeof(*heat));

    if (!heat)
        return NULL;
    heat->bins = bins;
    heat->first_bucket = histogram_bucket(meter->latency.min_ns);
    heat->buckets = histogram_bucket(meter->latency.max_ns) + 1 - heat->first_bucket;
    for (size_t i = 0; i < bins; i++)
        for (unsigned bucket = 0; bucket < heat->buckets; bucket++)
            heat->counts[i][bucket] = meter->bins[i].latencies[heat->first_bucket + bucket];
    return heat;
}

static double amount_of(const struct workload *workload, double operations, double bytes)
{
    return strcmp(workload->unit, "MB/s") == 0 ? bytes / 1e6 : operations;
}

/* Finds the run's phases, and takes its figure from the steady one if that stands for the run. */
static void take_figure(struct run *run, const struct job *job, const struct meter *meter)
{
    const struct phases phases = phases_of(run->timeline, run->bins);
    const double tail_s = run->seconds - (double)(meter->ended_ns - meter->started_ns) / 1e9;
    const bool is_steady = phases.has_settled && !job->is_cold && !job->workload->has_fixed_work &&
                           tail_s < MAX_TAIL_SHARE * run->seconds;
    double amount = amount_of(job->workload, (double)meter->latency.count, (double)meter->bytes);

    run->phase = is_steady ? "steady" : "whole";
    run->never_settled = !phases.has_settled && !job->workload->has_fixed_work;
    run->transient_from_s = (double)phases.transient_from * run->bin_s;
    run->steady_from_s = (double)phases.steady_from * run->bin_s;
    for (size_t i = 0; is_steady && i < phases.steady_from; i++)
        amount -= run->timeline[i] * run->bin_s;
    run->figure = amount / (run->seconds - (is_steady ? run->steady_from_s : 0));
}

struct run run_observed(const struct observation *seen, const struct cell *cell,
                        const struct job *job, struct pool *pool)
{
    const struct meter *meter = &seen->outcome.meter;
    const size_t bins = meter->latency.count > 1 ? meter_whole_bins(meter) : 0;
    struct run run = {
        .seconds = seen->outcome.seconds,
        .bin_s = (double)meter->bin_ns / 1e9,
        .bins = bins,
        .latency = meter->latency,
        .heat = cell->run_count == 0 ? heat_of(meter, bins, pool) : NULL,
        .disturbances = disturbances(seen, cell, job, pool),
        .mount = seen->mount,
    };

    for (size_t i = 0; i < bins; i++)
        run.timeline[i] =
            amount_of(job->workload, meter->bins[i].operations, meter->bins[i].bytes) / run.bin_s;
    take_figure(&run, job, meter);
    if (seen->outcome.reported_mb_s > 0)
        run.figure = seen->outcome.reported_mb_s;
    return run;
}
