/*
 * Threads that help with one large piece of CPU work while cores are spare. The work's owner takes
 * slices too, so it gets done with no helper at all, as in the offline commands.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define CREW_MAX_SLICES 32

/* On its owner's stack. The owner sets the first three members, and the rest to zero. */
struct crew_job {
    int (*work)(const void *context, size_t slice); /* gives 0 or a negative errno */
    const void *context;
    size_t slices;

    atomic_size_t claimed;
    atomic_uint finished; /* a bit for each slice */
    atomic_int error;
    _Atomic uint64_t helped_ticks;
    unsigned helpers; /* a bit for each that was called */
};

/* Helpers start on demand, and call `cleanup` as they end. No job may overlap these two calls. */
void crew_hire(unsigned cores, void (*cleanup)(void));
void crew_dismiss(void);

/* Always pair with crew_end(). */
void crew_begin(struct crew_job *job);

/* Works until the first `slices` are finished. Returns how many are, or the first error. */
int crew_await(struct crew_job *job, size_t slices);

/* Abandons the slices that are not begun. Returns how long the helpers worked, in ticks. */
uint64_t crew_end(struct crew_job *job);
