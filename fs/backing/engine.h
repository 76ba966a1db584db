/*
 * The two ways to move file data: plain system calls and io_uring. For data.c and the device model.
 */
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

struct engine {
    const char *name;

    /* Runs up to ENGINE_MAX_BATCH transfers, in any order, and returns when all have ended. */
    void (*run)(struct transfer *batch, size_t count);

    /* Readies the calling thread, which run() otherwise does. Returns 0 or a negative errno. */
    int (*thread_setup)(void);
    void (*thread_cleanup)(void);
};

extern const struct engine sync_engine;
extern const struct engine uring_engine;
