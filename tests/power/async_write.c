/*
 * usage: async_write aio|uring FD OFFSET RWF_FLAGS [sync]
 *
 * Writes its standard input to a descriptor that it has inherited, by Linux's AIO or by io_uring,
 * and waits for the completion. With "sync", an fdatasync follows by the same means.
 */
#include <liburing.h>
#include <linux/aio_abi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Both return the operation's result, or -1 if it could not be made. */
typedef long submitter(struct iocb *operation);

static long by_aio(struct iocb *operation)
{
    static aio_context_t context;
    struct io_event event;

    if ((!context && syscall(SYS_io_setup, 1, &context) != 0) ||
        syscall(SYS_io_submit, context, 1, &operation) != 1 ||
        syscall(SYS_io_getevents, context, 1, 1, &event, NULL) != 1)
        return -1;
    return (long)event.res;
}

static _Alignas(4096) char data[1 << 20];

static long by_uring(struct iocb *operation)
{
    const int fd = (int)operation->aio_fildes;
    struct io_uring_sqe *sqe;
    struct io_uring_cqe *cqe;
    struct io_uring ring;
    long result = -1;

    if (io_uring_queue_init(1, &ring, 0) != 0)
        return -1;
    sqe = io_uring_get_sqe(&ring);
    if (operation->aio_lio_opcode == IOCB_CMD_FDSYNC) {
        io_uring_prep_fsync(sqe, fd, IORING_FSYNC_DATASYNC);
    } else {
        io_uring_prep_write(sqe, fd, data, (unsigned)operation->aio_nbytes,
                            (__u64)operation->aio_offset);
        sqe->rw_flags = operation->aio_rw_flags;
    }
    if (io_uring_submit(&ring) == 1 && io_uring_wait_cqe(&ring, &cqe) == 0)
        result = cqe->res;
    io_uring_queue_exit(&ring);
    return result;
}

int main(int argc, char **argv)
{
    struct iocb write = {.aio_lio_opcode = IOCB_CMD_PWRITE, .aio_buf = (uintptr_t)data};
    struct iocb sync = {.aio_lio_opcode = IOCB_CMD_FDSYNC};
    submitter *submit;

    if (argc < 5) {
        fputs("usage: async_write aio|uring FD OFFSET RWF_FLAGS [sync]\n", stderr);
        return 2;
    }
    submit = strcmp(argv[1], "aio") == 0 ? by_aio : by_uring;
    write.aio_fildes = sync.aio_fildes = (__u32)strtoul(argv[2], NULL, 10);
    write.aio_offset = strtoll(argv[3], NULL, 10);
    write.aio_rw_flags = (int)strtol(argv[4], NULL, 10);
    write.aio_nbytes = fread(data, 1, sizeof(data), stdin);
    return submit(&write) != (long)write.aio_nbytes || (argc > 5 && submit(&sync) != 0);
}
