#include "prof/verdict/load.h"

#include <math.h>

/* The cipher pushes other data out of the CPU's caches, which adds this share of its own time. */
#define UNTIMED_SHARE 0.3

/*
 * A few microseconds more can let a waiting core sleep more deeply, and make its wake-up dearer:
 * small requests often cost over 10% where crypto took under 5% of their time. The transport's time
 * grows by about the first of these, and by up to the second.
 */
#define USUAL_WAKE_UP_GROWTH 0.05
#define MOST_WAKE_UP_GROWTH  0.2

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

double with_added_time(double cost, double factor)
{
    return within_bounds(cost) * factor / (1 + within_bounds(cost) * (factor - 1));
}

void add_untimed(struct finding *finding, const struct flow *flow, struct load load,
                 double cpu_cost)
{
    const double factor =
        1 + UNTIMED_SHARE * within_bounds(cpu_cost / fmax(finding->cost, INSTANT_S));
    const double transport = fmin(flow->fuse_s / finding->seconds / load.streams, 1);

    finding->cost = with_added_time(finding->cost, factor);
    finding->cost += USUAL_WAKE_UP_GROWTH * transport * (1 - finding->cost);
    finding->high = with_added_time(finding->high, factor);
    finding->high += MOST_WAKE_UP_GROWTH * transport * (1 - finding->high);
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

bool overlaps_caller(const struct evidence *evidence, enum prof_flow which, struct load load)
{
    if (which == FLOW_READ)
        return evidence->caches_reads > 0 && load.sequential > MOST;
    return which == FLOW_WRITE && evidence->caches_writes > 0;
}
