#include "fs/backing/pieces.h"

#include <errno.h>
#include <sys/param.h>

/* Each piece costs a system call and a request to the device, which smaller ones do not repay. */
#define LEAST_BYTES ((size_t)512 << 10)

/* A modelled device makes the calling thread wait, so nothing could overlap there. */
bool pieces_pay(struct request *req, const struct backing_file *file, size_t length,
                uint64_t offset)
{
    return length >= LEAST_BYTES && (length | offset) % IO_ALIGNMENT == 0 && file->direct_fd >= 0 &&
           req->backing->engine->start && !req->backing->delay.has_device;
}

void pieces_start(struct request *req, struct pieces *pieces, enum transfer_kind kind, size_t end)
{
    struct transfer *transfer = &pieces->transfers[pieces->started++];

    *transfer = (struct transfer){.kind = kind,
                                  .fd = pieces->file->direct_fd,
                                  .into = pieces->buffer + pieces->started_bytes,
                                  .length = end - pieces->started_bytes,
                                  .offset = pieces->offset + pieces->started_bytes};
    pieces->started_bytes = end;
    account_start(&req->span);
    req->backing->engine->start(&req->ring, transfer);
    account_backing(&req->span);
}

/* The usual way goes on after a short transfer, and so learns the reason for it. */
static int move_rest(struct request *req, const struct pieces *pieces,
                     const struct transfer *transfer, size_t *moved)
{
    uint8_t *rest = (uint8_t *)transfer->into + *moved;
    const size_t length = transfer->length - *moved;
    size_t written = 0;
    ssize_t result;

    if (transfer->kind == TRANSFER_WRITE) {
        result =
            backing_write(req, pieces->file, rest, length, transfer->offset + *moved, &written);
        *moved += written;
        return (int)result;
    }
    result = backing_read(req, pieces->file, rest, length, transfer->offset + *moved);
    *moved += (size_t)MAX(result, 0);
    return result < 0 ? (int)result : (size_t)result < length ? -EBADMSG : 0;
}

int pieces_finish(struct request *req, struct pieces *pieces, size_t *end)
{
    struct transfer *transfer = &pieces->transfers[pieces->finished++];
    size_t moved;
    int err;

    backing_await(req, transfer);
    moved = (size_t)MAX(transfer->result, 0);
    err = (int)MIN(transfer->result, 0);
    if (!err && moved < transfer->length)
        err = move_rest(req, pieces, transfer, &moved);
    *end = transfer->offset - pieces->offset + moved;
    return err;
}
