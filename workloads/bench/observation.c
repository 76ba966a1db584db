/* The figure and the record that follow from what was seen during a run. */
#include "workloads/bench/run.h"
#include "workloads/stats/phases.h"

#include <math.h>

/* Other activity beyond these disturbs a run. The kernel counts CPU time in ticks of 10 ms. */
#define OTHERS_CORES       0.25
#define OTHERS_MIN_S       0.05
#define OTHERS_BYTES_PER_S 16e6
#define OWN_DISK_FACTOR    4 /* journals, read-ahead and stacked devices multiply our own I/O */

struct texts disturbances_of(struct machine_use others, double seconds, double own_bytes,
                             struct pool *pool)
{
    struct texts found = {0, pool_alloc(pool, 2 * sizeof(*found.items))};

    if (!found.items)
        return found;
    if (others.others_cpu_s > fmax(OTHERS_CORES * seconds, OTHERS_MIN_S))
        found.items[found.count++] =
            pool_text(pool, "other processes or the hypervisor took %.0f%% of a core",
                      100 * others.others_cpu_s / seconds);
    if (others.disk_bytes > OWN_DISK_FACTOR * own_bytes + OTHERS_BYTES_PER_S * fmax(seconds, 1))
        found.items[found.count++] = pool_text(pool, "the disks moved %.0f MB, and the run %.0f",
                                               others.disk_bytes / 1e6, own_bytes / 1e6);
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

/* The figure has all slices in it, whatever the phases: leaving some out would break the pairs. */
static void note_phases(struct run *run, const struct job *job)
{
    const struct phases phases = phases_of(run->timeline, run->bins);
    const bool is_steady = phases.has_settled && phases.steady_from == 0 && !job->is_cold &&
                           !job->workload->has_fixed_work;

    run->phase = is_steady ? "steady" : "whole";
    run->never_settled = !phases.has_settled && !job->workload->has_fixed_work;
    run->transient_from_s = (double)phases.transient_from * run->bin_s;
    run->steady_from_s = (double)phases.steady_from * run->bin_s;
}

struct run run_observed(const struct observation *seen, const struct cell *cell, struct pool *pool)
{
    const struct meter *meter = &seen->meter;
    const struct job *job = &seen->side->job;
    const size_t bins = meter->latency.count > 1 ? meter_whole_bins(meter) : 0;
    struct track track = seen->side->track;
    const struct work work = batches_sum(track.batches, track.count).all;
    struct run run = {
        .figure = work.amount / work.seconds,
        .seconds = work.seconds,
        .slices = track.rounds,
        .bytes_per_s = track_bytes_per_s(&track),
        .slice_s = seen->slice_s,
        .bin_s = (double)meter->bin_ns / 1e9,
        .bins = bins,
        .latency = meter->latency,
        .heat = cell->run_count == 0 ? heat_of(meter, bins, pool) : NULL,
        .disturbances = seen->disturbances,
        .mount = seen->mount,
        .directory = seen->side->place,
    };

    track_shorten(&track, RUN_BATCHES);
    run.batch_count = track.count;
    memcpy(run.batches, track.batches, sizeof(run.batches));
    for (size_t i = 0; i < bins; i++)
        run.timeline[i] =
            job_amount(job, meter->bins[i].operations, meter->bins[i].bytes) / run.bin_s;
    note_phases(&run, job);
    return run;
}
