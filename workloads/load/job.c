/* A job's threads, which wait between their passes with their files open. */
#include "workloads/load/worker.h"

#include "base/pages.h"
#include "workloads/load/cores.h"

#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>

/* A first guess at how long fixed work takes, for the meter's bins. */
#define SHORT_RUN_NS (NS_PER_S / 20)

/* For each thread, the arrivals begin so much later, so that all have woken by then. */
#define WAKING_NS UINT64_C(60000)

atomic_bool job_is_interrupted, job_is_abandoned;

struct job_memory {
    struct pattern *pattern;
    uint8_t *bytes; /* of all buffers */
    struct pattern_buffer buffers[JOB_MAX_THREADS + 1];
};

struct load {
    const struct job *job;
    int dir_fd;
    unsigned count; /* of the workers that were started */
    struct error error;
    atomic_bool is_counting; /* some worker has ended the lead-in of this pass */
    struct arrivals arrivals;

    pthread_mutex_t lock; /* guards the rest. A worker is its thread's own during a pass */
    pthread_cond_t pass_began;
    pthread_cond_t pass_ended;
    struct pass pass;
    uint64_t passes;
    uint64_t began_ns;
    unsigned busy; /* workers that have not ended the pass */
    bool is_over;
    uint64_t metered_ns; /* the passes so far, laid end to end */
    struct worker workers[];
};

/* A command is only told its parameters, and starts its own threads. */
static unsigned callers_of(const struct job *job)
{
    return job->workload->is_external ? 1 : (unsigned)MAX(job->parameters.threads, 1U);
}

/* A bulk writer comes last. */
static unsigned threads_of(const struct job *job)
{
    return callers_of(job) + has_bulk_writer(job->workload);
}

static uint64_t block_of(const struct job *job)
{
    return MAX(job->parameters.block_size, PATTERN_PAGE);
}

uint64_t job_blocks(const struct job *job)
{
    return MAX(job->parameters.size / callers_of(job) / block_of(job), 1U);
}

static size_t buffer_size_of(const struct job *job)
{
    return MAX(block_of(job), PATTERN_POOL_BYTES);
}

void job_memory_free(struct job_memory *memory)
{
    if (!memory)
        return;
    free(memory->bytes);
    free(memory->pattern);
    free(memory);
}

struct job_memory *job_memory_new(const struct job *job)
{
    struct job_memory *memory = calloc(1, sizeof(*memory));
    const bool is_whole = memory && (memory->pattern = pattern_new(job->seed)) &&
                          (memory->bytes = contiguous_alloc(threads_of(job) * buffer_size_of(job)));

    for (unsigned i = 0; is_whole && i < threads_of(job); i++)
        memory->buffers[i].bytes = memory->bytes + i * buffer_size_of(job);
    if (is_whole)
        return memory;
    job_memory_free(memory);
    return NULL;
}

/* Returns false if there are no more passes. */
static bool await_pass(struct worker *worker)
{
    struct load *load = worker->load;

    pthread_mutex_lock(&load->lock);
    while (!load->is_over && worker->passes == load->passes)
        pthread_cond_wait(&load->pass_began, &load->lock);
    worker->is_in_pass = !load->is_over;
    worker->passes = load->passes;
    worker->pass = load->pass;
    worker->metered_ns = load->metered_ns;
    worker->shift = (struct shift_record){.began_ns = load->began_ns};
    pthread_mutex_unlock(&load->lock);
    if (!worker->is_in_pass)
        return false;
    core_release();
    if (!worker->pass.lead_in_ns && !worker->start_up_operations)
        worker_begin_counting(worker);
    return true;
}

static void end_pass(struct worker *worker)
{
    struct load *load = worker->load;

    worker->shift.ended_ns = monotonic_ns();
    worker->is_in_pass = false;
    pthread_mutex_lock(&load->lock);
    if (--load->busy == 0)
        pthread_cond_signal(&load->pass_ended);
    pthread_mutex_unlock(&load->lock);
}

