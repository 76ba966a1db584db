/* The two ways to move file data: plain system calls and io_uring. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#define ENGINE_MAX_BATCH 4

enum transfer_kind {
    TRANSFER_READ,
    TRANSFER_WRITE,
    TRANSFER_FSYNC,
    TRANSFER_FDATASYNC,
};

struct transfer {
    enum transfer_kind kind;
    int fd;
    union {
        void *into;
        const void *from;
    };
    size_t length;
    uint64_t offset;
    ssize_t result; /* as the system call's, with a negative errno on failure */
};

struct io_uring;

struct engine {
    const char *name;

    /*
     * Runs one transfer, or up to ENGINE_MAX_BATCH reads and writes in any order, and returns when
     * all have ended. The caller keeps `*ring`, which starts as NULL, from one batch to the next.
     */
    void (*run)(struct io_uring **ring, struct transfer *batch, size_t count);

    /*
     * These are NULL if the engine cannot let a read or write go on by itself. Up to
     * ENGINE_MAX_BATCH may be started, and each must stay in place until it has been finished.
     */
    void (*start)(struct io_uring **ring, struct transfer *transfer);
    void (*finish)(struct io_uring **ring, const struct transfer *transfer);
};

extern const struct engine sync_engine;
extern const struct engine uring_engine;

void uring_close(struct io_uring **ring);

/* Returns 0 if the kernel lets us have a ring, or else its refusal as a negative errno. */
int uring_probe(void);
