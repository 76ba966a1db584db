/* How one operation's times differ between two snapshots. */
#pragma once

#include "prof/snapshot.h"

/* With fewer requests than this on either side, a shift says more about chance. */
#define SHIFT_MIN_REQUESTS 32

/* By this ratio or more, a throughput or a time has changed noticeably. */
#define SHIFT_NOTICEABLE 1.07

enum direction {
    DIRECTION_SAME,
    DIRECTION_FASTER,
    DIRECTION_SLOWER,
    DIRECTION_MIXED, /* some figures say the one, and some the other */
};

struct shift {
    unsigned op;
    bool is_comparable; /* both sides have requests; else the rest is 0 */
    bool has_few_requests;

    /* In doublings: how far the total's quantiles moved on average, either way and upwards. */
    double distance;
    double slowdown;

    /* Each is the later figure divided by the earlier. Throughput is 0 if it is not known. */
    double throughput;
    double median;
    double tail;              /* the 99th percentile */
    enum direction direction; /* on which those three and the mean agree */

    double layer_ns[PROF_LAYERS]; /* the change in each layer's mean time for a request */
    enum prof_layer mover;        /* changed most, in the total's direction; PROF_TOTAL if none */
};

/* Each is the later snapshot's figure divided by the earlier one's, or 0 if either has none. */
struct work_shift {
    double requests;
    double bytes;
    double busy_time; /* in which the mount was at work */

    /* The work and its time grew together, or shrank together. So the two are not the same job. */
    bool is_other_job;
};

struct work_shift work_between(const struct prof_snapshot *before,
                               const struct prof_snapshot *after);

/* Fills one for each operation that ran in either, the farthest moved first. Returns how many. */
unsigned shifts_between(const struct prof_snapshot *before, const struct prof_snapshot *after,
                        struct shift shifts[PROF_OPS]);

/* Of the mount, or of one operation, for each second in which the mount was at work; 0 if none. */
double shift_requests_per_s(const struct prof_snapshot *snapshot, const struct prof_op_stats *op);