bool worker_next_pass(struct worker *worker)
{
    worker->shift.flushed_from_ns = monotonic_ns();
    if (worker->flushed_fd >= 0 && fsync(worker->flushed_fd) != 0)
        worker->err = -errno;
    end_pass(worker);
    return await_pass(worker);
}

/* A task either does fixed work in one pass, or takes pass after pass by worker_next_pass(). */
static void *work(void *argument)
{
    struct worker *worker = argument;

    if (has_arrivals(&worker->job->parameters) && !worker->job->workload->is_external)
        prctl(PR_SET_TIMERSLACK, 1UL);
    while (await_pass(worker)) {
        const int err = worker->is_done || !worker->task ? 0 : worker->task(worker);

        if (err)
            arrivals_close(worker->arrivals);
        if (worker->is_in_pass) {
            worker->err = err;
            worker->is_done = worker->is_preparing;
            end_pass(worker);
        }
    }
    return NULL;
}

void load_restart_meter(struct load *load)
{
    const struct job *job = load->job;

    load->metered_ns = 0;
    for (unsigned i = 0; i < load->count; i++)
        meter_start(&load->workers[i].meter,
                    job->workload->has_fixed_work ? SHORT_RUN_NS : job->duration_ns);
}

static worker_task *task_of(const struct job *job, unsigned thread, bool is_preparing)
{
    if (thread == callers_of(job))
        return is_preparing ? job->workload->prepare_bulk : job->workload->run_bulk;
    return is_preparing ? job->workload->prepare : job->workload->run;
}

static int start_workers(struct load *load, const char *directory, struct job_memory *memory,
                         bool is_preparing)
{
    const struct job *job = load->job;

    for (; load->count < threads_of(job); load->count++) {
        struct worker *worker = &load->workers[load->count];
        int err;

        *worker = (struct worker){
            .job = job,
            .pattern = memory->pattern,
            .directory = directory,
            .dir_fd = load->dir_fd,
            .index = load->count,
            .block = block_of(job),
            .blocks = job_blocks(job),
            .random = job->seed + load->count,
            .buffer = &memory->buffers[load->count],
            .buffer_size = buffer_size_of(job),
            .flushed_fd = -1,
            .is_preparing = is_preparing,
            .error = &load->error,
            .is_load_counting = &load->is_counting,
            .arrivals = &load->arrivals,
            .load = load,
            .task = task_of(job, load->count, is_preparing),
        };
        err = -pthread_create(&worker->thread, NULL, work, worker);
        if (err)
            return err;
    }
    load_restart_meter(load);
    return 0;
}

int load_start(struct load **out, const struct job *job, const char *directory,
               struct job_memory *memory, bool is_preparing)
{
    struct load *load = *out = calloc(1, sizeof(*load) + threads_of(job) * sizeof(struct worker));

    if (!load)
        return -ENOMEM;
    load->job = job;
    load->arrivals = ARRIVALS_INITIALIZER;
    pthread_mutex_init(&load->lock, NULL);
    pthread_cond_init(&load->pass_began, NULL);
    pthread_cond_init(&load->pass_ended, NULL);
    load->dir_fd = open(directory, O_PATH | O_DIRECTORY | O_CLOEXEC);
    return load->dir_fd < 0 ? -errno : start_workers(load, directory, memory, is_preparing);
}

/* A command makes its own arrivals. */
static bool is_waiting_for_arrivals(const struct load *load)
{
    return load->pass.rate && !load->job->workload->is_external;
}

static struct pass_outcome outcome_of(const struct load *load)
{
    struct pass_outcome outcome = {.report = load->workers[0].shift.report, .is_done = true};
    uint64_t from = UINT64_MAX, flushed_from = 0, to = 0;

