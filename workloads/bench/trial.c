#include "workloads/bench/trial.h"

#include "workloads/bench/observation.h"
#include "workloads/bench/plan.h"
#include "workloads/bench/stage.h"
#include "workloads/load/job.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <sys/statvfs.h>
#include <unistd.h>

struct trial {
    const json_t *cell;
    const struct complaint *complaint;
    struct job job;
    struct stage stage;
    bool is_native;
    struct observation seen;
};

static struct job job_of(const json_t *cell, const json_t *plan, uint64_t seed)
{
    const json_t *parameters = json_object_get(cell, "parameters");
    const struct workload *workload = workload_named(text_at(cell, "workload"));

    return (struct job){
        .workload = workload,
        .argument = text_at(cell, "argument"),
        .variant = text_at(cell, "variant"),
        .block = (uint64_t)fmax(number_at(parameters, "block_size"), 4096),
        .size = (uint64_t)number_at(parameters, "size"),
        .threads = (unsigned)fmax(number_at(parameters, "threads"), 1),
        .queue_depth = (unsigned)fmax(number_at(parameters, "queue_depth"), 1),
        .sync = text_is(parameters, "sync", "none")   ? SYNC_NONE
                : text_is(parameters, "sync", "each") ? SYNC_EACH
                                                      : SYNC_END,
        .is_direct = text_is(parameters, "cache", "direct"),
        .is_cold = text_is(parameters, "cache", "cold"),
        .duration_ns = (uint64_t)(plan_number(plan, "duration") * 1e9),
        .seed = seed,
    };
}

/* A model needs a source that is faster than itself, so memory if that will do. */
static const char *place_for(const struct trial *trial, const json_t *plan)
{
    const char *const memory = "/dev/shm", *temporary = getenv("TMPDIR");
    struct statvfs filesystem;
    bool will_do;
    int fd;

    if (!is_true_at(trial->cell, "modelled") || *plan_text(plan, "scratch"))
        return is_true_at(trial->cell, "modelled") ? plan_text(plan, "scratch")
                                                   : text_at(trial->cell, "directory");
    fd = open(memory, O_TMPFILE | O_RDWR | O_DIRECT | O_CLOEXEC, 0600);
    will_do =
        fd >= 0 && fstatvfs(fd, &filesystem) == 0 &&
        filesystem.f_bavail * filesystem.f_frsize > 2 * trial->job.size + (UINT64_C(256) << 20);
    if (fd >= 0)
        close(fd);
    if (will_do)
        return memory;
    return temporary ? temporary : "/var/tmp";
}

static int explain(const struct trial *trial, int err, const char *doing)
{
    const char *cause = err == JOB_WRONG_DATA ? "a read returned other data than was written"
                        : err == -ECHILD      ? "its program failed"
                        : err == -EINVAL && trial->job.is_direct
                            ? "no O_DIRECT here; try the cache state 'cold'"
                            : strerror(-err);

    if (err)
        complain(trial->complaint, "while %s: %s", doing, cause);
    return err;
}

static int mount_for(struct trial *trial, const char *options)
{
    const char *cipher = text_at(trial->cell, "cipher");
    char all[128];

    snprintf(all, sizeof(all), "%s%s%s", options, *cipher ? ",encrypt,cipher=" : "", cipher);
    return trial->is_native ? 0 : stage_mount(&trial->stage, all, trial->complaint);
}

static const char *top_of(const struct trial *trial)
{
    return trial->is_native ? "source" : "mnt";
}

/* The first encrypted file makes the key, which no run should pay for. */
static void make_key(const struct trial *trial)
{
    const struct stage_path first = stage_path(&trial->stage, "mnt/first");
    const int fd = open(first.text, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

    if (fd >= 0) {
        close(fd);
        unlink(first.text);
    }
}

static int lay_out(struct trial *trial)
{
    const struct stage_path top = stage_path(&trial->stage, top_of(trial));
    int err = mount_for(trial, "profile=off,cache=none");

    if (err)
        return err;
    if (!trial->is_native)
        make_key(trial);
    err = job_prepare(&trial->job, top.text);
    if (!err)
        err = stage_unmount(&trial->stage);
    return explain(trial, err ? err : stage_evict(&trial->stage), "laying out the files");
}

static int measure(struct trial *trial)
{
    struct stage *stage = &trial->stage;
    const struct stage_path stats = stage_path(stage, "mnt/.measfs/stats.json");
    const bool is_modelled = is_true_at(trial->cell, "modelled");
    struct machine_use before;
    int err = mount_for(trial, trial->job.is_direct ? "cache=none,backing_direct" : "cache=auto");

    if (err)
        return err;
    if (text_is(json_object_get(trial->cell, "parameters"), "cache", "warm"))
        err = stage_warm(stage, top_of(trial));
    if (!err && !trial->is_native)
        err =
            stage_control(stage, is_modelled ? "device" : "reset", text_at(trial->cell, "device"));
    if (err)
        return explain(trial, err, "setting the cache and the device");

    before = machine_use(stage->mount.daemon);
    err = job_run(&trial->job, stage_path(stage, top_of(trial)).text, &trial->seen.outcome);
    trial->seen.others = machine_use(stage->mount.daemon);
    trial->seen.others.others_cpu_s -= before.others_cpu_s;
    trial->seen.others.disk_bytes -= before.disk_bytes;
    if (err || trial->is_native)
        return explain(trial, err, "running");
    trial->seen.stats = load_or_complain(
        &(struct complaint){stats.text, trial->complaint->text, trial->complaint->size},
        JSON_FILE_MAX_BYTES);
    return trial->seen.stats ? 0 : -EIO;
}

int trial_run(json_t *cell, const json_t *plan, uint64_t seed, const struct complaint *complaint)
{
    struct trial trial = {.cell = cell,
                          .complaint = complaint,
                          .job = job_of(cell, plan, seed),
                          .is_native = text_is(cell, "variant", "native")};
    const char *place = place_for(&trial, plan);
    int err = stage_make(&trial.stage, place, complaint);
    double value = 0;
    json_t *record;

    trial.seen = (struct observation){.cell = cell, .job = &trial.job};
    if (!err)
        err = lay_out(&trial);
    if (!err)
        err = measure(&trial);
    stage_remove(&trial.stage);
    record =
        err ? NULL
            : json_with(observation_record(&trial.seen, &value), "directory", json_string(place));
    json_decref(trial.seen.stats);
    if (!err && record && value > 0 &&
        json_array_append_new(json_object_get(cell, "runs"), json_real(value)) == 0)
        return json_array_append_new(json_object_get(cell, "trials"), record) ? -ENOMEM : 0;
    json_decref(record);
    return err ? err : complain(complaint, "the run did nothing that could be counted");
}
