#include "workloads/experiment/observation.h"

#include "workloads/scheme/folder.h"
#include "workloads/stats/phases.h"

#include <math.h>
#include <string.h>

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

/* A model's time is no scheme's. In a search, the mount also saw turns that do not count. */
static void leave_out_model(struct run *run, const struct instance *side)
{
    struct usage *usage = &run->effort.usage;
    const double share = side->probing.count ? run->effort.work / side->probing.work : 1;
    const double awake_s = fmin(share * run->mount.device_cpu_s, usage->load_cpu_s);

    *usage = usage_plus(*usage, (struct usage){awake_s, awake_s, .model_cpu_s = -awake_s}, -1);
}

/* The store under a model is not the disk that is meant. */
static struct disk_use modelled_use(const struct mount_view *model)
{
    return (struct disk_use){true, .read_bytes = model->backing_bytes,
                             .busy_s = model->device_busy_s};
}

static int note_model_below(struct run *run, const struct site *carrier, struct pool *pool,
                            struct error *error)
{
    struct mount_view model = {0};
    const int err = carrier->scheme->observe(carrier, &model, pool, error);

    run->effort.disk = modelled_use(&model);
    run->mount.warnings = (struct texts){0};
    return err;
}

static void note_probes(struct run *run, const struct instance *side, struct pool *pool)
{
    const struct probing *probing = &side->probing;
    struct probe *probes = pool_alloc(pool, probing->count * sizeof(*probes));
    struct probe sorted[MAX_PROBES];
    double capacity;

    if (!probes)
        return;
    memcpy(sorted, probing->probes, sizeof(sorted));
    capacity = capacity_from(sorted, probing->count);
    run->figure =
        job_amount(&side->job, capacity, capacity * (double)side->job.parameters.block_size);
    run->probes = memcpy(probes, probing->probes, probing->count * sizeof(*probes));
    run->probe_count = probing->count;
    run->latency = probing->latency;
    run->phase = "whole";
}

static void note_tally(struct run *run, const struct instance *side)
{
    const struct tally *tally = &side->tally;
    const struct usage usage = tally->effort.usage;
    const double turns = (double)run->rounds;
    const bool is_mounted = side->site.scheme->observe;

    run->effort = tally->effort;
    if (*side->site.device) {
        run->effort.disk = modelled_use(&run->mount);
        leave_out_model(run, side);
    }
    run->rounding = tally->rounding / turns;
    run->measures[MEASURE_CPU] = run->effort.usage.cpu_s / tally->effort.work;
    run->measures[MEASURE_BULK] = tally->bulk_mb_s / turns;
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

struct run *run_observed(const struct instance *side, bool is_first, struct pool *pool,
                         struct error *error)
{
    const struct site *site = &side->site;
    struct run *run = pool_alloc(pool, sizeof(*run));
    int err = pool_check(pool, error);

    if (!run)
        return NULL;
    *run = (struct run){
        .figure = side->tally.turns.all.amount / side->tally.turns.all.seconds,
        .seconds = side->tally.seconds,
        .rounds = side->tally.count,
        .turn_s = side->turn_s,
        .turns = side->tally.turns,
        .mount = {.predicted_cost = NAN},
        .directory = site->place,
    };
    if (!(run->figure > 0 && isfinite(run->figure)))
        err = fail(error, -EINVAL, "the run did nothing that could be counted");
    if (side->probing.count)
        note_probes(run, side, pool);
    else
        note_meter(run, side, is_first, pool);
    if (!err && site->scheme->observe)
        err = site->scheme->observe(site, &run->mount, pool, error);
    note_tally(run, side);
    if (!err && *side->device_below)
        err = note_model_below(run, &side->below.carrier, pool, error);
    return fail_in(error, err, "%s", side->name) ? NULL : run;
}
