/* A workload with its parameters, run in a directory. Failures are negative errnos. */
#pragma once

#include "workloads/load/figures.h"
#include "workloads/load/meter.h"
#include "workloads/load/parameters.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>

#define JOB_MAX_THREADS     256
#define JOB_MAX_QUEUE_DEPTH 256
#define MAX_JOB_SETTINGS    16 /* in its environment */
#define JOB_MAX_RATE        10000000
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
    USES_OUTPUT = 32, /* figures are read from it */
    USES_RATE = 64,
};

/* Who writes out what a turn has left in caches, so that the next side does not pay for it. */
enum flushing {
    FLUSH_TIMED,   /* whoever gave it the turn, as a part of that turn */
    FLUSH_UNTIMED, /* the same, but after the turn: the workload is about leaving that out */
    FLUSH_OWN,     /* the workload itself, unless its `sync` is "none" */
    FLUSH_NOTHING, /* it only reads */
};

struct job;
struct worker;

typedef int worker_task(struct worker *worker);

struct workload {
    const char *name;
    const char *unit; /* more is better: MB/s, ops/s or runs/s */
    unsigned uses;
    uint64_t default_block;
    uint64_t default_size; /* 0 if it depends on the device */
    enum flushing flushing;
    bool is_random;        /* it makes one kind of request, at random offsets */
    bool has_one_file;     /* for each thread, which it leaves as it was, so others can share it */
    bool has_fixed_work;   /* a turn ends when that is done, not after a duration */
    bool uses_up_files;    /* each turn needs a newly prepared directory */
    bool needs_cache;      /* it is about the page cache, and is never run without */
    bool is_external;      /* a user's program or trace, which cannot be made to use O_DIRECT */
    bool is_command;       /* the user's own, which brings its own files */
    const char *companion; /* a workload without which this one is never shown, or NULL */

    /* For one whose argument is a file: these make the job's context from it, and free that. */
    int (*read_file)(const char *path, void **context, struct error *error);
    void (*free_context)(void *context);

    /* How long the context says that one turn takes, or 0 if it does not say. May be NULL. */
    double (*stated_turn_s)(const void *context);

    /* Whether the context makes it pause between its operations. May be NULL. */
    bool (*states_its_pace)(const void *context);

    /* After so many operations a thread has used up its file, or never for 0. May be NULL. */
    uint64_t (*pass_of)(const struct job *job);

    /* For each thread. The first may be NULL. */
    worker_task *prepare;
    worker_task *run;
    unsigned style; /* tells apart the workloads that share those functions */

    uint64_t log_bytes; /* that each thread writes at most, besides its part of the size */

    uint64_t default_rate; /* 0 if it has none unless it is given one */

    /* NULL, or the tasks of one more thread, with a file of the whole size. It is not timed. */
    worker_task *prepare_bulk;
    worker_task *run_bulk;
};

static inline bool has_bulk_writer(const struct workload *workload)
{
    return workload->run_bulk != NULL;
}

struct job {
    const struct workload *workload;
    const char *argument;           /* the path or command of an external workload */
    const char *const *argv;        /* for "command": if not NULL, it runs instead, with no shell */
    const char *const *environment; /* for a user's program, as in struct process_setup */
    const struct figure_patterns *patterns;
    size_t p99_figure; /* under an objective, the one of those in which a command reports that */
    bool *prints_much; /* set by a command, whose later runs then drop what nobody reads */
    struct parameters parameters;
    bool shuns_o_direct;  /* a fio job's request for that is overridden */
    uint64_t duration_ns; /* of all turns together */
    uint64_t seed;
    void *context; /* for a trace, a fio job, or a workload of the caller's own */
};

/* A brief turn or pass is this many times shorter than a whole one. */
#define BRIEF_TURNS_IN_ONE 4

/*
 * One stretch of work. At least one operation is counted, unless the file is used up during the
 * lead-in.
 */
struct pass {
    uint64_t lead_in_ns;      /* it works for this long before anything is counted */
    uint64_t length_ns;       /* and begins no operation later than this after that */
    uint64_t most_operations; /* or after so many in one thread, unless this is 0 */
    bool is_brief;            /* it takes only a part of its file for the whole */
    unsigned core; /* where its first thread begins, among those allowed; any number will do */

    /* For a load at a rate, which ends as soon after its length as it is idle. */
    uint64_t rate;       /* 0 for a load without arrivals */
    uint64_t seed;       /* of the arrivals */
    uint64_t backlog_ns; /* as the last pass left it, if this one continues that */
};

/* A load at a rate that is never idle is cut off after so many times its length. */
#define LONGEST_PACED_PASS 2

/* What a load says of its own turn. All zero if it says nothing. */
struct own_report {
    double rate;     /* its throughput, which then counts in place of the clock's */
    double rounding; /* the standard error that the load's own clock adds to that, as a share */
    double figures[MAX_FIGURES];
    double bulk_mb_s; /* of its bulk writer */
    size_t printed_bytes;
};

struct pass_outcome {
    uint64_t operations;
    uint64_t bytes;
    uint64_t lead_in_operations;
    uint64_t lead_in_bytes;
    uint64_t lead_in_ns;
    uint64_t ns;         /* from the end of the lead-in */
    uint64_t flush_ns;   /* the part of that after the last operation */
    uint64_t backlog_ns; /* how far it was behind its arrivals at the end */
    struct own_report report;
    bool is_used_up; /* any more work would have met its own in the page cache */
    bool is_done;    /* a load that prepares has made all its files */
};

/*
 * Set by a signal handler: whatever runs stops soon, with -EINTR. A later signal also ends the one
 * hook `stop` that is running then.
 */
extern atomic_bool job_is_interrupted, job_is_abandoned;

/* Takes "NAME" or "NAME=ARGUMENT". NULL if there is none of that name. */
const struct workload *workload_named(const char *text);

/* Makes the files that the job expects to find. */
int job_prepare(const struct job *job, const char *directory);

/* Runs the job in a single pass. */
int job_run(const struct job *job, const char *directory, struct pass_outcome *outcome);

/* How many blocks each thread has, which is at least one. */
uint64_t job_blocks(const struct job *job);

/* How much work that is, in the unit of the workload times one second. */
double job_amount(const struct job *job, double operations, double bytes);

/* A job's data and buffers. Loads that take turns share them, so that none has better memory. */
struct job_memory;

/* NULL without memory. */
struct job_memory *job_memory_new(const struct job *job);
void job_memory_free(struct job_memory *memory);

/* A job under way in one directory. Each of its passes goes on where the last one stopped. */
struct load;

/*
 * The arguments must outlive the load. One that `is_preparing` makes the job's files, a few
 * megabytes in each pass. Whatever it returns, call load_finish().
 */
int load_start(struct load **out, const struct job *job, const char *directory,
               struct job_memory *memory, bool is_preparing);
void load_finish(struct load *load);

/* Returns when the pass is over. No pass may follow one that failed. */
int load_pass(struct load *load, struct pass pass, struct pass_outcome *outcome);

/* Why a pass failed, if the load can say more than its errno; else empty. */
const char *load_cause(const struct load *load);

/* The meter has the passes since it was last restarted, laid end to end. */
void load_meter(struct load *load, struct meter *sum);
void load_restart_meter(struct load *load);
