/* One thread of a job, and the I/O that all generators share. Private to workloads/load/. */
#pragma once

#include "base/clock.h"
#include "base/files.h"
#include "workloads/load/job.h"
#include "workloads/load/pattern.h"

#include <pthread.h>
#include <sys/param.h>

/* What one thread has done in the present turn. */
struct shift_record {
    bool is_counting; /* the lead-in is over */
    uint64_t began_ns;
    uint64_t counted_from_ns;
    uint64_t flushed_from_ns; /* 0 unless worker_next_turn() ended the turn */
    uint64_t ended_ns;
    uint64_t operations;
    uint64_t bytes;
    uint64_t lead_in_operations;
    uint64_t lead_in_bytes;
    struct own_report report;
    bool has_read_all;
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
    int flushed_fd;         /* synced at the end of each turn, unless -1 */
    uint64_t most_per_turn; /* operations, whatever the turn allows; 0 for no limit */
    struct turn turn;
    struct shift_record shift;
    uint64_t metered_ns; /* the load's earlier turns */
    bool is_preparing;
    struct error *error; /* for an external workload, which has one thread */

    /* For job.c alone. */
    struct load *load;
    worker_task *task;
    uint64_t turns;
    bool is_in_turn;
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

static inline void worker_begin_counting(struct worker *worker)
{
    meter_resume(&worker->meter, worker->metered_ns);
    worker->shift.counted_from_ns = worker->meter.ended_ns;
    worker->shift.is_counting = true;
}

/* Counts an operation that began at `began_ns` and has just ended, unless this is the lead-in. */
void worker_count(struct worker *worker, uint64_t began_ns, uint64_t bytes);

/* Whether the turn has time left, or work of a fixed amount, and the job is not interrupted. */
bool worker_goes_on(const struct worker *worker);

/* Ends the turn, and waits for the next. Returns false if there is none. */
bool worker_next_turn(struct worker *worker);

/* Does the operation of that number. Returns the bytes that it moved, or a negative errno. */
typedef int64_t worker_step(struct worker *worker, void *context, uint64_t number);

/* Times and counts one step after another, in turn after turn, up to `limit` of them. */
int worker_repeat(struct worker *worker, worker_step *step, void *context, uint64_t limit);

static inline uint64_t worker_pick(struct worker *worker, uint64_t count)
{
    return random_next(&worker->random) % count;
}
