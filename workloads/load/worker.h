/* One thread of a job, and the I/O that all generators share. Private to workloads/load/. */
#pragma once

#include "prof/clock.h"
#include "workloads/load/job.h"
#include "workloads/load/pattern.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>

struct worker {
    const struct job *job;
    const struct pattern *pattern;
    const char *directory;
    int dir_fd;
    unsigned index;
    uint64_t random;
    struct pattern_buffer buffer; /* a block or PATTERN_POOL_BYTES, whichever is more */
    struct meter meter;
    double reported_mb_s;

    int (*task)(struct worker *worker);
    pthread_t thread;
    int err;
};

/* The tables end with a NULL name. */
extern const struct workload micro_workloads[], macro_workloads[], external_workloads[];

/* Each thread has files of its own, by number. */
struct file_name {
    char text[32];
};

struct file_name worker_file_name(const struct worker *worker, unsigned file);
uint64_t worker_file_id(const struct worker *worker, unsigned file);
int worker_open(const struct worker *worker, unsigned file, int flags);

/* Both transfer everything or fail. A read is checked. */
int worker_read(struct worker *worker, int fd, unsigned file, uint64_t offset, uint64_t size);
int worker_write(struct worker *worker, int fd, unsigned file, uint64_t offset, uint64_t size);

/* Makes a file of `size` bytes anew. */
int worker_make_file(struct worker *worker, unsigned file, uint64_t size, bool syncs);

/* This thread's part of the data set: whole blocks, and at least one. */
uint64_t worker_share(const struct worker *worker);

static inline bool worker_goes_on(const struct worker *worker)
{
    return !job_is_interrupted &&
           worker->meter.ended_ns - worker->meter.started_ns < worker->job->duration_ns;
}

static inline uint64_t worker_pick(struct worker *worker, uint64_t count)
{
    return random_next(&worker->random) % count;
}

static inline int errno_unless(bool succeeded)
{
    return succeeded ? 0 : -errno;
}
