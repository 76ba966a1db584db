#include "prof/verdict/load.h"

#include <math.h>

/*
 * These two were fitted to the tuning set of tests/checks/estimate_cases.py. A longer request lets
 * the caller's core sleep more deeply, which adds up to this share of the transport's time. And the
 * format's own calls leave untimed work, such as more blocks to flush and to free.
 */
#define WAKE_UP_GROWTH    0.1
#define EXTRA_WORK_FACTOR 1.3

/* From so many streams on, there is more than one caller. */
#define MANY_STREAMS 1.5

/* A new file is looked at about this often, as its mode and times are set. */
#define LOOKS_PER_CREATE 3

struct load load_of(const struct evidence *evidence, enum prof_flow which)
{
    const struct flow *own = &evidence->flows[which];
    struct load load = {.sequential = fmin(own->sequential / fmax(own->transfers, 1), 1),
                        .gcm = fmin(own->gcm_bytes / fmax(own->bytes, 1), 1)};
    double others_s = 0, overlap, callers = 0;

    load.random_transfers = own->transfers * (1 - load.sequential);
    /* 4 KiB of content lie in two pages. In a sequential run the second is the next request's
     * first. */
    load.surplus_bytes =
        load.gcm *
        ((own->bytes < GCM_GROUP_BYTES * own->transfers ? load.random_transfers * PAGE_BYTES : 0) +
         own->bytes * GCM_OVERHEAD);

    for (enum prof_flow flow = 0; flow < PROF_FLOWS; flow++)
        others_s += flow == which ? 0 : evidence->flows[flow].active_s;
    /* 0 if the flows take turns in long phases, 1 if the others are only active while this is. */
    overlap = others_s > 0
                  ? fmin(fmax((own->active_s + others_s - evidence->active_s) / others_s, 0), 1)
                  : 0;
    for (enum prof_flow index = 0; index < PROF_FLOWS; index++) {
        const struct flow *flow = &evidence->flows[index];
        const double weight = (index == which ? 1 : overlap) / fmax(own->active_s, INSTANT_S);

        /* The kernel lets one writer at a time into a file. */
        callers +=
            weight * (index == FLOW_WRITE ? fmin(flow->callers_s, flow->files_s) : flow->callers_s);
        load.serving += weight * flow->inside_s;
        load.waiters += weight * flow->wait_s;
        load.busy += weight * flow->busy_s;
    }
    load.streams = fmax(fmax(callers, load.serving), 1);
    return load;
}

double within_bounds(double cost)
{
    return fmin(fmax(cost, 0), 1);
}

enum regime regime_of(const struct evidence *evidence, enum prof_flow which, struct load load,
                      bool is_saturated)
{
    const struct flow *flow = &evidence->flows[which];

    if (is_saturated)
        return DEVICE_SATURATED;
    if (which == FLOW_WRITE ? evidence->caches_writes > 0
                            : load.sequential > MOST && flow->reader_s > MOST * flow->active_s)
        return AHEAD_OF_CALLER;
    return load.streams < MANY_STREAMS ? ONE_CALLER : MANY_CALLERS;
}

double saved_work_s(const struct flow *flow, double crypto_s)
{
    /* A caller that waits for a device sleeps deeply anyway. */
    const double transport_s = fmax(flow->fuse_s - (flow->wait_s - flow->sync_wait_s), 0);

    return crypto_s + fmin(crypto_s, WAKE_UP_GROWTH * transport_s) +
           EXTRA_WORK_FACTOR * fmax(flow->extra_s - flow->extra_wait_s, 0);
}

/*
 * A header lies in a file's first page. If the file is then read, that page had to be fetched
 * anyway, and if it has just been made, it is still in a cache.
 */
double lone_header_reads(const struct evidence *evidence)
{
    const struct flow *other = &evidence->flows[FLOW_OTHER];
    const double shared = fmin(other->opens, evidence->flows[FLOW_READ].transfers) +
                          LOOKS_PER_CREATE * other->creates;

    return within_bounds(1 - shared / fmax(other->extra_reads, 1));
}

enum prof_layer largest_part(const double parts[PROF_LAYERS])
{
    enum prof_layer largest = PROF_FUSE;

    for (enum prof_layer layer = PROF_FUSE; layer < PROF_LAYERS; layer++)
        largest = parts[layer] > parts[largest] ? layer : largest;
    return parts[BOTTLENECK_CALLER] > parts[largest] ? BOTTLENECK_CALLER : largest;
}
