#include "prof/verdict/load.h"

#include <math.h>

/*
 * A few microseconds more can let a waiting core sleep more deeply, and make its wake-up dearer:
 * small requests often cost over 10% where crypto took under 5% of their time. As a rule of thumb,
 * the transport's time may grow by this much.
 */
#define WAKE_UP_GROWTH 0.25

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

double wake_up_doubt(const struct flow *flow, double seconds, struct load load)
{
    return WAKE_UP_GROWTH * fmin(flow->fuse_s / seconds / load.streams, 1);
}

enum prof_layer largest_part(const double parts[PROF_LAYERS])
{
    enum prof_layer largest = PROF_FUSE;

    for (enum prof_layer layer = PROF_FUSE; layer < PROF_LAYERS; layer++)
        largest = parts[layer] > parts[largest] ? layer : largest;
    return parts[BOTTLENECK_CALLER] > parts[largest] ? BOTTLENECK_CALLER : largest;
}
