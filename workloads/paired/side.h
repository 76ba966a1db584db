/* One side of a comparison: a job in a directory, which stays set up between its turns. */
#pragma once

#include "workloads/load/job.h"
#include "workloads/paired/stage.h"
#include "workloads/stats/pairs.h"

/* What the engine has learnt of a side's speed, from warming up on. */
struct side_pace {
    uint64_t least_flush_ns; /* after a single operation */
    double seconds;
    double flushing_s; /* the part of those in flushes, beyond the least */
    double operations;
    double recent_operations; /* in one turn */
};

struct side {
    /* The caller sets these, and the rest to zero. A text that does not apply is empty. */
    const char *name; /* for errors */
    struct job job;
    const char *place;       /* the directory that gets a scratch folder */
    bool works_in_place;     /* or that the job runs in itself, and that is not cleaned up */
    bool flushes_everything; /* because what lies below some side's directory is not known */
    bool is_secondary;       /* its figure matters less, so it gets shorter turns where it can */
    const char *before_turn; /* a shell command, or NULL */
    bool is_mounted;         /* the job goes through measfs, with the next three */
    const char *cipher;
    const char *device;
    const char *more_options;

    struct stage stage;
    struct path top; /* where the job runs */
    struct load *load;
    bool has_worked; /* since its files were prepared or last dropped from the caches */

    /* The engine's. */
    struct side_pace pace;
    struct track track;
};

/* How a turn went, with the flush that is charged to it. */
struct side_outcome {
    struct work work;
    uint64_t flush_ns;
    uint64_t operations;
    uint64_t bytes;
};

/* The errors of these functions begin with the side's name. */

/*
 * A side is set up in three steps. The second makes some of its files, and is repeated until it
 * returns 0 and not 1. The third brings the caches into the job's state. Always tear down.
 */
int side_begin_layout(struct side *side, struct job_memory *memory, struct error *error);
int side_lay_out(struct side *side, struct error *error);
int side_end_layout(struct side *side, struct job_memory *memory, struct error *error);
void side_tear_down(struct side *side);

/* Runs a shell command where the job will run or, before the side is set up, in its place. */
int side_prepare(const struct side *side, const char *command, struct error *error);

/* Returns when the turn is over, and nothing that it wrote still waits in a cache. */
int side_take_turn(struct side *side, struct turn turn, struct side_outcome *outcome,
                   struct error *error);

/* Forgets the turns so far: in the meter, in the mount's statistics, and in a cold job's caches. */
int side_start_afresh(struct side *side, struct error *error);

/* Whether files in a directory can be opened with O_DIRECT. */
bool takes_direct_io(const char *directory);
