/* How one operation's times differ between two snapshots. */
#pragma once

#include "prof/snapshot.h"

/* With fewer requests than this on either side, a shift says more about chance. */
#define SHIFT_MIN_REQUESTS 32

struct shift {
    unsigned op;
    bool is_comparable; /* both sides have requests; else the rest is 0 */
    bool has_few_requests;

    /* In doublings: how far the total's quantiles moved on average, either way and upwards. */
    double distance;
    double slowdown;

    double layer_ns[PROF_LAYERS]; /* the change in each layer's mean time for a request */
    enum prof_layer mover;        /* changed most, in the total's direction; PROF_TOTAL if none */
};

/* Fills one for each operation that ran in either, the farthest moved first. Returns how many. */
unsigned shifts_between(const struct prof_snapshot *before, const struct prof_snapshot *after,
                        struct shift shifts[PROF_OPS]);
