/*
 * The paired engine. It keeps all sides set up, and gives each a short turn, called a slice, in
 * every round, in a random order. The sides then share the machine's drift, and their tracks can be
 * compared with stats/pairs.h. docs/method.md has the method.
 */
#pragma once

#include "workloads/paired/side.h"

#define MAX_SIDES 8

/* The stopping rule is content when every interval reaches no further than this from its cost. */
#define PRECISE_COST 0.01

struct match {
    /* The caller sets these. All sides have the same workload, parameters and seed. */
    struct side *sides;
    size_t count;
    size_t baseline;         /* the side against which the stopping rule judges the others */
    double seconds;          /* of all slices together; it is exceeded only to reach min_rounds */
    size_t min_rounds;       /* slices are shortened to fit this many, where they can be */
    bool may_stop_early;     /* by the stopping rule */
    bool repeats_fixed_work; /* else a command or the like runs once, with no run to warm up */
    void (*show_progress)(void *context, double share); /* may be NULL */
    void *context;

    /* Results, besides each side's track. */
    double slice_s; /* as planned; 0 for fixed work */
    struct job_memory *memory;
};

/* Whatever these two return, call match_tear_down(). An error names the side that failed. */
int match_set_up(struct match *match, struct error *error);
int match_play(struct match *match, struct error *error);
void match_tear_down(struct match *match);

/* Puts the numbers below `count` into a random order. */
void shuffle(size_t *order, size_t count, uint64_t *random);

/* How long a slice has to be for operations that take these times. */
uint64_t slice_for_latency(const struct histogram *latency);
