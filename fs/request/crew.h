/*
 * Threads that help with the cipher's work on one large request while cores are spare. The work's
 * owner takes slices too, so it gets done with no helper at all, as in the offline commands.
 */
#pragma once

#include "fs/request/request.h"

#include <stdatomic.h>

#define CREW_MAX_SLICES 32

/* The work is shared out in slices. The first of a write can be written during the next. */
#define SLICE_BLOCKS 16

/*
 * On its owner's stack. The owner sets the first five members, and the rest to zero. To leave
 * out the first slices, it also marks those as claimed and finished.
 */
struct crew_job {
    struct request *req;
    struct crew *crew; /* NULL to do without helpers */
    int (*work)(const void *context, struct cipher_state *ciphers, size_t slice);
    const void *context;
    size_t slices;

    atomic_size_t claimed;
    atomic_uint finished; /* a bit for each slice */
    atomic_int error;
    unsigned helpers; /* a bit for each that was called */
};

/* Helpers start on demand. Without memory this gives NULL, and jobs do without them. */
struct crew *crew_hire(unsigned cores);

/* No job may be running. Ignores NULL. */
void crew_dismiss(struct crew *crew);

/* Always pair with crew_end(), which abandons the slices that are not begun. */
void crew_begin(struct crew_job *job);
void crew_end(struct crew_job *job);

/* Works until the first `slices` are finished. Returns how many are, or the first error. */
int crew_await(struct crew_job *job, size_t slices);
