/* One kind of operation at a time. */
#include "base/pages.h"
#include "workloads/load/worker.h"

#include <liburing.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Its multiples visit every block once, each far from the last. */
#define SCATTERING_PRIME UINT64_C(2654435761)

/*
 * A cold pass at random offsets touches one block in so many. With more, the kernel would join
 * neighbours into large requests, as it cannot in a file that is much larger than memory.
 */
#define SPARSENESS 8

/*
 * Reading a cold file in order is slow until the kernel's read-ahead has grown, and fast at the
 * end, where all has been read ahead. A sustained load has neither, so a pass counts only the
 * middle.
 */
#define START_UP_BYTES (16 * MIB)
#define UNREAD_END     8 /* one block in so many */

/* The style of a stream that does not read. */
#define WRITES 1

struct stream {
    struct worker *worker;
    int fd;
    bool writes;
    uint64_t issued;
    uint64_t pass;  /* the worker's, in which the last of those was */
    bool was_brief; /* that pass, if it was cold */
};

/* One place in the queue. */
struct slot {
    struct pattern_buffer buffer;
    uint64_t offset;
    uint64_t began_ns;
};

static bool reads_cold(const struct job *job)
{
    return job->parameters.cache == CACHING_COLD && job->workload->style != WRITES;
}

static uint64_t pass_of_stream(const struct job *job)
{
    const struct parameters *set = &job->parameters;
    const uint64_t blocks = job_blocks(job);

    if (set->cache == CACHING_COLD && job->workload->is_random)
        return MAX(blocks / SPARSENESS, 1U);
    if (reads_cold(job))
        return blocks - blocks / UNREAD_END;
    /* More writes would overwrite each other in the cache, and never reach the disk. */
    return set->sync == SYNCING_END && set->cache != CACHING_DIRECT ? blocks : 0;
}

/*
 * A pass that ran out of time in the first half of its file is continued, so that more than the
 * start of a large file is read. Any other goes back to the start now, so that the seek falls into
 * the lead-in. A cold pass ends at the same place wherever it began, so a brief one is not
 * continued.
 */
static void begin_reading_in_order(struct stream *stream)
{
    struct worker *worker = stream->worker;

    if (stream->was_brief || stream->issued >= worker->blocks / 2)
        stream->issued = 0;
    stream->pass = worker->passes;
    if (reads_cold(worker->job)) {
        stream->was_brief = worker->pass.is_brief;
        worker->file_operations = pass_of_stream(worker->job) - stream->issued;
    }
}

static uint64_t next_offset(struct stream *stream)
{
    struct worker *worker = stream->worker;
    const struct job *job = worker->job;
    uint64_t block;

    if (!stream->writes && !job->workload->is_random && stream->pass != worker->passes)
        begin_reading_in_order(stream);
    block = stream->issued++;
    if (job->workload->is_random)
        block = reads_cold(job) ? block * SCATTERING_PRIME : random_next(&worker->random);
    return block % worker->blocks * worker->block;
}

static int64_t transfer_block(struct worker *worker, void *context, uint64_t number)
{
    struct stream *stream = context;

    return (stream->writes ? worker_write : worker_read)(worker, stream->fd, 0, next_offset(stream),
                                                         worker->block);
}

static void enqueue(struct stream *stream, struct io_uring *ring, struct slot *slot)
{
    const struct worker *worker = stream->worker;
    const unsigned size = (unsigned)worker->block;
    struct io_uring_sqe *sqe = io_uring_get_sqe(ring);

    slot->offset = next_offset(stream);
    slot->began_ns = monotonic_ns();
    if (stream->writes) {
        pattern_fill(worker->pattern, &slot->buffer, worker_file_id(worker, 0), slot->offset, size);
        io_uring_prep_write(sqe, stream->fd, slot->buffer.bytes, size, slot->offset);
    } else {
        io_uring_prep_read(sqe, stream->fd, slot->buffer.bytes, size, slot->offset);
    }
    io_uring_sqe_set_data(sqe, slot);
}

static int check_completion(const struct stream *stream, const struct slot *slot, int result)
{
    const struct worker *worker = stream->worker;

    if (result < 0)
        return result;
    if ((uint64_t)result != worker->block)
        return stream->writes ? -ENOSPC : JOB_WRONG_DATA;
    if (!stream->writes &&
        !worker_read_right(worker, slot->buffer.bytes, 0, slot->offset, (size_t)result))
        return JOB_WRONG_DATA;
    return 0;
}

