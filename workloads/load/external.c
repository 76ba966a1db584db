/* Workloads that the user brings: a command, a fio job file, a trace. */
#include "base/json.h"
#include "base/process.h"
#include "workloads/load/worker.h"
#include "workloads/trace/replay.h"

#include <math.h>
#include <string.h>
#include <sys/mman.h>

/* A failure is -ECHILD: the program has said why on standard error. */
static int run_program(struct worker *worker, const char *const *argv, int output_fd)
{
    const uint64_t began_ns = monotonic_ns();
    const pid_t child = process_start(&(struct process_setup){
        .argv = argv, .directory = worker->directory, .output_fd = output_fd});
    const int status = child < 0 ? child : process_wait(child, &job_is_interrupted);

    worker_count(worker, began_ns, 0);
    return status > 0 ? -ECHILD : status;
}

static int run_command(struct worker *worker)
{
    char variant[64];

    if (worker->job->argv)
        return run_program(worker, worker->job->argv, 0);
    snprintf(variant, sizeof(variant), "MEASFS_VARIANT=%s", worker->job->variant);
    return run_program(
        worker, (const char *[]){"env", variant, "sh", "-c", worker->job->argument, NULL}, 0);
}

static int prepare_fio(struct worker *worker)
{
    return run_program(
        worker, (const char *[]){"env", "fio", "--create_only=1", worker->job->argument, NULL}, 0);
}

/* The jobs of a group run together, and groups one after another. */
static double reported_mb_s(const json_t *report)
{
    const json_t *jobs = json_object_get(report, "jobs");
    double bytes = 0, earlier_ms = 0, group_ms = 0;
    json_int_t group = 0;

    for (size_t i = 0; i < 2 * json_array_size(jobs); i++) {
        const json_t *job = json_array_get(jobs, i / 2),
                     *side = json_object_get(job, i % 2 ? "write" : "read");

        if (json_integer_value(json_object_get(job, "groupid")) != group) {
            group = json_integer_value(json_object_get(job, "groupid"));
            earlier_ms += group_ms;
            group_ms = 0;
        }
        bytes += number_at(side, "io_bytes");
        group_ms = fmax(group_ms, number_at(side, "runtime"));
    }
    return bytes / 1e3 / fmax(earlier_ms + group_ms, 1);
}

static int run_fio(struct worker *worker)
{
    const int fd = memfd_create("fio", MFD_CLOEXEC);
    int err = fd < 0 ? -errno
                     : run_program(worker,
                                   (const char *[]){"env", "fio", "--output-format=json",
                                                    worker->job->argument, NULL},
                                   fd);
    char byte = 0;
    off_t start = 0;
    json_t *report;

    /* Its notes come before the report. */
    while (!err && pread(fd, &byte, 1, start) == 1 && byte != '{')
        start++;
    report = !err && lseek(fd, start, SEEK_SET) == start
                 ? json_loadfd(fd, JSON_DISABLE_EOF_CHECK, NULL)
                 : NULL;
    worker->shift.reported_mb_s = reported_mb_s(report);
    json_decref(report);
    return close_after(fd, err || worker->shift.reported_mb_s > 0 ? err : -ENODATA);
}

/* The job's context is the script. The side says what failed by the errno, so no error is kept. */
static int prepare_trace(struct worker *worker)
{
    const struct script *script = worker->job->context;
    struct error ignored;

    return inventory_prepare(script->inventory, worker->dir_fd, &job_is_interrupted, &ignored);
}

static int run_trace(struct worker *worker)
{
    struct replay replay = {.script = worker->job->context,
                            .dir_fd = worker->dir_fd,
                            .speed = worker->job->workload->style,
                            .meter = &worker->meter,
                            .stop = &job_is_interrupted};
    const uint64_t earlier = worker->meter.latency.count;
    struct error ignored;
    const int err = replay_run(&replay, &ignored);

    worker->shift.operations = worker->meter.latency.count - earlier;
    return err ? err : replay.first_error;
}

const struct workload external_workloads[] = {
    {"command", "runs/s", .has_fixed_work = true, .is_external = true, .run = run_command},
    {"fio", "MB/s", .flushing = FLUSH_UNTIMED, .has_fixed_work = true, .is_external = true,
     .prepare = prepare_fio, .run = run_fio},
    {"trace", "ops/s", .has_fixed_work = true, .uses_up_files = true, .is_external = true,
     .prepare = prepare_trace, .run = run_trace, .plays_trace = true, .style = SPEED_FULL},
    {"paced", "ops/s", .has_fixed_work = true, .uses_up_files = true, .is_external = true,
     .prepare = prepare_trace, .run = run_trace, .plays_trace = true, .style = SPEED_PACED},
    {0},
};
