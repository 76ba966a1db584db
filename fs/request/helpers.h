/*
 * Threads that help with the cipher's work on one large request while cores are spare. The work's
 * owner takes chunks too, so it gets done with no helper at all, as in the offline commands.
 */
#pragma once

#include "fs/request/request.h"

#include <stdatomic.h>

#define MAX_CHUNKS 32

/* The work is shared out in chunks. The first of a write can be written during the next. */
#define CHUNK_BLOCKS 16

/*
 * On its owner's stack. The owner sets the first five members, and the rest to zero. To leave
 * out the first chunks, it also marks those as claimed and finished.
 */
struct parallel_job {
    struct request *req;
    struct helper_pool *pool; /* NULL to do without helpers */
    int (*work)(const void *context, struct cipher_state *ciphers, size_t chunk);
    const void *context;
    size_t chunks;

    atomic_size_t claimed;
    atomic_uint finished; /* a bit for each chunk */
    atomic_int error;
    unsigned helpers; /* a bit for each that was called */
};

/* Helpers start on demand. Without memory this gives NULL, and jobs do without them. */
struct helper_pool *helper_pool_new(unsigned cores);

/* No job may be running. The first ends the threads, which wipes their keys. Both ignore NULL. */
void helper_pool_stop(struct helper_pool *pool);
void helper_pool_free(struct helper_pool *pool);

/* Always pair with job_end(), which abandons the chunks that are not begun. */
void job_begin(struct parallel_job *job);
void job_end(struct parallel_job *job);

/* Works until the first `chunks` are finished. Returns how many are, or the first error. */
int job_await(struct parallel_job *job, size_t chunks);
