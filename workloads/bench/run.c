#include "workloads/bench/run.h"

#include "base/clock.h"

#include <math.h>
#include <sys/statvfs.h>

/* Two are enough, since the runs repeat each other. A slow device needs long slices more. */
#define MIN_ROUNDS 2

struct job job_of(const struct cell *cell, double duration_s, uint64_t seed)
{
    return (struct job){
        .workload = workload_named(cell->workload),
        .argument = cell->argument,
        .variant = cell->variant,
        .parameters = cell->parameters,
        .is_direct = strcmp(cell->parameters.cache, "direct") == 0,
        .is_cold = strcmp(cell->parameters.cache, "cold") == 0,
        .duration_ns = (uint64_t)(duration_s * 1e9),
        .seed = seed,
        .context = cell->context,
    };
}

/* A model needs a source that is faster than itself, so memory if that will do. */
static const char *place_for(const struct cell *group, const struct plan *plan)
{
    const char *const memory = "/dev/shm", *temporary = getenv("TMPDIR");
    uint64_t needed = 256 * MIB;
    struct statvfs filesystem;

    if (!group->target.is_modelled)
        return group->target.directory;
    if (*plan->scratch)
        return plan->scratch;
    for (const struct cell *cell = group; cell; cell = cell->next_in_group)
        needed += 2 * cell->parameters.size;
    if (access(memory, W_OK) == 0 && takes_direct_io(memory) && statvfs(memory, &filesystem) == 0 &&
        filesystem.f_bavail * filesystem.f_frsize > needed)
        return memory;
    return temporary ? temporary : "/var/tmp";
}

static struct match match_for(const struct experiment *experiment, const struct cell *group,
                              uint64_t seed, struct side *sides)
{
    const struct plan *plan = &experiment->plan;
    const char *place = place_for(group, plan);
    struct match match = {.sides = sides, .min_rounds = MIN_ROUNDS};

    for (const struct cell *cell = group; cell; cell = cell->next_in_group) {
        sides[match.count++] = (struct side){
            .name = *cell->cipher
                        ? pool_text(experiment->pool, "%s %s", cell->variant, cell->cipher)
                        : cell->variant,
            .job = job_of(cell, plan->duration_s, seed),
            .place = place,
            .is_mounted = !cell_is(cell, "native"),
            .cipher = cell->cipher,
            .device = cell->target.device,
            .more_options = pool_text(experiment->pool, "crypto=%s", plan->crypto),
        };
        match.seconds += plan->duration_s;
    }
    return match;
}

static struct machine_use others_use(const struct match *match)
{
    pid_t daemons[MAX_SIDES];

    for (size_t i = 0; i < match->count; i++)
        daemons[i] = match->sides[i].stage.mount.daemon;
    return machine_use(daemons, match->count);
}

/* 0 if it is not known, as for a command without a mount. */
static double bytes_moved(const struct observation *seen)
{
    const struct job *job = &seen->side->job;
    const struct track *track = &seen->side->track;
    const double amount = batches_sum(track->batches, track->count).all.amount;

    return fmax(fmax((double)seen->meter.bytes, seen->mount.backing_bytes),
                strcmp(job->workload->unit, "MB/s") == 0 ? amount * 1e6 : 0);
}

static int play(struct match *match, const struct cell *group, struct observation *seen,
                struct pool *pool, struct error *error)
{
    const struct machine_use before = others_use(match);
    const uint64_t started_ns = monotonic_ns();
    int err = match_play(match, error);
    const double seconds = (double)(monotonic_ns() - started_ns) / NS_PER_S;
    struct machine_use others = others_use(match);
    double own_bytes = 0;

    others.others_cpu_s -= before.others_cpu_s;
    others.disk_bytes -= before.disk_bytes;
    for (size_t i = 0; !err && i < match->count; i++) {
        seen[i] = (struct observation){.side = &match->sides[i], .slice_s = match->slice_s};
        load_meter(match->sides[i].load, &seen[i].meter);
        err = mount_view_take(&seen[i].mount, &match->sides[i], pool, error);
        own_bytes += bytes_moved(&seen[i]);
    }
    if (group->target.is_modelled || (own_bytes <= 0 && match->sides->job.workload->is_external))
        others.disk_bytes = 0;
    seen[0].disturbances = disturbances_of(others, seconds, own_bytes, pool);
    for (size_t i = 1; i < match->count; i++)
        seen[i].disturbances = seen[0].disturbances;
    return err;
}

/* All cells get their run or none does, so that their runs stay pairs. */
static int add_runs(struct cell *group, const struct observation *seen, struct pool *pool,
                    struct error *error)
{
    struct run *runs[MAX_SIDES];
    size_t count = 0;

    for (const struct cell *cell = group; cell; cell = cell->next_in_group, seen++) {
        struct run *run = runs[count++] = pool_alloc(pool, sizeof(*run));

        if (!run)
            return fail(error, -ENOMEM, "out of memory");
        *run = run_observed(seen, cell, pool);
        if (!(run->figure > 0 && isfinite(run->figure)))
            return fail(error, -EINVAL, "%s: the run did nothing that could be counted",
                        cell->variant);
    }
    count = 0;
    for (struct cell *cell = group; cell; cell = cell->next_in_group)
        cell->runs[cell->run_count++] = runs[count++];
    return pool_check(pool, error);
}

int run_group(struct experiment *experiment, struct cell *group, uint64_t seed, struct error *error)
{
    struct observation seen[MAX_SIDES] = {0};
    struct side sides[MAX_SIDES];
    struct match match = match_for(experiment, group, seed, sides);
    int err = match_set_up(&match, error);

    if (!err)
        err = play(&match, group, seen, experiment->pool, error);
    match_tear_down(&match);
    return err ? err : add_runs(group, seen, experiment->pool, error);
}
