/* One side of a comparison: a load in a scheme's folder, which stays set up between its turns. */
#pragma once

#include "workloads/layout/usage.h"
#include "workloads/load/job.h"
#include "workloads/scheme/scheme.h"
#include "workloads/stats/pairs.h"

/* Shell commands of the user's, which are not timed. One that was not given is empty. */
struct hooks {
    const char *prepare; /* fills a side's folder */
    const char *before;  /* precedes each turn */
    const char *start;   /* follows `prepare`, and begins a server's life */
    const char *stop;    /* ends that, whatever has happened since */
};

/* Sums over turns. */
struct tally {
    struct batch turns;
    double seconds; /* by the clock, also where the load gave its own throughput */
    struct usage usage;
    double cpu_work; /* that the CPU time went into, which includes any lead-in */
    double rounding; /* as in struct own_report */
    double figures[MAX_FIGURES];
};

struct side {
    /* The caller sets these, and the rest to zero. */
    const char *name; /* for errors */
    struct job job;
    struct site site;
    struct hooks hooks;
    struct side_pace *pace; /* outlasts the layout */
    bool is_beside_fuse; /* some side's place is on FUSE, so who serves it, and from where, is not
                            known */

    const struct children *daemons; /* of all sides; set by the layout */
    struct load *load;
    bool needs_stop;
    size_t turns_taken;
    bool has_touched_top; /* the first of them opened or changed something there, or may have */
    bool has_worked;      /* since its files were prepared or last dropped from the caches */
    struct tally tally;   /* of the turns that count */
};

/* How a turn went, with the flush that is charged to it. */
struct side_outcome {
    struct work work;
    double seconds;
    uint64_t flush_ns;
    uint64_t operations;
    struct usage usage;
    double cpu_work;
    struct own_report report;
};

/* The errors of these functions begin with the side's name. */

/*
 * A side is set up in three steps. The second makes some of its files, and is repeated until it
 * returns 0 and not 1. The third brings the caches into the job's state. Always call both of the
 * next two.
 */
int side_begin_layout(struct side *side, struct job_memory *memory, struct error *error);
int side_lay_out(struct side *side, struct error *error);
int side_end_layout(struct side *side, struct job_memory *memory, struct error *error);

/* Ends its work and its server, and then removes its folder. */
int side_stop(struct side *side, struct error *error);
void side_tear_down(struct side *side);

/* Runs the hook `prepare` in the user's own directory, for a side that is not set up. */
int side_prepare_place(const struct side *side, struct error *error);

/* Returns when the turn is over, and nothing that it wrote still waits in a cache. */
int side_take_turn(struct side *side, struct turn turn, struct side_outcome *outcome,
                   struct error *error);

/* Adds a turn to the side's tally. */
void side_count_turn(struct side *side, const struct side_outcome *outcome, bool follows_itself);

/* Forgets the turns so far: in the meter, in the mount's statistics, and in a cold job's caches. */
int side_start_afresh(struct side *side, struct error *error);
