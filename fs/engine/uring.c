/*
 * Each request has its own ring, so no lock is needed. The ring is for transfers that are to go on
 * beside something else. One that is only waited for is a plain system call, which is never slower.
 */
#include "fs/engine/engine.h"

#include <errno.h>
#include <liburing.h>
#include <stdbool.h>
#include <stdlib.h>

/* The result of a transfer that has not ended. No system call gives it. */
#define UNDER_WAY (-EINPROGRESS - 4096)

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

/* Linux before 5.6 gives a ring, but has neither these operations nor the probe. */
static bool has_transfers(struct io_uring *ring)
{
    struct io_uring_probe *probe = io_uring_get_probe_ring(ring);
    const bool has_both = probe && io_uring_opcode_supported(probe, IORING_OP_READ) &&
                          io_uring_opcode_supported(probe, IORING_OP_WRITE);

    io_uring_free_probe(probe);
    return has_both;
}

int uring_probe(void)
{
    struct io_uring *ring = NULL;
    int err = uring_open(&ring);

    if (!err && !has_transfers(ring))
        err = -EOPNOTSUPP;
    uring_close(&ring);
    return err;
}

/* Returns false if the kernel did not take it. */
static bool submit(struct io_uring *ring, struct transfer *transfer)
{
    struct io_uring_sqe *sqe = io_uring_get_sqe(ring);
    const unsigned length = (unsigned)transfer->length;

    if (!sqe)
        return false;
    if (transfer->kind == TRANSFER_READ)
        io_uring_prep_read(sqe, transfer->fd, transfer->into, length, transfer->offset);
    else
        io_uring_prep_write(sqe, transfer->fd, transfer->from, length, transfer->offset);
    io_uring_sqe_set_data(sqe, transfer);
    io_uring_submit(ring);
    if (io_uring_sq_ready(ring) == 0)
        return true;
    /* The entry stays in the ring, and a later submission must not carry it out. */
    io_uring_prep_nop(sqe);
    io_uring_sqe_set_data(sqe, NULL);
    return false;
}

static void start(struct io_uring **ring, struct transfer *transfer)
{
    transfer->result = UNDER_WAY;
    if ((!*ring && uring_open(ring) != 0) || !submit(*ring, transfer))
        sync_engine.run(ring, transfer, 1);
}

/* A plain system call would have waited, or found the means. */
static bool is_rings_own_failure(int result)
{
    return result == -EAGAIN || result == -ENOMEM || result == -EOPNOTSUPP || result == -ECANCELED;
}

/* The kernel owns a submitted buffer until its completion, so there is no giving up here. */
static void finish(struct io_uring **ring, const struct transfer *awaited)
{
    while (awaited->result == UNDER_WAY) {
        struct io_uring_cqe *cqe;
        struct transfer *transfer;

        if (io_uring_wait_cqe(*ring, &cqe) != 0)
            continue;
        transfer = io_uring_cqe_get_data(cqe);
        if (transfer && is_rings_own_failure(cqe->res))
            sync_engine.run(ring, transfer, 1);
        else if (transfer)
            transfer->result = cqe->res;
        io_uring_cqe_seen(*ring, cqe);
    }
}

/* The last one is made by this thread, which would otherwise only wait. */
static void run(struct io_uring **ring, struct transfer *batch, size_t count)
{
    for (size_t i = 0; i + 1 < count; i++)
        start(ring, &batch[i]);
    sync_engine.run(ring, &batch[count - 1], 1);
    for (size_t i = 0; i + 1 < count; i++)
        finish(ring, &batch[i]);
}

const struct engine uring_engine = {"uring", run, start, finish};
