/* What the verdict and the predictions both derive from the evidence. Private to prof/verdict/. */
#pragma once

#include "prof/verdict/verdict.h"

/* The unit of the page cache, and the content of one encrypted block. */
#define PAGE_BYTES 4096.0

/* Where a flow has to count as one thing or another, its greater part decides. */
#define MOST 0.5

/* The clock's unit. A time that divides is taken to be at least this. */
#define INSTANT_S 1e-9

/* What one flow asks of the mount. */
struct load {
    double sequential; /* the share of its transfers that are */
    double random_transfers;
    double gcm;           /* the share of its bytes that are in GCM files */
    double surplus_bytes; /* what GCM's layout adds to what a device with a cache has to move */

    /* Averages over the time in which it was active, counting other flows where they overlap it. */
    double streams; /* requests, or callers between two, that are under way: at least 1 */
    double waiters; /* of those, how many wait for the device */
    double busy;    /* a modelled device's utilisation */
    double serving; /* requests in the daemon */
};

struct load load_of(const struct evidence *evidence, enum prof_flow which);

/* How much more the cost may be for dearer wake-ups, if the flow lasts for `seconds`. */
double wake_up_doubt(const struct flow *flow, double seconds, struct load load);

/* The bottleneck among the times of the caller and the four layers, in that order. */
enum prof_layer largest_part(const double parts[PROF_LAYERS]);

/* Widens each flow's range, names its exposure, and sums the flows up. */
void verdict_conclude(const struct evidence *evidence, double uncertainty, struct verdict *verdict);
