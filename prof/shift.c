#include "prof/shift.h"

#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

/* The earth mover's distance, which on a line is the area between the cumulative distributions. */
static void measure_distance(const struct histogram *before, const struct histogram *after,
                             struct shift *shift)
{
    uint64_t below_before = 0, below_after = 0;

    for (unsigned i = 0; i < HISTOGRAM_BUCKETS; i++) {
        double crossing;

        below_before += before->buckets[i];
        below_after += after->buckets[i];
        crossing = (double)below_before / (double)before->count -
                   (double)below_after / (double)after->count;
        shift->distance += fabs(crossing);
        shift->slowdown += crossing;
    }
}

static void find_mover(const struct prof_op_stats *before, const struct prof_op_stats *after,
                       struct shift *shift)
{
    double direction, largest = 0;

    for (enum prof_layer layer = 0; layer < PROF_LAYERS; layer++)
        shift->layer_ns[layer] = prof_mean_ns(after, layer) - prof_mean_ns(before, layer);
    direction = copysign(1, shift->layer_ns[PROF_TOTAL]);
    for (enum prof_layer layer = PROF_FUSE; layer < PROF_LAYERS; layer++) {
        if (direction * shift->layer_ns[layer] > largest) {
            largest = direction * shift->layer_ns[layer];
            shift->mover = layer;
        }
    }
}

static int compare_shifts(const void *left, const void *right)
{
    const struct shift *a = left, *b = right;

    if (a->is_comparable != b->is_comparable)
        return b->is_comparable - a->is_comparable;
    if (a->has_few_requests != b->has_few_requests)
        return a->has_few_requests - b->has_few_requests;
    if (a->distance != b->distance)
        return a->distance < b->distance ? 1 : -1;
    return (int)a->op - (int)b->op;
}

unsigned shifts_between(const struct prof_snapshot *before, const struct prof_snapshot *after,
                        struct shift shifts[PROF_OPS])
{
    unsigned count = 0;

    for (unsigned op = 0; op < PROF_OPS; op++) {
        const struct histogram *was = &before->ops[op].layers[PROF_TOTAL];
        const struct histogram *is = &after->ops[op].layers[PROF_TOTAL];
        struct shift *shift = &shifts[count];

        if (was->count == 0 && is->count == 0)
            continue;
        count++;
        *shift = (struct shift){.op = op, .is_comparable = was->count && is->count};
        if (!shift->is_comparable)
            continue;
        shift->has_few_requests = MIN(was->count, is->count) < SHIFT_MIN_REQUESTS;
        measure_distance(was, is, shift);
        find_mover(&before->ops[op], &after->ops[op], shift);
    }
    qsort(shifts, count, sizeof(shifts[0]), compare_shifts);
    return count;
}
