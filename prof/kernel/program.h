/* Loads one of measfs's eBPF programs, and attaches it to the kernel's tracepoints. */
#pragma once

#include "base/error.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/sysmacros.h>
#include <sys/types.h>

#define PROGRAM_HOOKS 4
#define EVENT_FIELDS  3

enum program_object {
    TRANSPORT_PROGRAM, /* transport/sampler.bpf.c */
    BLOCK_PROGRAM,     /* below/block.bpf.c */
};

struct hook {
    const char *function;
    const char *event; /* as in "fuse/fuse_request_end"; NULL if the function's section says it */
    bool is_optional;  /* older kernels lack the event */
};

struct program_order {
    enum program_object object;
    const char *subject;              /* what the tracepoints are about, for an error */
    size_t state_size;                /* of the program's one variable */
    struct hook hooks[PROGRAM_HOOKS]; /* up to the first without a function */

    /* What the program expects of every event's record, as the event's format file words it. */
    const char *fields[EVENT_FIELDS];
};

struct program;

/* Returns 0 or a negative errno. The program's variable begins as zeros. */
int program_start(const struct program_order *order, struct program **out, struct error *error);

/* Ignores NULL. */
void program_stop(struct program *program);

/* The program's variable, which the kernel changes at any time. */
void *program_state(const struct program *program);

/* A device's number as tracepoints have it. */
static inline uint32_t kernel_device(dev_t device)
{
    return major(device) << 20 | minor(device);
}
