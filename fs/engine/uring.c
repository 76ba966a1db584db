/* Each request has its own ring: no lock, and a completion belongs to the batch at hand. */
#include "fs/engine/engine.h"

#include <errno.h>
#include <liburing.h>
#include <stdlib.h>

static int uring_open(struct io_uring **out)
{
    struct io_uring *ring = malloc(sizeof(*ring));
    int err = ring ? io_uring_queue_init(ENGINE_MAX_BATCH, ring, 0) : -ENOMEM;

    if (err)
        free(ring);
    *out = err ? NULL : ring;
    return err;
}

void uring_close(struct io_uring **ring)
{
    if (*ring)
        io_uring_queue_exit(*ring);
    free(*ring);
    *ring = NULL;
}

int uring_probe(void)
{
    struct io_uring *ring;
    int err = uring_open(&ring);

    uring_close(&ring);
    return err;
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
static void await_completion(struct io_uring *ring)
{
    struct io_uring_cqe *cqe;
    struct transfer *transfer;

    while (io_uring_wait_cqe(ring, &cqe) != 0)
        continue;
    transfer = io_uring_cqe_get_data(cqe);
    transfer->result = cqe->res;
    io_uring_cqe_seen(ring, cqe);
}

static void run(struct io_uring **ring, struct transfer *batch, size_t count)
{
    int status = *ring ? 0 : uring_open(ring);
    size_t submitted;

    if (status == 0) {
        for (size_t i = 0; i < count; i++)
            prepare(io_uring_get_sqe(*ring), &batch[i]);
        do
            status = io_uring_submit_and_wait(*ring, (unsigned)count);
        while (status == -EINTR);
    }
    submitted = status > 0 ? (size_t)status : 0;
    for (size_t i = 0; i < submitted; i++)
        await_completion(*ring);
    if (submitted == count)
        return;

    /* The rest must not be left in the ring for a later batch to submit. */
    uring_close(ring);
    for (size_t i = submitted; i < count; i++)
        batch[i].result = status < 0 ? status : -EIO;
}

const struct engine uring_engine = {"uring", run};
