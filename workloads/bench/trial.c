#include "workloads/bench/trial.h"

#include "prof/names.h"
#include "prof/report/report.h"
#include "workloads/bench/environment.h"
#include "workloads/bench/plan.h"
#include "workloads/bench/stage.h"
#include "workloads/load/job.h"
#include "workloads/stats/phases.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <sys/statvfs.h>
#include <unistd.h>

/* Other activity beyond these disturbs a run. The kernel counts CPU time in ticks of 10 ms. */
#define OTHERS_CORES       0.25
#define OTHERS_MIN_S       0.05
#define OTHERS_BYTES_PER_S 16e6
#define OWN_DISK_FACTOR    4 /* journals, read-ahead and stacked devices multiply our own I/O */

/* A closing flush that takes more of the run than this has to be in the figure. */
#define MAX_TAIL_SHARE 0.05

struct trial {
    const json_t *cell;
    const struct complaint *complaint;
    struct job job;
    struct stage stage;
    bool is_native;
    struct job_outcome outcome;
    struct machine_use others;
    json_t *stats; /* the mount's; NULL if native */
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

/* Also makes the key, so that no run pays for that. */
static int lay_out(struct trial *trial)
{
    const struct stage_path top = stage_path(&trial->stage, top_of(trial));
    int err = mount_for(trial, "profile=off,cache=none");
    int fd =
        err ? -1
            : open(stage_path(&trial->stage, trial->is_native ? "source/first" : "mnt/first").text,
                   O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

    if (fd >= 0) {
        close(fd);
        unlink(stage_path(&trial->stage, "source/first").text);
    }
    if (err)
        return err;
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
    err = job_run(&trial->job, stage_path(stage, top_of(trial)).text, &trial->outcome);
    trial->others = machine_use(stage->mount.daemon);
    trial->others.others_cpu_s -= before.others_cpu_s;
    trial->others.disk_bytes -= before.disk_bytes;
    if (err || trial->is_native)
        return explain(trial, err, "running");
    trial->stats = json_load_object(
        &(struct complaint){stats.text, trial->complaint->text, trial->complaint->size},
        JSON_FILE_MAX_BYTES);
    return trial->stats ? 0 : -EIO;
}

static json_t *disturbances(const struct trial *trial)
{
    const double seconds = trial->outcome.seconds;
    const json_t *evidence = json_object_get(trial->stats, "evidence");
    double own_bytes =
        fmax((double)trial->outcome.meter.bytes, trial->outcome.reported_mb_s * 1e6 * seconds);
    json_t *found = json_array();

    for (enum prof_flow flow = 0; flow < PROF_FLOWS; flow++)
        own_bytes = fmax(
            own_bytes, number_at(json_object_get(evidence, prof_flow_name(flow)), "backing_bytes"));
    if (trial->others.others_cpu_s > fmax(OTHERS_CORES * seconds, OTHERS_MIN_S))
        found = json_with_item(
            found, json_sprintf("other processes or the hypervisor took %.0f%% of a core",
                                100 * trial->others.others_cpu_s / seconds));
    /* What a command moves without a mount is not known, so nothing can be said. */
    if (!is_true_at(trial->cell, "modelled") &&
        (own_bytes > 0 || !trial->job.workload->is_buffered) &&
        trial->others.disk_bytes >
            OWN_DISK_FACTOR * own_bytes + OTHERS_BYTES_PER_S * fmax(seconds, 1))
        found =
            json_with_item(found, json_sprintf("the disks moved %.0f MB, and the run %.0f",
                                               trial->others.disk_bytes / 1e6, own_bytes / 1e6));
    return found;
}

/* What the mount says of itself. */
static json_t *with_mount_view(json_t *record, const json_t *stats)
{
    const json_t *verdict = json_object_get(stats, "verdict"),
                 *evidence = json_object_get(stats, "evidence");
    json_t *layers = json_object();
    double requests = 0;

    for (enum prof_flow flow = 0; flow < PROF_FLOWS; flow++)
        requests += number_at(json_object_get(evidence, prof_flow_name(flow)), "requests");
    for (unsigned layer = PROF_FUSE; layer < PROF_LAYERS; layer++) {
        double seconds = 0;
        char key[32];

        snprintf(key, sizeof(key), "%s_s", prof_layer_name(layer));
        for (enum prof_flow flow = 0; flow < PROF_FLOWS; flow++)
            seconds += number_at(json_object_get(evidence, prof_flow_name(flow)), key);
        layers = json_with(layers, prof_layer_name(layer), json_real(seconds));
    }
    if (number_in(verdict, "cost_range", 1) < 1 && !text_is(verdict, "crypto", "unused"))
        record = json_with(record, "predicted_cost", json_real(number_at(verdict, "cost")));
    record = json_with(json_with(record, "layer_s", layers), "requests", json_real(requests));
    record = json_with(record, "transport", json_string(text_at(stats, "transport")));
    return json_with(record, "warnings", json_incref(json_object_get(verdict, "warnings")));
}

/* For each bin, its latencies from bucket `first` to `last`. */
static json_t *heat_json(const struct meter *meter, size_t bins)
{
    const unsigned first = histogram_bucket(meter->latency.min_ns),
                   last = histogram_bucket(meter->latency.max_ns);
    json_t *rows = json_array();

    for (size_t i = 0; i < bins; i++) {
        json_t *row = json_array();

        for (unsigned bucket = first; bucket <= last; bucket++)
            row = json_with_item(row, json_integer(meter->bins[i].latencies[bucket]));
        rows = json_with_item(rows, row);
    }
    return json_pack("{si so}", "first_bucket", (int)first, "bins", rows);
}

static double amount_of(const struct workload *workload, double operations, double bytes)
{
    return strcmp(workload->unit, "MB/s") == 0 ? bytes / 1e6 : operations;
}

static json_t *describe(const struct trial *trial, double *value)
{
    const struct workload *workload = trial->job.workload;
    const struct meter *meter = &trial->outcome.meter;
    const size_t bins = meter->latency.count > 1 ? meter_whole_bins(meter) : 0;
    const double bin_s = (double)meter->bin_ns / 1e9, seconds = trial->outcome.seconds;
    const double tail_s = seconds - (double)(meter->ended_ns - meter->started_ns) / 1e9;
    double rates[METER_BINS] = {0}, left_out = 0;
    json_t *timeline = json_array(), *record;
    struct phases phases;
    bool is_steady;

    for (size_t i = 0; i < bins; i++) {
        rates[i] = amount_of(workload, meter->bins[i].operations, meter->bins[i].bytes) / bin_s;
        timeline = json_with_item(timeline, json_real(rates[i]));
    }
    phases = phases_of(rates, bins);
    is_steady = phases.has_settled && !trial->job.is_cold && !workload->has_fixed_work &&
                tail_s < MAX_TAIL_SHARE * seconds;
    for (size_t i = 0; is_steady && i < phases.steady_from; i++)
        left_out += rates[i] * bin_s;
    *value =
        trial->outcome.reported_mb_s > 0
            ? trial->outcome.reported_mb_s
            : (amount_of(workload, (double)meter->latency.count, (double)meter->bytes) - left_out) /
                  (seconds - (is_steady ? (double)phases.steady_from * bin_s : 0));
    /* clang-format off */
    record = json_pack("{sf ss sb sf so sf sf so s{sI sI sI sI so}}",
                       "seconds", seconds,
                       "phase", is_steady ? "steady" : "whole",
                       "settled", phases.has_settled || workload->has_fixed_work,
                       "bin_s", bin_s,
                       "timeline", timeline,
                       "transient_from_s", (double)phases.transient_from * bin_s,
                       "steady_from_s", (double)phases.steady_from * bin_s,
                       "disturbed", disturbances(trial),
                       "latency",
                           "count", (json_int_t)meter->latency.count,
                           "sum_ns", (json_int_t)meter->latency.sum_ns,
                           "min_ns", (json_int_t)meter->latency.min_ns,
                           "max_ns", (json_int_t)meter->latency.max_ns,
                           "buckets", counts_json(meter->latency.buckets, HISTOGRAM_BUCKETS));
    /* clang-format on */
    if (count_at(trial->cell, "trials") == 0)
        record = json_with(record, "heat", heat_json(meter, bins));
    return trial->stats ? with_mount_view(record, trial->stats) : record;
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

    if (!err)
        err = lay_out(&trial);
    if (!err)
        err = measure(&trial);
    stage_remove(&trial.stage);
    record = err ? NULL : json_with(describe(&trial, &value), "directory", json_string(place));
    json_decref(trial.stats);
    if (!err && record && value > 0 &&
        json_array_append_new(json_object_get(cell, "runs"), json_real(value)) == 0)
        return json_array_append_new(json_object_get(cell, "trials"), record) ? -ENOMEM : 0;
    json_decref(record);
    return err ? err : complain(complaint, "the run did nothing that could be counted");
}
