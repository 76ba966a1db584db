/* One thread of a job, and the I/O that all generators share. Private to workloads/load/. */
#pragma once

#include "base/clock.h"
#include "base/files.h"
#include "workloads/load/arrivals.h"
#include "workloads/load/job.h"
#include "workloads/load/pattern.h"

#include <pthread.h>
#include <sys/param.h>

/* What one thread has done in the present pass. */
struct shift_record {
    bool is_counting; /* the lead-in is over */
    bool is_used_up;  /* it has done all that its file allows in one pass */
    uint64_t began_ns;
    uint64_t counted_from_ns;
    uint64_t flushed_from_ns; /* 0 unless worker_next_pass() ended the pass */
    uint64_t ended_ns;
    uint64_t operations;
    uint64_t bytes;
    uint64_t lead_in_operations;
    uint64_t lead_in_bytes;
    struct own_report report;
};

struct worker {
    const struct job *job;
    const struct pattern *pattern;
    const char *directory;
    int dir_fd;
    unsigned index;
    uint64_t block;  /* in bytes */
    uint64_t blocks; /* this thread's part of the data set, and at least one */
    uint64_t random;
    struct pattern_buffer *buffer;
    size_t buffer_size; /* a block or more */
    struct meter meter;
    int flushed_fd;               /* synced at the end of each pass, unless -1 */
    uint64_t file_operations;     /* in one pass, which use up its file; 0 for no limit */
    uint64_t start_up_operations; /* the first of those, which belong to the lead-in */
    atomic_bool *is_load_counting;
    struct arrivals *arrivals; /* which all threads of a load at a rate share */
    struct pass pass;
    struct shift_record shift;
    uint64_t metered_ns; /* the load's earlier passes */
    bool is_preparing;
    struct error *error; /* for an external workload, which has one thread */

    /* For job.c alone. */
    struct load *load;
    worker_task *task;
    uint64_t passes;
    bool is_in_pass;
    bool is_done;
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

/* Both transfer everything and return `size`, or fail. A read is checked. */
int64_t worker_read(struct worker *worker, int fd, unsigned file, uint64_t offset, uint64_t size);
int64_t worker_write(struct worker *worker, int fd, unsigned file, uint64_t offset, uint64_t size);

/* Makes a file of `size` bytes anew. */
int worker_make_file(struct worker *worker, unsigned file, uint64_t size, bool syncs);

/* The preparation of a workload that has one file for each thread. It has the number 0. */
int worker_make_one_file(struct worker *worker);

/* The two tasks of a workload's bulk writer. */
int bulk_prepare(struct worker *worker);
int bulk_write(struct worker *worker);

static inline void worker_begin_counting(struct worker *worker)
{
    meter_resume(&worker->meter, worker->metered_ns);
    worker->shift.counted_from_ns = worker->meter.ended_ns;
    worker->shift.is_counting = true;
}

/* Counts an operation that began at `began_ns` and has just ended, unless this is the lead-in. */
void worker_count(struct worker *worker, uint64_t began_ns, uint64_t bytes);

/* Checks data that it has read from one of its files. */
bool worker_read_right(const struct worker *worker, const uint8_t *bytes, unsigned file,
                       uint64_t offset, size_t size);

/* Whether the pass has time left, or work of a fixed amount, and the job is not interrupted. */
bool worker_goes_on(const struct worker *worker);

/* Ends the pass, and waits for the next. Returns false if there is none. */
bool worker_next_pass(struct worker *worker);

/* Does the operation of that number. Returns the bytes that it moved, or a negative errno. */
typedef int64_t worker_step(struct worker *worker, void *context, uint64_t number);

/*
 * Times and counts one step after another, in pass after pass, up to `limit` of them. In a pass
 * with a rate, each waits until it is due and is timed from then.
 */
int worker_repeat(struct worker *worker, worker_step *step, void *context, uint64_t limit);

static inline uint64_t worker_pick(struct worker *worker, uint64_t count)
{
    return random_next(&worker->random) % count;
}
