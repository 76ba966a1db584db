#include "fs/engine/engine.h"

#include <errno.h>
#include <unistd.h>

static ssize_t call(const struct transfer *transfer)
{
    switch (transfer->kind) {
    case TRANSFER_READ:
        return pread(transfer->fd, transfer->into, transfer->length, (off_t)transfer->offset);
    case TRANSFER_WRITE:
        return pwrite(transfer->fd, transfer->from, transfer->length, (off_t)transfer->offset);
    case TRANSFER_FSYNC:
        return fsync(transfer->fd);
    default:
        return fdatasync(transfer->fd);
    }
}

static void run(struct io_uring **ring, struct transfer *batch, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        ssize_t result = TEMP_FAILURE_RETRY(call(&batch[i]));

        batch[i].result = result < 0 ? -errno : result;
    }
}

const struct engine sync_engine = {"sync", run, NULL, NULL};
