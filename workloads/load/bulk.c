/* The bulk writer of the workload "bystander". Its readers are those of rand-read. */
#include "workloads/load/worker.h"

/* The readers have the number 0. */
#define BULK_FILE 1

static uint64_t bulk_bytes_of(const struct worker *worker)
{
    return roundup(worker->job->parameters.size, MIB);
}

int bulk_prepare(struct worker *worker)
{
    return worker_make_file(worker, BULK_FILE, bulk_bytes_of(worker), false);
}

/*
 * It writes its whole file and then syncs that, as a copy or a backup does.
 * The readers suffer while that burst is being encrypted and written.
 */
static int write_while_read(struct worker *worker, int fd)
{
    const uint64_t began_ns = monotonic_ns();
    uint64_t written = 0;

    do {
        for (uint64_t at = 0;
             at < bulk_bytes_of(worker) && (!written || !arrivals_are_closed(worker->arrivals));
             at += MIB) {
            const int64_t result = worker_write(worker, fd, BULK_FILE, at, MIB);

            if (result < 0)
                return (int)result;
            written += MIB;
        }
        if (fsync(fd) != 0)
            return -errno;
    } while (!arrivals_are_closed(worker->arrivals));
    worker->shift.report.bulk_mb_s = (double)written * 1e3 / (double)(monotonic_ns() - began_ns);
    return 0;
}

int bulk_write(struct worker *worker)
{
    const int fd = worker_open(worker, BULK_FILE, O_WRONLY);

    return fd < 0 ? fd : close_after(fd, write_while_read(worker, fd));
}
