#include "workloads/load/worker.h"

#include <stdio.h>

/* Little enough for all sides to get equally good memory. A disk places a file at its flush. */
#define PREPARED_PER_PASS (2 * MIB)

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
    const bool is_direct = worker->job->parameters.cache == CACHING_DIRECT && !worker->is_preparing;
    const int fd = openat(worker->dir_fd, worker_file_name(worker, file).text,
                          flags | O_CLOEXEC | (is_direct ? O_DIRECT : 0), 0600);

    return fd < 0 ? -errno : fd;
}

/* A load that only reads would spend a tenth of a fast disk's time on checking thoroughly. */
bool worker_read_right(const struct worker *worker, const uint8_t *bytes, unsigned file,
                       uint64_t offset, size_t size)
{
    const bool is_hurried =
        worker->shift.is_counting && worker->job->workload->flushing == FLUSH_NOTHING;

    return (is_hurried ? pattern_has_stamps : pattern_matches)(
        worker->pattern, bytes, worker_file_id(worker, file), offset, size);
}

int64_t worker_read(struct worker *worker, int fd, unsigned file, uint64_t offset, uint64_t size)
{
    worker->buffer->filled = 0;
    for (uint64_t at = offset; at < offset + size; at += worker->buffer_size) {
        const size_t part = MIN(offset + size - at, worker->buffer_size);
        const ssize_t got = pread(fd, worker->buffer->bytes, part, (off_t)at);

        if (got < 0)
            return -errno;
        if (got != (ssize_t)part ||
            !worker_read_right(worker, worker->buffer->bytes, file, at, part))
            return JOB_WRONG_DATA;
    }
    return (int64_t)size;
}

int64_t worker_write(struct worker *worker, int fd, unsigned file, uint64_t offset, uint64_t size)
{
    for (uint64_t at = offset; at < offset + size; at += worker->buffer_size) {
        const size_t part = MIN(offset + size - at, worker->buffer_size);
        ssize_t written;

        pattern_fill(worker->pattern, worker->buffer, worker_file_id(worker, file), at, part);
        written = pwrite(fd, worker->buffer->bytes, part, (off_t)at);
        if (written != (ssize_t)part)
            return written < 0 ? -errno : -ENOSPC;
        if (job_is_interrupted)
            return -EINTR;
        if (worker->is_preparing && (worker->shift.bytes += part) >= PREPARED_PER_PASS &&
            !worker_next_pass(worker))
            return -ECANCELED;
    }
    return (int64_t)size;
}

int worker_make_file(struct worker *worker, unsigned file, uint64_t size, bool syncs)
{
    int fd = worker_open(worker, file, O_WRONLY | O_CREAT | O_EXCL);
    const int64_t written = fd < 0 ? fd : worker_write(worker, fd, file, 0, size);

    return close_after(fd, written < 0 ? (int)written : errno_unless(!syncs || fsync(fd) == 0));
}

int worker_make_one_file(struct worker *worker)
{
    return worker_make_file(worker, 0, worker->blocks * worker->block, false);
}

/* On a slow device, starting up may take as long as the pass itself and no longer. */
static bool is_lead_in_over(const struct worker *worker)
{
    const uint64_t ns = monotonic_ns() - worker->shift.began_ns;

    return ns >= worker->pass.lead_in_ns &&
           (worker->shift.lead_in_operations >= worker->start_up_operations ||
            ns >= worker->pass.lead_in_ns + worker->pass.length_ns);
}

static bool has_used_up_file(const struct worker *worker)
{
    const uint64_t rest = worker->file_operations - worker->start_up_operations;
    const uint64_t most = worker->start_up_operations +
                          (worker->pass.is_brief ? MAX(rest / BRIEF_TURNS_IN_ONE, 1U) : rest);

    return worker->file_operations &&
           worker->shift.lead_in_operations + worker->shift.operations >= most;
}

void worker_count(struct worker *worker, uint64_t began_ns, uint64_t bytes)
{
    struct shift_record *shift = &worker->shift;

    /* The clock runs from when the first thread counts, so all that ends after that is work. */
    if (!shift->is_counting && *worker->is_load_counting)
        worker_begin_counting(worker);
    if (shift->is_counting) {
        meter_count(&worker->meter, began_ns, bytes);
        shift->operations++;
        shift->bytes += bytes;
    } else {
        shift->lead_in_operations++;
        shift->lead_in_bytes += bytes;
    }
    shift->is_used_up = has_used_up_file(worker);
    if (!shift->is_counting && is_lead_in_over(worker)) {
        worker_begin_counting(worker);
        *worker->is_load_counting = true;
    }
}

bool worker_goes_on(const struct worker *worker)
{
    const struct shift_record *shift = &worker->shift;
    const struct pass *pass = &worker->pass;

    if (job_is_interrupted || shift->is_used_up)
        return false;
    if (worker->job->workload->has_fixed_work || !shift->operations)
        return true;
    return worker->meter.ended_ns - shift->counted_from_ns < pass->length_ns &&
           (!pass->most_operations || shift->operations < pass->most_operations);
}

/* Goes on to the next pass if need be. Returns false if there is none. */
static bool await_operation(struct worker *worker, uint64_t *due_ns)
{
    while (worker->pass.rate ? !arrivals_await(worker->arrivals, due_ns) : !worker_goes_on(worker))
        if (!worker_next_pass(worker))
            return false;
    if (!worker->pass.rate)
        *due_ns = monotonic_ns();
    return true;
}

static void end_arrival(const struct worker *worker)
{
    const struct shift_record *shift = &worker->shift;
    const bool is_overdue = shift->operations && worker->meter.ended_ns - shift->counted_from_ns >=
                                                     LONGEST_PACED_PASS * worker->pass.length_ns;

    if (job_is_interrupted || shift->is_used_up || is_overdue)
        arrivals_close(worker->arrivals);
    arrivals_end_one(worker->arrivals, !worker_goes_on(worker));
}

int worker_repeat(struct worker *worker, worker_step *step, void *context, uint64_t limit)
{
    uint64_t due_ns;

    for (uint64_t number = 0; number < limit && await_operation(worker, &due_ns); number++) {
        const int64_t bytes = step(worker, context, number);

        if (bytes < 0)
            return (int)bytes;
        worker_count(worker, due_ns, (uint64_t)bytes);
        if (worker->pass.rate)
            end_arrival(worker);
    }
    return 0;
}
