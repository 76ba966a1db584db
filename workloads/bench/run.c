#include "workloads/bench/run.h"

#include "workloads/bench/stage.h"

#include <math.h>
#include <sys/statvfs.h>

static struct job job_of(const struct cell *cell, const struct plan *plan, uint64_t seed)
{
    return (struct job){
        .workload = workload_named(cell->workload),
        .argument = cell->argument,
        .variant = cell->variant,
        .parameters = cell->parameters,
        .is_direct = strcmp(cell->parameters.cache, "direct") == 0,
        .is_cold = strcmp(cell->parameters.cache, "cold") == 0,
        .duration_ns = (uint64_t)(plan->duration_s * 1e9),
        .seed = seed,
    };
}

/* A model needs a source that is faster than itself, so memory if that will do. */
static const char *place_for(const struct cell *cell, const struct plan *plan)
{
    const char *const memory = "/dev/shm", *temporary = getenv("TMPDIR");
    struct statvfs filesystem;
    int fd;

    if (!cell->target.is_modelled)
        return cell->target.directory;
    if (*plan->scratch)
        return plan->scratch;
    fd = open(memory, O_TMPFILE | O_RDWR | O_DIRECT | O_CLOEXEC, 0600);
    if (fd >= 0 && close_after(fd, fstatvfs(fd, &filesystem)) == 0 &&
        filesystem.f_bavail * filesystem.f_frsize > 2 * cell->parameters.size + 256 * MIB)
        return memory;
    return temporary ? temporary : "/var/tmp";
}

static int explain(const struct job *job, int err, const char *doing, struct error *error)
{
    const char *cause = err == JOB_WRONG_DATA ? "a read returned other data than was written"
                        : err == -ECHILD      ? "its program failed"
                        : err == -EINVAL && job->is_direct
                            ? "no O_DIRECT here; try the cache state 'cold'"
                            : strerror(-err);

    return err ? fail(error, err, "while %s: %s", doing, cause) : 0;
}

static int mount_for(struct stage *stage, const struct cell *cell, const char *options,
                     struct error *error)
{
    char all[128];

    snprintf(all, sizeof(all), "%s%s%s", options, *cell->cipher ? ",encrypt,cipher=" : "",
             cell->cipher);
    return cell_is(cell, "native") ? 0 : stage_mount(stage, all, error);
}

static int lay_out(struct stage *stage, const struct cell *cell, const struct job *job,
                   struct error *error)
{
    int err = mount_for(stage, cell, "profile=off,cache=none", error);

    if (err)
        return err;
    /* The first encrypted file makes the key, which no run should pay for. */
    if (!cell_is(cell, "native") && stage_write(stage, "mnt/first", O_CREAT, "", 0) == 0)
        unlink(stage_path(stage, "mnt/first").text);
    err = job_prepare(job, stage_top(stage).text);
    if (!err)
        err = child_mount_stop(&stage->mount, NULL);
    return explain(job, err ? err : stage_evict(stage), "laying out the files", error);
}

static int measure(struct stage *stage, const struct cell *cell, const struct job *job,
                   struct observation *seen, struct error *error)
{
    const char *options = job->is_direct ? "cache=none,backing_direct" : "cache=auto";
    struct machine_use before;
    int err = mount_for(stage, cell, options, error);

    if (err)
        return err;
    if (strcmp(cell->parameters.cache, "warm") == 0)
        err = stage_warm(stage);
    if (!err && !cell_is(cell, "native"))
        err = stage_control(stage, cell->target.is_modelled ? "device" : "reset",
                            cell->target.device);
    if (err)
        return explain(job, err, "setting the cache and the device", error);

    before = machine_use(stage->mount.daemon);
    err = job_run(job, stage_top(stage).text, &seen->outcome);
    seen->others = machine_use(stage->mount.daemon);
    seen->others.others_cpu_s -= before.others_cpu_s;
    seen->others.disk_bytes -= before.disk_bytes;
    return explain(job, err, "running", error);
}

int run_cell(struct experiment *experiment, struct cell *cell, uint64_t seed, struct error *error)
{
    const struct job job = job_of(cell, &experiment->plan, seed);
    const char *place = place_for(cell, &experiment->plan);
    struct pool *pool = experiment->pool;
    struct run *run = pool_alloc(pool, sizeof(*run));
    struct observation seen = {.mount = {.predicted_cost = NAN, .transport = ""}};
    struct stage stage = {0};
    int err = run ? stage_make(&stage, place, error) : pool_check(pool, error);

    if (!err)
        err = lay_out(&stage, cell, &job, error);
    if (!err)
        err = measure(&stage, cell, &job, &seen, error);
    if (!err && !cell_is(cell, "native"))
        err = observe_mount(&seen, stage_path(&stage, "mnt/.measfs/stats.json").text, pool, error);
    stage_remove(&stage);
    if (err || !run)
        return err;
    *run = run_observed(&seen, cell, &job, pool);
    run->directory = place;
    if (!(run->figure > 0 && isfinite(run->figure)))
        return fail(error, -EINVAL, "the run did nothing that could be counted");
    cell->runs[cell->run_count++] = run;
    return pool_check(pool, error);
}
