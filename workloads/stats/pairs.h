/*
 * Statistics for sides that take turns. In each round every side has one turn, so whatever slows
 * the machine for longer than a round slows all of them. docs/method.md has the method.
 */
#pragma once

#include "workloads/stats/statistics.h"

#define TRACK_MAX_BATCHES 32

/* So many operations or megabytes, in so much time. */
struct work {
    double amount;
    double seconds;
};

/* What one side did in some consecutive rounds. */
struct batch {
    struct work all;
    struct work after_itself; /* in those of its turns that came right after one of its own */
};

/* One side's turns. All zero is empty. Batches double in length whenever they are used up. */
struct track {
    size_t rounds;
    double bytes; /* that it has moved, as far as that is known */
    unsigned doublings;
    size_t count;
    struct batch batches[TRACK_MAX_BATCHES];
};

/* Adds the side's turn in the next round. */
void track_add(struct track *track, struct work work, bool follows_itself);

/* Joins neighbouring batches until at most `count` are left. */
void track_shorten(struct track *track, size_t count);

struct batch batches_sum(const struct batch *batches, size_t count);

/* What a side loses against a baseline. */
struct paired_cost {
    double cost; /* 1 - its throughput / the baseline's */
    struct interval ci95;
    double p; /* that there is no difference */

    /*
     * Carry-over means that a turn's speed depends on which side ran before it. The interval then
     * also covers `cost_alone`, the cost in the turns that followed a turn of the same side.
     */
    bool has_carry_over;
    double cost_alone;
};

/* What an interval has to allow for, besides the scatter of the batches. */
struct allowance {
    bool was_watched;   /* this interval's width decided when the measurement ended */
    double bytes_per_s; /* of the faster side; 0 if each batch had files of its own */
};

double track_bytes_per_s(const struct track *track);

/* Takes two or more batches of each, from the same rounds. The cost is NAN if too few have work. */
struct paired_cost paired_cost_of(const struct batch *side, const struct batch *baseline,
                                  size_t count, struct allowance allowance);

/* The same for two whole tracks, each of one set of files. */
struct paired_cost tracks_compare(const struct track *side, const struct track *baseline,
                                  bool was_watched);
