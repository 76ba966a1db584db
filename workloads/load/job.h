/* A workload with its parameters, run in a directory. Failures are negative errnos. */
#pragma once

#include "workloads/load/meter.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>

#define JOB_MAX_THREADS     256
#define JOB_MAX_QUEUE_DEPTH 256
#define JOB_MAX_BLOCK_BYTES (UINT64_C(16) << 20)

/* What a read that does not match the written data fails with. */
#define JOB_WRONG_DATA (-EILSEQ)

/* The parameters that a workload takes notice of. */
enum {
    USES_BLOCK = 1,
    USES_THREADS = 2,
    USES_QUEUE = 4,
    USES_SYNC = 8,
    USES_SIZE = 16,
};

/* Those that the workload takes no notice of are 0 or empty. */
struct parameters {
    uint64_t block_size, threads, queue_depth, size;
    const char *sync;  /* "end", "none" or "each" */
    const char *cache; /* "direct", "cold" or "warm" */
};

struct worker;

struct workload {
    const char *name;
    const char *unit; /* more is better: MB/s, ops/s or runs/s */
    unsigned uses;
    uint64_t default_block;
    uint64_t default_size;
    bool has_fixed_work; /* it ends when that is done, not after a duration */
    bool needs_cache;    /* it is about the page cache, and is never run without */
    bool is_external;    /* a user's program or trace, which cannot be made to use O_DIRECT */

    /* For each thread. The first may be NULL. */
    int (*prepare)(struct worker *worker);
    int (*run)(struct worker *worker);
    unsigned style; /* tells apart the workloads that share those functions */
};

struct job {
    const struct workload *workload;
    const char *argument; /* the path or command of an external workload */
    const char *variant;
    struct parameters parameters;
    bool is_direct;
    bool is_cold; /* a reader ends when it has read everything once */
    uint64_t duration_ns;
    uint64_t seed;
    void *context; /* for a workload of the caller's own */
};

struct job_outcome {
    struct meter meter;
    double seconds;       /* with any closing flush */
    double reported_mb_s; /* by a workload that measures itself; else 0 */
};

/* Set by a signal handler: whatever runs stops soon, with -EINTR. */
extern atomic_bool job_is_interrupted;

/* Takes "NAME" or "NAME=ARGUMENT". NULL if there is none of that name. */
const struct workload *workload_named(const char *text);

/* Makes the files that the job expects to find. */
int job_prepare(const struct job *job, const char *directory);
int job_run(const struct job *job, const char *directory, struct job_outcome *outcome);
