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
     * Runs up to ENGINE_MAX_BATCH transfers, in any order, and returns when all have ended. The
     * caller keeps `*ring`, which starts as NULL, from one batch to the next.
     */
    void (*run)(struct io_uring **ring, struct transfer *batch, size_t count);
};

extern const struct engine sync_engine;
extern const struct engine uring_engine;

void uring_close(struct io_uring **ring);

/* Returns 0 if the kernel lets us have a ring, or else its refusal as a negative errno. */
int uring_probe(void);
