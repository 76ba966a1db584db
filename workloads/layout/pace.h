/* How long a side's turns have to be, from what its earlier turns have shown. */
#pragma once

#include "workloads/layout/side.h"

/* All zero before a side's first layout. */
struct side_pace {
    bool is_known;           /* the side has been warmed up once */
    bool had_last_turn;      /* of all the sides, also if that was in their last layout */
    uint64_t least_flush_ns; /* after a single operation */
    double seconds;
    double flushing_s; /* the part of those in flushes, beyond the least */
    double operations;
    double recent_operations; /* in one turn that counted */
    struct histogram latency;
};

void pace_note(struct side_pace *pace, const struct side_outcome *outcome, bool counts);

/* The length of turn that all of these sides need. */
double needed_turn_s(const struct side *sides, size_t count);

/* The side's next turn of that length. */
struct turn next_turn(const struct side *side, double seconds, unsigned core);

/* How long a turn has to be for operations that take these times. */
uint64_t turn_for_latency(const struct histogram *latency);
