/*
 * Statistics for sides that take turns. In each round every side has one turn, so whatever slows
 * the machine for longer than a round slows all of them. docs/method.md has the method.
 */
#pragma once

#include "workloads/stats/statistics.h"

/* A stopping rule is content when an interval reaches no further than this from its cost. */
#define PRECISE_COST 0.01

/*
 * A measurement that ends once its interval is narrow tends to end when that is narrow by luck.
 * Halving the error rate more than makes up for it: tests/unit/pairs.c simulates the rule.
 */
#define WATCHED_SIGNIFICANCE (SIGNIFICANCE / 2)

/*
 * A gate looks after every run, and ends when the interval has left its limit. At this level, all
 * those looks together go wrong no more often than a single 95% interval does.
 */
#define GATE_SIGNIFICANCE (SIGNIFICANCE / 10)

/* So many operations or megabytes, in so much time. */
struct work {
    double amount;
    double seconds;
};

/* What one side did in some consecutive rounds. */
struct batch {
    struct work all;
    struct work after_itself; /* in those of its turns that came right after one of its own */
    struct work brief;        /* in further turns, which were a quarter as long */
};

void batch_add(struct batch *batch, struct work turn, bool follows_itself);
struct batch batches_sum(const struct batch *batches, size_t count);

enum movement {
    MOVEMENT_NONE,
    MOVEMENT_WITH_LENGTH,
    MOVEMENT_WITH_TIME,
};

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

    /*
     * A cost is still moving if it differs between brief and whole turns, or between the earlier
     * and the later batches. The interval then also covers `cost_ahead`, where it is heading.
     */
    enum movement movement;
    double cost_ahead;
};

/* What an interval has to allow for, besides the scatter of the batches. */
struct allowance {
    double significance; /* less than SIGNIFICANCE if the interval decided when to stop */
    double rounding;     /* the standard error of the ratio that a coarse clock adds */
    bool looks_for_movement;
};

/*
 * Takes two or more batches of each, from the same rounds. The interval covers whatever differs
 * from batch to batch, and nothing that all share. The cost is NAN if too few have work.
 */
struct paired_cost paired_cost_of(const struct batch *side, const struct batch *baseline,
                                  size_t count, struct allowance allowance);