/* Also after a failure, all that is in flight is waited for: the kernel owns those buffers. */
static int keep_queue_full(struct stream *stream, struct io_uring *ring, struct slot *slots)
{
    struct worker *worker = stream->worker;
    unsigned in_flight = (unsigned)worker->job->parameters.queue_depth;
    int err = 0;

    for (unsigned i = 0; i < in_flight; i++)
        enqueue(stream, ring, &slots[i]);
    while (in_flight) {
        struct io_uring_cqe *cqe;
        struct slot *slot;
        int status = io_uring_submit_and_wait(ring, 1);

        if (status < 0 && status != -EINTR)
            return status;
        if (io_uring_peek_cqe(ring, &cqe) != 0)
            continue;
        slot = io_uring_cqe_get_data(cqe);
        err = err ? err : check_completion(stream, slot, cqe->res);
        io_uring_cqe_seen(ring, cqe);
        worker_count(worker, slot->began_ns, worker->block);
        if (!err && worker_goes_on(worker))
            enqueue(stream, ring, slot);
        else
            in_flight--;
    }
    return err;
}

static int run_queued(struct stream *stream)
{
    const unsigned depth = (unsigned)stream->worker->job->parameters.queue_depth;
    uint8_t *memory = contiguous_alloc(stream->worker->block * depth);
    struct slot slots[JOB_MAX_QUEUE_DEPTH];
    struct io_uring ring;
    int err = memory ? io_uring_queue_init(depth, &ring, 0) : -ENOMEM;

    if (!err) {
        for (unsigned i = 0; i < depth; i++)
            slots[i] = (struct slot){.buffer.bytes = memory + i * stream->worker->block};
        do
            err = keep_queue_full(stream, &ring, slots);
        while (!err && worker_next_pass(stream->worker));
        io_uring_queue_exit(&ring);
    }
    free(memory);
    return err;
}

static int run_stream(struct worker *worker)
{
    const struct job *job = worker->job;
    const bool writes = job->workload->style == WRITES, is_random = job->workload->is_random;
    const int sync_flag = job->parameters.sync == SYNCING_EACH ? O_DSYNC : 0;
    const int fd = worker_open(worker, 0, writes ? O_WRONLY | sync_flag : O_RDONLY);
    struct stream stream = {.worker = worker, .fd = fd, .writes = writes};
    int err;

    if (fd < 0)
        return fd;
    /* As fio and cp do. It decides how far the kernel reads ahead. */
    posix_fadvise(fd, 0, 0, is_random ? POSIX_FADV_RANDOM : POSIX_FADV_SEQUENTIAL);
    worker->flushed_fd = job->parameters.sync == SYNCING_END ? fd : -1;
    worker->file_operations = pass_of_stream(job);
    if (reads_cold(job) && !is_random)
        worker->start_up_operations = MIN(START_UP_BYTES / worker->block, worker->blocks / 4);
    err = job->parameters.queue_depth > 1
              ? run_queued(&stream)
              : worker_repeat(worker, transfer_block, &stream, UINT64_MAX);
    return close_after(fd, err);
}

static int64_t metadata_step(struct worker *worker, void *context, uint64_t number)
{
    const struct file_name first = worker_file_name(worker, 0),
                           second = worker_file_name(worker, 1);
    const int dir_fd = worker->dir_fd;
    struct stat attr;

    switch (number % 7) {
    case 0:
        return worker_make_file(worker, 0, 0, false);
    case 1:
        return errno_unless(fchmodat(dir_fd, first.text, 0640, 0) == 0);
    case 2:
        return errno_unless(renameat(dir_fd, first.text, dir_fd, second.text) == 0);
    case 3:
        return errno_unless(fstatat(dir_fd, second.text, &attr, 0) == 0);
    case 4:
        return errno_unless(unlinkat(dir_fd, second.text, 0) == 0);
    case 5:
        return errno_unless(mkdirat(dir_fd, first.text, 0700) == 0);
    default:
        return errno_unless(unlinkat(dir_fd, first.text, AT_REMOVEDIR) == 0);
    }
}

static int churn_metadata(struct worker *worker)
{
    return worker_repeat(worker, metadata_step, NULL, UINT64_MAX);
}

#define READING (USES_BLOCK | USES_THREADS | USES_QUEUE | USES_SIZE | USES_RATE)
#define WRITING (READING | USES_SYNC)

#define STREAM                                                                                     \
    .has_one_file = true, .pass_of = pass_of_stream, .prepare = worker_make_one_file,              \
    .run = run_stream

const struct workload micro_workloads[] = {
    {"seq-read", "MB/s", READING, MIB, .flushing = FLUSH_NOTHING, STREAM},
    {"seq-write", "MB/s", WRITING, MIB, .flushing = FLUSH_OWN, STREAM, .style = WRITES},
    {"rand-read", "ops/s", READING, 4096, .flushing = FLUSH_NOTHING, .is_random = true, STREAM},
    {"rand-write", "ops/s", WRITING, 4096, .flushing = FLUSH_OWN, .is_random = true, STREAM,
     .style = WRITES},
    {"bystander", "ops/s", READING & ~USES_QUEUE, 4096, 256 * MIB, FLUSH_OWN, .is_random = true,
     .pass_of = pass_of_stream, .prepare = worker_make_one_file, .run = run_stream,
     .default_rate = 100, .prepare_bulk = bulk_prepare, .run_bulk = bulk_write},
    {"metadata", "ops/s", USES_THREADS | USES_RATE, .run = churn_metadata},
    {0},
};
