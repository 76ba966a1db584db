#include "workloads/load/worker.h"

#include <stdio.h>

/* Little enough for all sides to get equally good memory. A disk places a file at its flush. */
#define PREPARED_PER_TURN (2 * MIB)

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
    int fd = openat(
        worker->dir_fd, worker_file_name(worker, file).text,
        flags | O_CLOEXEC | (worker->job->is_direct && !worker->is_preparing ? O_DIRECT : 0), 0600);

    return fd < 0 ? -errno : fd;
}

int64_t worker_read(struct worker *worker, int fd, unsigned file, uint64_t offset, uint64_t size)
{
    worker->buffer->filled = 0;
    for (uint64_t at = offset; at < offset + size; at += worker->buffer_size) {
        const size_t part = MIN(offset + size - at, worker->buffer_size);
        const ssize_t got = pread(fd, worker->buffer->bytes, part, (off_t)at);

        if (got < 0)
            return -errno;
        if (got != (ssize_t)part || !pattern_matches(worker->pattern, worker->buffer->bytes,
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

        pattern_fill(worker->pattern, worker->buffer, worker_file_id(worker, file), at, part);
        written = pwrite(fd, worker->buffer->bytes, part, (off_t)at);
        if (written != (ssize_t)part)
            return written < 0 ? -errno : -ENOSPC;
        if (job_is_interrupted)
            return -EINTR;
        if (worker->is_preparing && (worker->shift.bytes += part) >= PREPARED_PER_TURN &&
            !worker_next_turn(worker))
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

void worker_count(struct worker *worker, uint64_t began_ns, uint64_t bytes)
{
    struct shift_record *shift = &worker->shift;

    if (shift->is_counting) {
        meter_count(&worker->meter, began_ns, bytes);
        shift->operations++;
        shift->bytes += bytes;
        return;
    }
    shift->lead_in_operations++;
    shift->lead_in_bytes += bytes;
    if (monotonic_ns() - shift->began_ns >= worker->turn.lead_in_ns)
        worker_begin_counting(worker);
}

bool worker_goes_on(const struct worker *worker)
{
    const struct shift_record *shift = &worker->shift;

    return !job_is_interrupted && !shift->has_read_all &&
           (!worker->most_per_turn || shift->operations < worker->most_per_turn) &&
           (worker->job->workload->has_fixed_work || !shift->operations ||
            (worker->meter.ended_ns - shift->counted_from_ns < worker->turn.length_ns &&
             (!worker->turn.most_operations || shift->operations < worker->turn.most_operations)));
}

int worker_repeat(struct worker *worker, worker_step *step, void *context, uint64_t limit)
{
    for (uint64_t number = 0;
         number < limit && (worker_goes_on(worker) || worker_next_turn(worker)); number++) {
        const uint64_t began_ns = monotonic_ns();
        const int64_t bytes = step(worker, context, number);

        if (bytes < 0)
            return (int)bytes;
        worker_count(worker, began_ns, (uint64_t)bytes);
    }
    return 0;
}
