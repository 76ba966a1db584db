/* What the verdict and the predictions both derive from the evidence. Private to prof/verdict/. */
#pragma once

#include "prof/verdict/verdict.h"

/* The unit of the page cache, and the content of one encrypted block. */
#define PAGE_BYTES 4096.0

/* GCM stores 32 pages of content in 33. Format version 1 has a quarter of that overhead. */
#define GCM_OVERHEAD (1.0 / 32)

/* GCM transfers of this size or more are taken to replace whole pages, and so to need no reads. */
#define GCM_GROUP_BYTES 131072

/* A model that is busier than this sets the pace, provided that it is waited for. */
#define SATURATED 0.9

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

double within_bounds(double cost);

enum regime regime_of(const struct evidence *evidence, enum prof_flow which, struct load load,
                      bool is_saturated);

/* The CPU work that plain files would not need, if the cipher takes `crypto_s`. */
double saved_work_s(const struct flow *flow, double crypto_s);

/* The share of the header reads that cost a device something, going by what else was done. */
double lone_header_reads(const struct evidence *evidence);

/* The bottleneck among the times of the caller and the four layers, in that order. */
enum prof_layer largest_part(const double parts[PROF_LAYERS]);

/*
 * How wrong an estimate can be, beyond the doubts that it knows of: encryption adds from `least` to
 * `most` times the estimated time, give or take `margin` of the whole.
 */
struct band {
    double least, most, margin;
};

/* Sums the flows up, widens each range by its regime's band, and names each exposure. */
void verdict_conclude(const struct evidence *evidence, const struct band bands[REGIMES],
                      struct verdict *verdict);

/* Fills in the flows of a run, but does not conclude. */
void verdict_judge_flows(const struct evidence *evidence, struct verdict *verdict);

/* Changes how long the mount was active, and leaves the rest of a command's time as it is. */
void evidence_set_active(struct evidence *evidence, double active_s);

void evidence_recipher(struct evidence *evidence, bool to_gcm);
