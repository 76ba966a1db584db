/*
 * A layout is one set of files for each side. While a job is played on it, each side gets a turn in
 * every round, in a random order, so that the sides share the machine's drift. docs/method.md has
 * more.
 */
#pragma once

#include "workloads/layout/instance.h"
#include "workloads/layout/pace.h"

/* The most schemes of a plan, with the directory and two images as their baselines. */
#define MAX_SIDES 20

struct layout {
    /* The caller sets these. All sides have the same workload, parameters and seed. */
    struct instance *sides;
    size_t count;
    size_t order[MAX_SIDES]; /* in which the sides get their files */

    struct children daemons;
    struct job_memory *memory;
    struct children older; /* our descendants from before it, which are to outlive it */
};

/* One job on a layout. */
struct play {
    /* The caller sets these, and the rest to zero. */
    double seconds; /* of all turns together, unless the fewest rounds take longer */
    size_t min_rounds;
    size_t max_rounds; /* 0 for no limit, but at most MAX_PROBES under an objective */
    double longest_turn_s;
    bool warms_up_fixed_work; /* else the first run of a command or the like counts */
    uint64_t seed;            /* for the order of the turns */

    /* Is told how long each turn of fixed work took. May be NULL. */
    void (*note_turn)(void *context, double seconds);
    void *context;

    /* Results, besides each side's tally. */
    size_t rounds;
    double played_s;      /* in those rounds */
    bool had_short_turns; /* as it turned out: later layouts get much longer ones */
};

/* Whatever these two return, call layout_tear_down(). An error names the side that failed. */
int layout_set_up(struct layout *layout, struct error *error);
int layout_play(struct layout *layout, struct play *play, struct error *error);

/* After this, the sides may be given another job that uses the same files, and be played again. */
void layout_end_job(struct layout *layout);

/* Also ends what its commands have left running. It fails only if a hook `stop` does. */
int layout_tear_down(struct layout *layout, struct error *error);

/* Puts the numbers below `count` into a random order. */
void shuffle(size_t *order, size_t count, uint64_t *random);
