#include "workloads/experiment/observation.h"

#include "workloads/scheme/folder.h"
#include "workloads/stats/phases.h"

#include <math.h>

/* Other activity beyond these disturbs a run. The kernel counts CPU time in ticks of 10 ms. */
#define OTHERS_CORES       0.25
#define OTHERS_MIN_S       0.05
#define OTHERS_BYTES_PER_S 16e6
#define OWN_DISK_FACTOR    8 /* formats, journals and stacked devices multiply our own I/O */

/* The work of a command that makes tiny calls goes by their number. */
#define LEAST_CALL_BYTES 512

/* A command whose disk moved this many times what it called for works by AIO, io_uring or mmap. */
#define UNCALLED_FACTOR 16

struct texts disturbances_of(struct machine_use others, double seconds, double own_bytes,
                             struct pool *pool)
{
    struct texts found = {0, pool_alloc(pool, 2 * sizeof(*found.items))};

    if (!found.items)
        return found;
    if (others.cpu_s > fmax(OTHERS_CORES * seconds, OTHERS_MIN_S))
        found.items[found.count++] =
            pool_text(pool, "other processes or the hypervisor took %.0f%% of a core",
                      100 * others.cpu_s / seconds);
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

/* The figure has all turns in it, whatever the phases: leaving some out would break the pairs. */
static void note_phases(struct run *run, const struct job *job)
{
    const struct phases phases = phases_of(run->timeline, run->bins);
    const bool is_steady =
        phases.has_settled && phases.steady_from == 0 && !job->workload->has_fixed_work;

    run->phase = is_steady ? "steady" : "whole";
    run->never_settled = !phases.has_settled && !job->workload->has_fixed_work;
    run->transient_from_s = (double)phases.transient_from * run->bin_s;
    run->steady_from_s = (double)phases.steady_from * run->bin_s;
}

static void note_meter(struct run *run, const struct instance *side, bool keeps_heat,
                       struct pool *pool)
{
    struct meter meter;

    load_meter(side->load, &meter);
    run->latency = meter.latency;
    run->bin_s = (double)meter.bin_ns / 1e9;
    run->bins = meter.latency.count > 1 ? meter_whole_bins(&meter) : 0;
    run->heat = keeps_heat ? heat_of(&meter, run->bins, pool) : NULL;
    for (size_t i = 0; i < run->bins; i++)
        run->timeline[i] =
            job_amount(&side->job, meter.bins[i].operations, meter.bins[i].bytes) / run->bin_s;
    note_phases(run, &side->job);
}

static void note_tally(struct run *run, const struct instance *side)
{
    const struct tally *tally = &side->tally;
    const struct usage usage = tally->effort.usage;
    const double turns = (double)run->rounds;
    const bool is_mounted = side->site.scheme->observe;

    run->effort = tally->effort;
    /* The store under a model is not the disk that is meant. */
    if (*side->site.device)
        run->effort.disk = (struct disk_use){true, .read_bytes = run->mount.backing_bytes,
                                             .busy_s = run->mount.device_busy_s};
    run->rounding = tally->rounding / turns;
    run->measures[MEASURE_CPU] = usage.cpu_s / tally->effort.work;
    /* Only root may see a measfs daemon's figures, but it has them in its statistics. */
    run->disk_read_bytes = fmax(usage.disk_read_bytes, run->mount.evidence.device_read_bytes);
    run->direct_write_bytes = usage.direct_write_bytes;
    if (side->site.scheme->is_scratch) {
        const struct folder_size size = folder_size_of(side->site.top.text);

        run->measures[MEASURE_SPACE] = size.held > 0 ? size.stored / size.held : 0;
    }
    for (size_t i = 0; i < MAX_FIGURES; i++)
        run->measures[MEASURE_FIRST_FIGURE + i] = tally->figures[i] / turns;
    if (!side->job.workload->is_command)
        return;
    run->work =
        (struct command_work){fmax(usage.called_bytes, LEAST_CALL_BYTES * usage.calls) / turns,
                              run->mount.served_bytes / turns, is_mounted, !side->has_touched_top};
    if (!is_mounted && usage.block_bytes > UNCALLED_FACTOR * usage.called_bytes)
        run->work.served_bytes = usage.block_bytes / turns;
}

struct run *run_observed(const struct instance *side, size_t rounds, bool is_first,
                         struct pool *pool, struct error *error)
{
    const struct site *site = &side->site;
    struct run *run = pool_alloc(pool, sizeof(*run));
    int err = pool_check(pool, error);

    if (!run)
        return NULL;
    *run = (struct run){
        .figure = side->tally.turns.all.amount / side->tally.turns.all.seconds,
        .seconds = side->tally.seconds,
        .rounds = rounds,
        .turn_s = side->turn_s,
        .turns = side->tally.turns,
        .mount = {.predicted_cost = NAN},
        .directory = site->place,
    };
    note_meter(run, side, is_first, pool);
    if (!err && site->scheme->observe)
        err = site->scheme->observe(site, &run->mount, pool, error);
    note_tally(run, side);
    if (!err && !(run->figure > 0 && isfinite(run->figure)))
        err = fail(error, -EINVAL, "the run did nothing that could be counted");
    return fail_in(error, err, "%s", side->name) ? NULL : run;
}
