/* What the verdict and the predictions both derive from the evidence. Private to prof/verdict/. */
#pragma once

#include "prof/verdict/verdict.h"

/*
 * A few microseconds more can let a waiting core sleep more deeply, and make its wake-up dearer.
 * The range allows for the transport's time to grow by this much.
 */
#define WAKE_UP_DOUBT 0.25

/* Averages over the time in which a flow was active, counting other flows where they overlap it. */
struct load {
    double streams; /* requests, or callers between two, that are under way: at least 1 */
    double waiters; /* of those, how many wait for the device */
    double busy;    /* a modelled device's utilisation */
    double serving; /* requests in the daemon */
};

struct load load_of(const struct evidence *evidence, enum prof_flow which);

/* The share of a flow's transfers that are sequential, and of its bytes that are in GCM files. */
double sequential_share(const struct flow *flow);
double gcm_share(const struct flow *flow);

/* What a device moves for plain files: at least a page for each random transfer. */
double plain_bytes(const struct flow *flow);

/* The bytes that GCM's layout adds to what a device with a cache has to move. */
double surplus_bytes(const struct flow *flow);

/* The name of the largest of the four layers and the caller, from their times in that order. */
const char *largest_part(const double parts[5]);

/* Widens each flow's range, names its exposure, and sums the flows up. */
void verdict_conclude(const struct evidence *evidence, double uncertainty, struct verdict *verdict);

void verdict_warn(struct verdict *verdict, const char *warning);
