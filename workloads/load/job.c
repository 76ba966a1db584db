#include "workloads/load/worker.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A first guess at how long fixed work takes, for the meter's bins. */
#define SHORT_RUN_NS (NS_PER_S / 20)

atomic_bool job_is_interrupted;

struct file_name worker_file_name(const struct worker *worker, unsigned file)
{
    struct file_name name;

    snprintf(name.text, sizeof(name.text), "%u.%u", worker->index, file);
    return name;
}

uint64_t worker_file_id(const struct worker *worker, unsigned file)
{
    return (uint64_t)file * JOB_MAX_THREADS + worker->index;
}

int worker_open(const struct worker *worker, unsigned file, int flags)
{
    int fd = openat(worker->dir_fd, worker_file_name(worker, file).text,
                    flags | O_CLOEXEC | (worker->job->is_direct ? O_DIRECT : 0), 0600);

    return fd < 0 ? -errno : fd;
}

int64_t worker_read(struct worker *worker, int fd, unsigned file, uint64_t offset, uint64_t size)
{
    worker->buffer.filled = 0;
    for (uint64_t at = offset; at < offset + size; at += worker->buffer_size) {
        const size_t part = MIN(offset + size - at, worker->buffer_size);
        const ssize_t got = pread(fd, worker->buffer.bytes, part, (off_t)at);

        if (got < 0)
            return -errno;
        if (got != (ssize_t)part || !pattern_matches(worker->pattern, worker->buffer.bytes,
                                                     worker_file_id(worker, file), at, part))
            return JOB_WRONG_DATA;
    }
    return (int64_t)size;
}

int64_t worker_write(struct worker *worker, int fd, unsigned file, uint64_t offset, uint64_t size)
{
    for (uint64_t at = offset; at < offset + size; at += worker->buffer_size) {
        const size_t part = MIN(offset + size - at, worker->buffer_size);
        ssize_t written;

        pattern_fill(worker->pattern, &worker->buffer, worker_file_id(worker, file), at, part);
        written = pwrite(fd, worker->buffer.bytes, part, (off_t)at);
        if (written != (ssize_t)part)
            return written < 0 ? -errno : -ENOSPC;
        if (job_is_interrupted)
            return -EINTR;
    }
    return (int64_t)size;
}

int worker_make_file(struct worker *worker, unsigned file, uint64_t size, bool syncs)
{
    int fd = worker_open(worker, file, O_WRONLY | O_CREAT | O_EXCL);
    const int64_t written = fd < 0 ? fd : worker_write(worker, fd, file, 0, size);

    return close_after(fd, written < 0 ? (int)written : errno_unless(!syncs || fsync(fd) == 0));
}

bool worker_goes_on(const struct worker *worker)
{
    const uint64_t spent_ns = worker->meter.ended_ns - worker->meter.started_ns;

    return !job_is_interrupted &&
           (worker->job->workload->has_fixed_work || spent_ns < worker->job->duration_ns);
}

int worker_repeat(struct worker *worker, worker_step *step, void *context, uint64_t limit)
{
    for (uint64_t number = 0; number < limit && worker_goes_on(worker); number++) {
        const uint64_t began_ns = monotonic_ns();
        const int64_t bytes = step(worker, context, number);

        if (bytes < 0)
            return (int)bytes;
        meter_count(&worker->meter, began_ns, (uint64_t)bytes);
    }
    return job_is_interrupted ? -EINTR : 0;
}

static void *work(void *argument)
{
    struct worker *worker = argument;

    worker->err = worker->task(worker);
    return NULL;
}

/* `model` is what every worker starts as. */
static int run_workers(const struct worker *model, unsigned count, struct job_outcome *outcome)
{
    struct worker *workers = calloc(count, sizeof(*workers));
    const struct job *job = model->job;
    unsigned started = 0;
    int err = workers ? 0 : -ENOMEM;

    meter_start(&outcome->meter, job->workload->has_fixed_work ? SHORT_RUN_NS : job->duration_ns);
    while (!err && started < count) {
        struct worker *worker = &workers[started];

        *worker = *model;
        worker->index = started;
        worker->random = job->seed + started;
        worker->meter = outcome->meter;
        worker->buffer.bytes = aligned_alloc(PATTERN_PAGE, worker->buffer_size);
        err = worker->buffer.bytes ? -pthread_create(&worker->thread, NULL, work, worker) : -ENOMEM;
        if (err)
            free(worker->buffer.bytes);
        else
            started++;
    }
    for (unsigned i = 0; i < started; i++) {
        pthread_join(workers[i].thread, NULL);
        free(workers[i].buffer.bytes);
        meter_merge(&outcome->meter, &workers[i].meter);
        outcome->reported_mb_s += workers[i].reported_mb_s;
        err = err ? err : workers[i].err;
    }
    outcome->seconds = (double)(monotonic_ns() - outcome->meter.started_ns) / 1e9;
    free(workers);
    return job_is_interrupted ? -EINTR : err;
}

static int perform(const struct job *job, const char *directory, int (*task)(struct worker *),
                   struct job_outcome *outcome)
{
    const unsigned threads = (unsigned)MAX(job->parameters.threads, 1U);
    const uint64_t block = MAX(job->parameters.block_size, PATTERN_PAGE);
    struct pattern *pattern = pattern_new(job->seed);
    const struct worker model = {
        .job = job,
        .pattern = pattern,
        .directory = directory,
        .dir_fd = open(directory, O_PATH | O_DIRECTORY | O_CLOEXEC),
        .block = block,
        .blocks = MAX(job->parameters.size / threads / block, 1U),
        .buffer_size = MAX(block, PATTERN_POOL_BYTES),
        .task = task,
    };
    int err = errno_unless(model.dir_fd >= 0);

    *outcome = (struct job_outcome){0};
    if (!err)
        err = pattern ? run_workers(&model, threads, outcome) : -ENOMEM;
    free(pattern);
    return close_after(model.dir_fd, err);
}

int job_prepare(const struct job *job, const char *directory)
{
    struct job buffered = *job;
    struct job_outcome ignored;

    buffered.is_direct = false;
    return job->workload->prepare ? perform(&buffered, directory, job->workload->prepare, &ignored)
                                  : 0;
}

int job_run(const struct job *job, const char *directory, struct job_outcome *outcome)
{
    return perform(job, directory, job->workload->run, outcome);
}
