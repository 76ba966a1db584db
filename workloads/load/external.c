/* Workloads that the user brings: a command, a fio job file, a trace. */
#include "workloads/load/fio_report.h"
#include "workloads/load/program.h"
#include "workloads/load/worker.h"
#include "workloads/trace/replay.h"

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

/* Keeping more output than this would slow a command down. */
#define MUCH_OUTPUT_BYTES (256 * KIB)

static int read_figures(const struct figure_patterns *patterns, struct text output,
                        struct own_report *report, struct error *error)
{
    const struct figure_pattern *score = &patterns->score;
    int err = score->code
                  ? fail_in(error, figure_find(score, output, &report->rate, error), "--score")
                  : 0;

    if (!err && score->code && report->rate < MIN_FIGURE)
        return fail(error, -EINVAL, "--score: the command reported a throughput of 0");
    for (size_t i = 0; !err && i < patterns->count; i++)
        err = fail_in(error, figure_find(&patterns->others[i], output, &report->figures[i], error),
                      "--figure");
    return err;
}

/* A job's environment and the rate of its pass, as in struct process_setup. */
struct environment {
    const char *settings[MAX_JOB_SETTINGS + 2];
    char rate[64];
};

static void fill_environment(struct environment *environment, const struct worker *worker)
{
    size_t count = 0;

    for (const char *const *given = worker->job->environment; given && *given; given++)
        environment->settings[count++] = *given;
    snprintf(environment->rate, sizeof(environment->rate), "MEASFS_RATE=%ju",
             (uintmax_t)worker->pass.rate);
    environment->settings[count++] = worker->pass.rate ? environment->rate : NULL;
    environment->settings[count] = NULL;
}

static int run_command(struct worker *worker)
{
    const struct job *job = worker->job;
    const char *const by_shell[] = {"sh", "-c", job->argument, NULL};
    struct environment environment;
    const struct process_setup setup = {.argv = job->argv ? job->argv : by_shell,
                                        .directory = worker->directory,
                                        .environment = environment.settings};
    const bool is_read = job->patterns->score.code || job->patterns->count;
    const uint64_t began_ns = monotonic_ns();
    struct transcript transcript;
    int err;

    fill_environment(&environment, worker);
    err = program_run(setup, *job->prints_much && !is_read, &job_is_interrupted, &transcript,
                      worker->error);
    /* A command with a score may run for a fixed time, which is then no latency. One that is
     * being probed is taken to have kept up, unless its score says otherwise. */
    if (job->parameters.objective_ns)
        worker->shift.report.rate = (double)worker->pass.rate;
    else if (!job->patterns->score.code)
        worker_count(worker, began_ns, 0);
    if (!err)
        err = read_figures(job->patterns, transcript.end, &worker->shift.report, worker->error);
    worker->shift.report.printed_bytes = transcript.printed_bytes;
    *job->prints_much |= transcript.printed_bytes > MUCH_OUTPUT_BYTES;
    transcript_release(&transcript);
    return err;
}

/* The job's context is a struct fio_job, of which `text` is a form. */
static int feed_fio(struct worker *worker, const char *flag, const char *text, int output_fd)
{
    const struct process_setup setup = {.argv = (const char *[]){"fio", flag, "-", NULL},
                                        .directory = worker->directory,
                                        .environment = worker->job->environment,
                                        .input_fd = memfd_create("job", MFD_CLOEXEC),
                                        .output_fd = output_fd};
    const ssize_t size = (ssize_t)strlen(text);
    struct transcript transcript;
    int err;

    if (setup.input_fd < 0 || pwrite(setup.input_fd, text, (size_t)size, 0) != size)
        return close_after(setup.input_fd, -errno);
    err = program_run(setup, false, &job_is_interrupted, &transcript, worker->error);
    transcript_release(&transcript);
    return close_after(setup.input_fd, err);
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
    const char *text = worker->job->shuns_o_direct ? job->cached_text : job->run_text;
    int err = fd < 0 ? -errno : feed_fio(worker, "--output-format=json+", text, fd);
    struct fio_report report = {.latency = &worker->meter.latency};

    if (!err)
        err = fio_report_read(&report, job, fd, worker->error);
    worker->shift.report = (struct own_report){.rate = report.mb_s, .rounding = report.rounding};
    worker->meter.bytes += worker->shift.bytes = report.bytes;
    return close_after(fd, err);
}

static int read_trace(const char *path, void **context, struct error *error)
{
    struct script *script = NULL;
    const int err = script_load(&script, path, NULL, error);

    *context = script;
    return err;
}

static double recorded_s(const void *script)
{
    const struct script *own = script;

    return (double)(own->last_us - own->first_us) / 1e6;
}

static bool keeps_pauses(const void *script)
{
    return true;
}

/* The job's context is the script. */
static int prepare_trace(struct worker *worker)
{
    const struct script *script = worker->job->context;

    return inventory_prepare(script->inventory, worker->dir_fd, &job_is_interrupted, worker->error);
}

static int run_trace(struct worker *worker)
{
    struct replay replay = {.script = worker->job->context,
                            .dir_fd = worker->dir_fd,
                            .speed = worker->job->workload->style,
                            .meter = &worker->meter,
                            .stop = &job_is_interrupted};
    const uint64_t earlier = worker->meter.latency.count;
    const int err = replay_run(&replay, worker->error);

    worker->shift.operations = worker->meter.latency.count - earlier;
    return err ? err : replay.first_error;
}

const struct workload external_workloads[] = {
    {"command", "runs/s",
     USES_BLOCK | USES_THREADS | USES_QUEUE | USES_SYNC | USES_SIZE | USES_OUTPUT | USES_RATE,
     .has_fixed_work = true, .is_external = true, .is_command = true, .run = run_command},
    {"fio", "MB/s", .flushing = FLUSH_UNTIMED, .has_fixed_work = true, .is_external = true,
     .read_file = read_fio, fio_job_free, fio_stated_s, fio_states_its_pace, .prepare = prepare_fio,
     .run = run_fio},
    {"trace", "ops/s", .has_fixed_work = true, .uses_up_files = true, .is_external = true,
     .read_file = read_trace, script_free, .prepare = prepare_trace, .run = run_trace,
     .style = SPEED_FULL},
    {"paced", "ops/s", .has_fixed_work = true, .uses_up_files = true, .is_external = true,
     .read_file = read_trace, script_free, recorded_s, keeps_pauses, .prepare = prepare_trace,
     .run = run_trace, .style = SPEED_PACED},
    {0},
};
