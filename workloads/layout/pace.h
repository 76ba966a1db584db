/*
 * How long a side's turns have to be, from what its own earlier turns have shown. No other side's
 * pace has a say in that, so that a figure does not depend on what it was measured beside.
 */
#pragma once

#include "workloads/layout/search.h"

/* All zero before a side's first layout. */
struct turn_pace {
    bool is_known;           /* the side has been warmed up once */
    bool had_last_turn;      /* of all the sides, also if that was in their last layout */
    uint64_t least_flush_ns; /* after a single operation */
    double seconds;
    double flushing_s; /* the part of those in flushes, beyond the least */
    double operations;
    struct histogram latency;
    struct rate_search search;
};

void pace_note(struct turn_pace *pace, const struct turn_record *turn);

/* The length of turn in which the job shows the speed that it would keep up. A probe for
 * its capacity takes all that it can get. */
double needed_turn_s(const struct job *job, const struct turn_pace *pace);

/* The job's next turn of that length. A brief one is a part of it. */
struct pass next_turn(const struct job *job, const struct turn_pace *pace, double seconds,
                      bool is_brief);

/* How many the side can be expected to do at most. 0 while its pace is not known. */
uint64_t most_operations_in(const struct turn_pace *pace, double seconds);

/* The shortest turn for operations that take these times. */
uint64_t turn_for_latency(const struct histogram *latency);
