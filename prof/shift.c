#include "prof/shift.h"

#include <assert.h>
#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

/* The slowest hundredth of the requests differs more by chance. */
#define NOTICEABLE_TAIL 1.5

static_assert((DIRECTION_FASTER | DIRECTION_SLOWER) == DIRECTION_MIXED,
              "directions are joined by |");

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

double shift_requests_per_s(const struct prof_snapshot *snapshot, const struct prof_op_stats *op)
{
    uint64_t active_ns = 0;

    for (const struct prof_op_stats *each = snapshot->ops; each < snapshot->ops + PROF_OPS; each++)
        active_ns += each->tallies[TALLY_ACTIVE_NS];
    return active_ns ? (double)op->layers[PROF_TOTAL].count * 1e9 / (double)active_ns : 0;
}

static double percentile_ratio(const struct histogram *was, const struct histogram *is,
                               double fraction)
{
    return (double)MAX(histogram_percentile(is, fraction), 1U) /
           (double)MAX(histogram_percentile(was, fraction), 1U);
}

static enum direction direction_of(double time_ratio, double noticeable)
{
    if (time_ratio >= noticeable)
        return DIRECTION_SLOWER;
    return time_ratio <= 1 / noticeable ? DIRECTION_FASTER : DIRECTION_SAME;
}

static double ratio_of(uint64_t later, uint64_t earlier)
{
    return later && earlier ? (double)later / (double)earlier : 0;
}

struct work_shift work_between(const struct prof_snapshot *before,
                               const struct prof_snapshot *after)
{
    struct prof_op_stats was, is;
    struct work_shift work;
    enum direction grew;

    prof_sum_flow(before, PROF_FLOWS, &was);
    prof_sum_flow(after, PROF_FLOWS, &is);
    work = (struct work_shift){
        .requests = ratio_of(is.layers[PROF_TOTAL].count, was.layers[PROF_TOTAL].count),
        .bytes = ratio_of(is.bytes, was.bytes),
        .busy_time = ratio_of(is.tallies[TALLY_ACTIVE_NS], was.tallies[TALLY_ACTIVE_NS])};
    grew = direction_of(work.bytes > 0 ? work.bytes : work.requests, SHIFT_NOTICEABLE);
    work.is_other_job = work.busy_time > 0 && grew != DIRECTION_SAME &&
                        grew == direction_of(work.busy_time, SHIFT_NOTICEABLE);
    return work;
}

/* Most requests can get faster while throughput falls: a busy CPU wakes sooner, and stalls some. */
static void find_direction(const struct prof_snapshot *before, const struct prof_snapshot *after,
                           bool is_other_job, struct shift *shift)
{
    const struct prof_op_stats *was = &before->ops[shift->op], *is = &after->ops[shift->op];
    const double earlier_rate = shift_requests_per_s(before, was);
    const double mean =
        fmax(prof_mean_ns(is, PROF_TOTAL), 1) / fmax(prof_mean_ns(was, PROF_TOTAL), 1);

    shift->throughput = earlier_rate > 0 ? shift_requests_per_s(after, is) / earlier_rate : 0;
    shift->median = percentile_ratio(&was->layers[PROF_TOTAL], &is->layers[PROF_TOTAL], 0.50);
    shift->tail = percentile_ratio(&was->layers[PROF_TOTAL], &is->layers[PROF_TOTAL], 0.99);
    shift->direction = direction_of(mean, SHIFT_NOTICEABLE) |
                       direction_of(shift->median, SHIFT_NOTICEABLE) |
                       direction_of(exp2(shift->slowdown), SHIFT_NOTICEABLE) |
                       direction_of(shift->tail, NOTICEABLE_TAIL);
    /* An operation that takes as long as before is only along for the ride. */
    if (shift->direction != DIRECTION_SAME && shift->throughput > 0 && !is_other_job)
        shift->direction |= direction_of(1 / shift->throughput, SHIFT_NOTICEABLE);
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
    const bool is_other_job = work_between(before, after).is_other_job;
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
        find_direction(before, after, is_other_job, shift);
        find_mover(&before->ops[op], &after->ops[op], shift);
    }
    qsort(shifts, count, sizeof(shifts[0]), compare_shifts);
    return count;
}
