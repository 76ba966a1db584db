/* One ring per thread: no lock, and a completion always belongs to the batch at hand. */
#include "fs/backing/engine.h"

#include <errno.h>
#include <liburing.h>
#include <stdbool.h>

static _Thread_local struct io_uring ring;
static _Thread_local bool has_ring;

static int setup(void)
{
    int err = has_ring ? 0 : io_uring_queue_init(ENGINE_MAX_BATCH, &ring, 0);

    has_ring = err == 0;
    return err;
}

static void cleanup(void)
{
    if (has_ring)
        io_uring_queue_exit(&ring);
    has_ring = false;
}

static void prepare(struct io_uring_sqe *sqe, struct transfer *transfer)
{
    unsigned length = (unsigned)transfer->length;

    if (transfer->kind == TRANSFER_READ)
        io_uring_prep_read(sqe, transfer->fd, transfer->into, length, transfer->offset);
    else if (transfer->kind == TRANSFER_WRITE)
        io_uring_prep_write(sqe, transfer->fd, transfer->from, length, transfer->offset);
    else
        io_uring_prep_fsync(sqe, transfer->fd,
                            transfer->kind == TRANSFER_FDATASYNC ? IORING_FSYNC_DATASYNC : 0);
    io_uring_sqe_set_data(sqe, transfer);
}

/* The kernel owns a submitted buffer until its completion, so there is no giving up here. */
static void await_completion(void)
{
    struct io_uring_cqe *cqe;
    struct transfer *transfer;

    while (io_uring_wait_cqe(&ring, &cqe) != 0)
        continue;
    transfer = io_uring_cqe_get_data(cqe);
    transfer->result = cqe->res;
    io_uring_cqe_seen(&ring, cqe);
}

static void run(struct transfer *batch, size_t count)
{
    int status = setup();
    size_t submitted;

    if (status == 0) {
        for (size_t i = 0; i < count; i++)
            prepare(io_uring_get_sqe(&ring), &batch[i]);
        do
            status = io_uring_submit_and_wait(&ring, (unsigned)count);
        while (status == -EINTR);
    }
    submitted = status > 0 ? (size_t)status : 0;
    for (size_t i = 0; i < submitted; i++)
        await_completion();
    if (submitted == count)
        return;

    /* The rest must not be left in the ring for a later batch to submit. */
    cleanup();
    for (size_t i = submitted; i < count; i++)
        batch[i].result = status < 0 ? status : -EIO;
}

const struct engine uring_engine = {"uring", run, setup, cleanup};
