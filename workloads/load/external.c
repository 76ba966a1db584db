/* Workloads that the user brings: a command, a fio job file, a trace. */
#include "base/process.h"
#include "workloads/load/fio_report.h"
#include "workloads/load/worker.h"
#include "workloads/trace/replay.h"

#include <string.h>
#include <sys/mman.h>

/* A failure is -ECHILD: the program has said why on standard error. */
static int run_program(struct worker *worker, struct process_setup setup)
{
    const uint64_t began_ns = monotonic_ns();
    pid_t child;
    int status;

    setup.directory = worker->directory;
    child = process_start(&setup);
    status = child < 0 ? child : process_wait(child, &job_is_interrupted);
    worker_count(worker, began_ns, 0);
    return status > 0 ? -ECHILD : status;
}

static int run_command(struct worker *worker)
{
    char variant[64];
    const char *const by_shell[] = {"env", variant, "sh", "-c", worker->job->argument, NULL};

    snprintf(variant, sizeof(variant), "MEASFS_VARIANT=%s", worker->job->variant);
    return run_program(
        worker, (struct process_setup){.argv = worker->job->argv ? worker->job->argv : by_shell});
}

/* The job's context is a struct fio_job, of which `text` is a form. */
static int feed_fio(struct worker *worker, const char *flag, const char *text, int output_fd)
{
    const int fd = memfd_create("job", MFD_CLOEXEC);
    const ssize_t size = (ssize_t)strlen(text);

    if (fd < 0 || pwrite(fd, text, (size_t)size, 0) != size)
        return close_after(fd, -errno);
    return close_after(
        fd, run_program(worker, (struct process_setup){
                                    .argv = (const char *[]){"env", "fio", flag, "-", NULL},
                                    .input_fd = fd,
                                    .output_fd = output_fd}));
}

static int read_fio(const char *path, void **context, struct error *error)
{
    struct fio_job *job = NULL;
    const int err = fio_job_load(&job, path, error);

    *context = job;
    return err;
}

static int prepare_fio(struct worker *worker)
{
    const struct fio_job *job = worker->job->context;

    return feed_fio(worker, "--create_only=1", job->layout_text, 0);
}

static int run_fio(struct worker *worker)
{
    const struct fio_job *job = worker->job->context;
    const int fd = memfd_create("report", MFD_CLOEXEC);
    const int err = fd < 0 ? -errno : feed_fio(worker, "--output-format=json", job->run_text, fd);

    worker->shift.reported_mb_s = err ? 0 : fio_report_mb_s(job, fd);
    return close_after(fd, err || worker->shift.reported_mb_s > 0 ? err : -ENODATA);
}

static int read_trace(const char *path, void **context, struct error *error)
{
    struct script *script = NULL;
    const int err = script_load(&script, path, NULL, error);

    *context = script;
    return err;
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
    {"command", "runs/s", .has_fixed_work = true, .is_external = true, .is_command = true,
     .run = run_command},
    {"fio", "MB/s", .flushing = FLUSH_UNTIMED, .has_fixed_work = true, .is_external = true,
     .read_file = read_fio, fio_job_free, .prepare = prepare_fio, .run = run_fio},
    {"trace", "ops/s", .has_fixed_work = true, .uses_up_files = true, .is_external = true,
     .read_file = read_trace, script_free, .prepare = prepare_trace, .run = run_trace,
     .style = SPEED_FULL},
    {"paced", "ops/s", .has_fixed_work = true, .uses_up_files = true, .is_external = true,
     .read_file = read_trace, script_free, .prepare = prepare_trace, .run = run_trace,
     .style = SPEED_PACED},
    {0},
};
