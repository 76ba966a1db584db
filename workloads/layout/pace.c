#include "workloads/layout/pace.h"

#include "base/clock.h"

#include <math.h>
#include <sys/param.h>

/* A virtual machine drifts within a tenth of a second. Changing sides takes a tenth of this. */
#define MIN_TURN_NS (10 * NS_PER_MS)

/*
 * A turn spans this many operations, or stalls if those take most of the time, so that a queue or
 * a quota that the sides share is left much as it was found.
 */
#define OPERATIONS_PER_TURN 16
#define RECURRING_STALLS    3 /* fewer are an accident */

/* The fixed cost of a turn's closing flush is the same for all sides, and dilutes a difference. */
#define FLUSHES_PER_TURN 32

/* Where flushing takes most of the time, the device sets the pace, and its stalls are not seen. */
#define FLUSH_BOUND_TURN_NS (800 * NS_PER_MS)

/*
 * A device reads ahead while other sides have their turn. So a reader's turn begins with a lead-in
 * of this share, which uses that up and is not counted.
 */
#define LEAD_IN_SHARE 0.125

/*
 * For a sequential reader it is also this many bytes, a few times what a disk reads ahead, in a
 * turn of twice that. Small blocks are limited by their number, since they do not keep a disk busy.
 */
#define READ_AHEAD_BYTES  (12 * MIB)
#define READ_AHEAD_BLOCKS 512

/*
 * A short turn also ends when it has done this many times the usual work. The scheduler can make
 * one turn three times as fast, which would otherwise count three times as much.
 */
#define MOST_WORK   1.2
#define USUAL_TURNS 4 /* the usual work is a moving average over about so many */

void pace_note(struct side_pace *pace, const struct side_outcome *outcome, bool counts)
{
    /* Only the part of the flush that grows with the work says how the two relate. */
    pace->flushing_s +=
        (double)(outcome->flush_ns - MIN(outcome->flush_ns, pace->least_flush_ns)) / NS_PER_S;
    pace->seconds += outcome->work.seconds;
    pace->operations += (double)outcome->operations;
    if (counts)
        pace->recent_operations += ((double)outcome->operations - pace->recent_operations) /
                                   (pace->recent_operations > 0 ? USUAL_TURNS : 1);
}

uint64_t turn_for_latency(const struct histogram *latency)
{
    const double count = (double)MAX(latency->count, RECURRING_STALLS);
    const uint64_t recurring_ns =
        histogram_percentile(latency, 1 - (RECURRING_STALLS - 0.5) / count);

    return MAX(MIN_TURN_NS,
               OPERATIONS_PER_TURN * MIN(histogram_weighted_median(latency), recurring_ns));
}

static bool is_flush_bound(const struct side_pace *pace)
{
    return pace->flushing_s > pace->seconds / 2;
}

/* How long the side takes to use up what was read ahead for it. */
static double read_ahead_s(const struct side *side)
{
    const uint64_t blocks = READ_AHEAD_BYTES / MAX(side->job.parameters.block_size, 1U);

    if (!side->job.workload->reads_in_order || side->pace->operations <= 0)
        return 0;
    return (double)MIN(blocks, READ_AHEAD_BLOCKS) * side->pace->seconds / side->pace->operations;
}

double needed_turn_s(const struct side *sides, size_t count)
{
    struct histogram latency = {0};
    uint64_t ns = 0;

    for (const struct side *side = sides; side < sides + count; side++) {
        histogram_merge(&latency, &side->pace->latency);
        ns = MAX(ns, (uint64_t)(2 * read_ahead_s(side) * NS_PER_S));
        ns = MAX(ns, FLUSHES_PER_TURN * side->pace->least_flush_ns);
        ns = MAX(ns, is_flush_bound(side->pace) ? FLUSH_BOUND_TURN_NS : 0);
    }
    return (double)MAX(ns, turn_for_latency(&latency)) / NS_PER_S;
}

/* For each thread; 0 for no limit. */
static double most_operations(const struct side *side, double seconds)
{
    const struct side_pace *pace = side->pace;
    const double threads = (double)MAX(side->job.parameters.threads, 1U);
    const double mean = seconds * pace->operations / fmax(pace->seconds, 1e-9);

    /* A cache takes in writes at any speed, so only their number says how long the flush will be.
     */
    if (is_flush_bound(pace))
        return mean / threads;
    /* Never less than the mean, or a few stalls would make a side's turns too short to warm up. */
    return seconds * NS_PER_S < 2 * MIN_TURN_NS && pace->recent_operations > 0
               ? MOST_WORK * fmax(pace->recent_operations, mean) / threads
               : 0;
}

struct turn next_turn(const struct side *side, double seconds, unsigned core)
{
    const bool only_reads = side->job.workload->flushing == FLUSH_NOTHING;
    const double lead_in_s = fmax(LEAD_IN_SHARE * seconds, fmin(read_ahead_s(side), seconds / 2));

    return (struct turn){
        .lead_in_ns = only_reads ? (uint64_t)(lead_in_s * NS_PER_S) : 0,
        .length_ns = (uint64_t)(seconds * NS_PER_S),
        .most_operations = (uint64_t)ceil(most_operations(side, seconds)),
        .core = core,
    };
}
