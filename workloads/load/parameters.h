/* What can be varied about a workload. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* When a writer syncs: at the end of a turn, never, or after each write. */
enum syncing {
    SYNCING_UNUSED,
    SYNCING_END,
    SYNCING_NONE,
    SYNCING_EACH,
};

/* What the page cache holds when a turn begins. Only saved results can leave that unstated. */
enum caching {
    CACHING_UNSTATED,
    CACHING_DIRECT,
    CACHING_COLD,
    CACHING_WARM,
};

/* Those that the workload takes no notice of are 0. */
struct parameters {
    uint64_t block_size, threads, queue_depth, size;
    enum syncing sync;
    enum caching cache;
    uint64_t rate;         /* of arrivals in a second; with an objective, where the search begins */
    uint64_t objective_ns; /* for the 99th percentile, under which the capacity is to be found */
};

/* Whether operations arrive at a rate, and not as soon as the last one is done. */
static inline bool has_arrivals(const struct parameters *set)
{
    return set->rate || set->objective_ns;
}

/* The names are those of a plan. The value 0 has an empty one, and stands for any unknown name. */
const char *syncing_name(enum syncing sync);
const char *caching_name(enum caching cache);
enum syncing syncing_named(const char *name);
enum caching caching_named(const char *name);