    for (unsigned i = 0; i < callers_of(load->job); i++) {
        const struct shift_record *shift = &load->workers[i].shift;

        outcome.operations += shift->operations;
        outcome.bytes += shift->bytes;
        outcome.lead_in_operations += shift->lead_in_operations;
        outcome.lead_in_bytes += shift->lead_in_bytes;
        outcome.report.rate += i ? shift->report.rate : 0;
        outcome.is_done &= load->workers[i].is_done;
        outcome.is_used_up |= shift->is_used_up;
        from = shift->is_counting ? MIN(from, shift->counted_from_ns) : from;
        flushed_from =
            MAX(flushed_from, shift->flushed_from_ns ? shift->flushed_from_ns : shift->ended_ns);
        to = MAX(to, shift->ended_ns);
    }
    if (has_bulk_writer(load->job->workload)) {
        outcome.report.bulk_mb_s = load->workers[load->count - 1].shift.report.bulk_mb_s;
        outcome.is_done &= load->workers[load->count - 1].is_done;
    }
    if (is_waiting_for_arrivals(load)) {
        from = MAX(from, load->arrivals.opens_ns);
        outcome.backlog_ns = arrivals_backlog_ns(&load->arrivals);
    }
    from = MIN(from, to);
    outcome.lead_in_ns = from - load->began_ns;
    outcome.ns = to - from;
    outcome.flush_ns = MIN(to - flushed_from, outcome.ns);
    return outcome;
}

int load_pass(struct load *load, struct pass pass, struct pass_outcome *outcome)
{
    int err = 0;

    for (unsigned i = 0; i < load->count; i++)
        core_bind(load->workers[i].thread, pass.core + i);
    pthread_mutex_lock(&load->lock);
    load->pass = pass;
    load->passes++;
    load->began_ns = monotonic_ns();
    load->is_counting = false;
    load->busy = load->count;
    if (is_waiting_for_arrivals(load))
        arrivals_open(&load->arrivals, pass.rate, pass.seed,
                      load->began_ns + load->count * WAKING_NS, pass.backlog_ns);
    pthread_cond_broadcast(&load->pass_began);
    while (load->busy)
        pthread_cond_wait(&load->pass_ended, &load->lock);
    *outcome = outcome_of(load);
    load->metered_ns += outcome->ns;
    for (unsigned i = 0; !err && i < load->count; i++)
        err = load->workers[i].err;
    pthread_mutex_unlock(&load->lock);
    return job_is_interrupted ? -EINTR : err;
}

const char *load_cause(const struct load *load)
{
    return load ? load->error.text : "";
}

void load_meter(struct load *load, struct meter *sum)
{
    *sum = load->workers[0].meter;
    for (unsigned i = 1; i < load->count; i++)
        meter_merge(sum, &load->workers[i].meter);
}

void load_finish(struct load *load)
{
    if (!load)
        return;
    pthread_mutex_lock(&load->lock);
    load->is_over = true;
    pthread_cond_broadcast(&load->pass_began);
    pthread_mutex_unlock(&load->lock);
    for (unsigned i = 0; i < load->count; i++)
        pthread_join(load->workers[i].thread, NULL);
    close_after(load->dir_fd, 0);
    pthread_cond_destroy(&load->pass_ended);
    pthread_cond_destroy(&load->pass_began);
    pthread_mutex_destroy(&load->lock);
    free(load);
}

static int perform(const struct job *job, const char *directory, bool is_preparing,
                   struct pass_outcome *outcome)
{
    struct job_memory *memory = job_memory_new(job);
    struct load *load = NULL;
    int err = memory ? load_start(&load, job, directory, memory, is_preparing) : -ENOMEM;

    *outcome = (struct pass_outcome){0};
    for (bool is_due = true; !err && is_due; is_due = is_preparing && !outcome->is_done)
        err = load_pass(load, (struct pass){.length_ns = job->duration_ns}, outcome);
    load_finish(load);
    job_memory_free(memory);
    return err;
}

int job_prepare(const struct job *job, const char *directory)
{
    struct pass_outcome ignored;

    return perform(job, directory, true, &ignored);
}

int job_run(const struct job *job, const char *directory, struct pass_outcome *outcome)
{
    return perform(job, directory, false, outcome);
}

double job_amount(const struct job *job, double operations, double bytes)
{
    return strcmp(job->workload->unit, "MB/s") == 0 ? bytes / 1e6 : operations;
}
