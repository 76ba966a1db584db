/*
 * A layout is one set of files for each side. While it lasts, each side gets a short turn in every
 * round, in a random order, so that the sides share the machine's drift. docs/method.md has more.
 */
#pragma once

#include "workloads/layout/pace.h"

#define MAX_SIDES 16

struct layout {
    /* The caller sets these. All sides have the same workload, parameters and seed. */
    struct side *sides;
    size_t count;
    size_t order[MAX_SIDES]; /* in which the sides get their files */

    /* It sets these before the layout is played. */
    double seconds; /* of all turns together, unless the fewest rounds take longer */
    size_t min_rounds;
    double longest_turn_s;
    bool warms_up_fixed_work; /* else the first run of a command or the like counts */

    /* Results, besides each side's turns. */
    double turn_s; /* as planned; 0 for fixed work */
    size_t rounds;
    double played_s;      /* in those rounds */
    bool had_short_turns; /* as it turned out: later layouts get much longer ones */
    struct children daemons;

    struct job_memory *memory;
    struct children older; /* our descendants from before it, which are to outlive it */
};

/* Whatever these two return, call layout_tear_down(). An error names the side that failed. */
int layout_set_up(struct layout *layout, struct error *error);
int layout_play(struct layout *layout, struct error *error);

/* Also ends what its commands have left running. It fails only if a hook `stop` does. */
int layout_tear_down(struct layout *layout, struct error *error);

/* Puts the numbers below `count` into a random order. */
void shuffle(size_t *order, size_t count, uint64_t *random);
