#include "workloads/trace/footprint.h"

#include "workloads/trace/beneath.h"

#include <search.h>
#include <stdlib.h>
#include <sys/param.h>

#define CHUNKS (REGION_BYTES / CHUNK_BYTES)

struct region {
    uint64_t number; /* first, so that a number alone can be the key of a search */
    uint8_t touched[CHUNKS / NBBY];
};

struct filler {
    int fd;
    const atomic_bool *stop;
    int err;
};

static int compare_numbers(const void *left, const void *right)
{
    const uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;

    return (a > b) - (a < b);
}

/* NULL without memory. */
static struct region *region_of(struct footprint *footprint, uint64_t number, int *added)
{
    struct region **found = tfind(&number, &footprint->regions, compare_numbers);
    struct region *region = found ? *found : calloc(1, sizeof(*region));

    if (found || !region)
        return region;
    region->number = number;
    ++*added;
    if (tsearch(region, &footprint->regions, compare_numbers))
        return region;
    free(region);
    return NULL;
}

int footprint_add(struct footprint *footprint, uint64_t offset, uint64_t length)
{
    struct region *region = NULL;
    int added = 0;

    for (uint64_t chunk = offset / CHUNK_BYTES; length && chunk * CHUNK_BYTES < offset + length;
         chunk++) {
        if (!region || region->number != chunk / CHUNKS)
            region = region_of(footprint, chunk / CHUNKS, &added);
        if (!region)
            return -ENOMEM;
        footprint->bytes += isset(region->touched, chunk % CHUNKS) ? 0 : CHUNK_BYTES;
        region->touched[chunk % CHUNKS / NBBY] |= (uint8_t)(1U << chunk % NBBY);
    }
    return added;
}

static void fill_region(const void *node, VISIT visit, void *context)
{
    const struct region *region = *(struct region *const *)node;
    struct filler *filler = context;

    for (uint64_t first = 0, end; (visit == postorder || visit == leaf) && first < CHUNKS;
         first = end + 1) {
        for (end = first; end < CHUNKS && isset(region->touched, end);)
            end++;
        if (!filler->err && *filler->stop)
            filler->err = -EINTR;
        if (!filler->err && end > first)
            filler->err =
                write_noise(filler->fd, region->number * REGION_BYTES + first * CHUNK_BYTES,
                            (end - first) * CHUNK_BYTES);
    }
}

int footprint_fill(const struct footprint *footprint, int fd, const atomic_bool *stop)
{
    struct filler filler = {fd, stop, 0};

    twalk_r(footprint->regions, fill_region, &filler);
    return filler.err;
}

void footprint_release(struct footprint *footprint)
{
    tdestroy(footprint->regions, free);
    footprint->regions = NULL;
}
