/* One kind of operation at a time. */
#include "workloads/load/worker.h"

#include <liburing.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define MIB (UINT64_C(1) << 20)

/* Its multiples visit every block once, each far from the last. */
#define SCATTERING_PRIME UINT64_C(2654435761)

struct stream {
    struct worker *worker;
    int fd;
    bool writes;
    bool is_random;
    uint64_t blocks;
    uint64_t issued;
};

/* One place in the queue. */
struct slot {
    struct pattern_buffer buffer;
    uint64_t offset;
    uint64_t began_ns;
};

/* A second pass would come from the page cache. */
static bool reads_once(const struct stream *stream)
{
    return stream->worker->job->is_cold && !stream->writes;
}

static bool goes_on(const struct stream *stream)
{
    return worker_goes_on(stream->worker) &&
           !(reads_once(stream) && stream->issued >= stream->blocks);
}

static uint64_t next_offset(struct stream *stream)
{
    uint64_t block = stream->issued++;

    if (stream->is_random)
        block =
            reads_once(stream) ? block * SCATTERING_PRIME : random_next(&stream->worker->random);
    return block % stream->blocks * stream->worker->job->block;
}

static int run_one_by_one(struct stream *stream)
{
    struct worker *worker = stream->worker;
    int err = 0;

    while (!err && goes_on(stream)) {
        const uint64_t began_ns = monotonic_ns();

        err = (stream->writes ? worker_write : worker_read)(
            worker, stream->fd, 0, next_offset(stream), worker->job->block);
        meter_count(&worker->meter, began_ns, worker->job->block);
    }
    return err;
}

static void enqueue(struct stream *stream, struct io_uring *ring, struct slot *slot)
{
    const struct worker *worker = stream->worker;
    const unsigned size = (unsigned)worker->job->block;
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
    if ((uint64_t)result != worker->job->block)
        return stream->writes ? -ENOSPC : JOB_WRONG_DATA;
    return stream->writes ||
                   pattern_matches(worker->pattern, slot->buffer.bytes, worker_file_id(worker, 0),
                                   slot->offset, worker->job->block)
               ? 0
               : JOB_WRONG_DATA;
}

/* Also after a failure, all that is in flight is waited for: the kernel owns those buffers. */
static int keep_queue_full(struct stream *stream, struct io_uring *ring, struct slot *slots)
{
    struct worker *worker = stream->worker;
    unsigned in_flight = worker->job->queue_depth;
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
        meter_count(&worker->meter, slot->began_ns, worker->job->block);
        if (!err && goes_on(stream))
            enqueue(stream, ring, slot);
        else
            in_flight--;
    }
    return err;
}

static int run_queued(struct stream *stream)
{
    const struct job *job = stream->worker->job;
    uint8_t *memory = aligned_alloc(PATTERN_PAGE, job->block * job->queue_depth);
    struct slot slots[JOB_MAX_QUEUE_DEPTH];
    struct io_uring ring;
    int err = memory ? io_uring_queue_init(job->queue_depth, &ring, 0) : -ENOMEM;

    if (!err) {
        for (unsigned i = 0; i < job->queue_depth; i++)
            slots[i] = (struct slot){.buffer.bytes = memory + i * job->block};
        err = keep_queue_full(stream, &ring, slots);
        io_uring_queue_exit(&ring);
    }
    free(memory);
    return err;
}

static int run_stream(struct worker *worker, bool writes, bool is_random)
{
    const struct job *job = worker->job;
    const int flags = writes ? O_WRONLY | (job->sync == SYNC_EACH ? O_DSYNC : 0) : O_RDONLY;
    struct stream stream = {worker,    worker_open(worker, 0, flags),     writes,
                            is_random, worker_share(worker) / job->block, 0};
    int err;

    if (stream.fd < 0)
        return stream.fd;
    err = job->queue_depth > 1 ? run_queued(&stream) : run_one_by_one(&stream);
    if (!err && writes && job->sync == SYNC_END)
        err = errno_unless(fsync(stream.fd) == 0);
    close(stream.fd);
    return err;
}

static int lay_out(struct worker *worker)
{
    return worker_make_file(worker, 0, worker_share(worker), false);
}

static int read_in_order(struct worker *worker)
{
    return run_stream(worker, false, false);
}

static int write_in_order(struct worker *worker)
{
    return run_stream(worker, true, false);
}

static int read_at_random(struct worker *worker)
{
    return run_stream(worker, false, true);
}

static int write_at_random(struct worker *worker)
{
    return run_stream(worker, true, true);
}

static int metadata_step(struct worker *worker, unsigned step)
{
    const struct file_name first = worker_file_name(worker, 0),
                           second = worker_file_name(worker, 1);
    const int dir_fd = worker->dir_fd;
    struct stat attr;

    switch (step % 7) {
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
    int err = 0;

    for (unsigned step = 0; !err && worker_goes_on(worker); step++) {
        const uint64_t began_ns = monotonic_ns();

        err = metadata_step(worker, step);
        meter_count(&worker->meter, began_ns, 0);
    }
    return err;
}

#define READING (USES_BLOCK | USES_THREADS | USES_QUEUE | USES_SIZE)
#define WRITING (READING | USES_SYNC)

const struct workload micro_workloads[] = {
    {"seq-read", "MB/s", READING, MIB, 64 * MIB, .prepare = lay_out, .run = read_in_order},
    {"seq-write", "MB/s", WRITING, MIB, 64 * MIB, .prepare = lay_out, .run = write_in_order},
    {"rand-read", "ops/s", READING, 4096, 64 * MIB, .prepare = lay_out, .run = read_at_random},
    {"rand-write", "ops/s", WRITING, 4096, 64 * MIB, .prepare = lay_out, .run = write_at_random},
    {"metadata", "ops/s", USES_THREADS, 4096, .run = churn_metadata},
    {0},
};
