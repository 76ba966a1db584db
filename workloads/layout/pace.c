#include "workloads/layout/pace.h"

#include "base/clock.h"

#include <math.h>
#include <sys/param.h>

/* Changing sides takes a tenth of this. */
#define SHORTEST_TURN_NS (10 * NS_PER_MS)

/* In less, a daemon's threads and the kernel's workers do not settle on their cores. */
#define SUSTAINED_TURN_S 0.1

/*
 * A turn spans this many operations, or stalls if those take most of the time, so that a queue or
 * a quota that the sides share is left much as it was found.
 */
#define OPERATIONS_PER_TURN 16
#define RECURRING_STALLS    3 /* fewer are an accident */

/* The fixed cost of a turn's closing flush is the same for all sides, and dilutes a difference. */
#define FLUSHES_PER_TURN 32

/* Where flushing takes most of the time, the device sets the pace, and its stalls are not seen. */
#define FLUSH_BOUND_TURN_S 0.8

/*
 * While other sides have their turn, a device reads ahead and a throttle saves up credit. So a
 * reader's turn begins with a lead-in of this share, which uses those up and is not counted.
 */
#define LEAD_IN_SHARE 0.25

/* A load at a rate needs time for its queue to come and go, and some arrivals to form one. */
#define PACED_TURN_S      1.0
#define ARRIVALS_PER_TURN 100

void pace_note(struct turn_pace *pace, const struct turn_record *turn)
{
    /* Only the part of the flush that grows with the work says how the two relate. */
    pace->flushing_s +=
        (double)(turn->flush_ns - MIN(turn->flush_ns, pace->least_flush_ns)) / NS_PER_S;
    pace->seconds += turn->work.seconds;
    pace->operations += (double)turn->operations;
}

uint64_t turn_for_latency(const struct histogram *latency)
{
    const double count = (double)MAX(latency->count, RECURRING_STALLS);
    const uint64_t recurring_ns =
        histogram_percentile(latency, 1 - (RECURRING_STALLS - 0.5) / count);

    return MAX(SHORTEST_TURN_NS,
               OPERATIONS_PER_TURN * MIN(histogram_weighted_median(latency), recurring_ns));
}

static bool is_flush_bound(const struct turn_pace *pace)
{
    return pace->flushing_s > pace->seconds / 2;
}

static double operations_per_s(const struct turn_pace *pace)
{
    return fmax(pace->operations, 1) / fmax(pace->seconds, 1e-9);
}

/* The pace so far has turns in it that were slow to start. */
uint64_t most_operations_in(const struct turn_pace *pace, double seconds)
{
    return pace->seconds > 0 ? (uint64_t)(2 * seconds * operations_per_s(pace)) : 0;
}

double needed_turn_s(const struct job *job, const struct turn_pace *pace)
{
    const uint64_t ns =
        MAX(turn_for_latency(&pace->latency), FLUSHES_PER_TURN * pace->least_flush_ns);
    double seconds = fmax((double)ns / NS_PER_S, SUSTAINED_TURN_S);

    if (job->parameters.objective_ns)
        return HUGE_VAL;
    if (job->parameters.rate)
        return fmax(PACED_TURN_S, ARRIVALS_PER_TURN / (double)job->parameters.rate);
    if (is_flush_bound(pace))
        seconds = fmax(seconds, FLUSH_BOUND_TURN_S);
    /* A flush is the faster the more it has to write, so all sides are to write a whole pass. */
    if (job->workload->flushing == FLUSH_OWN && job->workload->pass_of)
        seconds = fmax(seconds, (double)(job->parameters.threads * job->workload->pass_of(job)) /
                                    operations_per_s(pace));
    return seconds;
}

struct pass next_turn(const struct job *job, const struct turn_pace *pace, double seconds,
                      bool is_brief)
{
    const bool only_reads = job->workload->flushing == FLUSH_NOTHING;
    const double length_s = is_brief ? seconds / BRIEF_TURNS_IN_ONE : seconds;
    const double threads = (double)MAX(job->parameters.threads, 1U);

    if (has_arrivals(&job->parameters))
        return (struct pass){.length_ns = (uint64_t)(length_s * NS_PER_S),
                             .rate = job->parameters.objective_ns ? search_next_rate(&pace->search)
                                                                  : job->parameters.rate};
    return (struct pass){
        .lead_in_ns = only_reads ? (uint64_t)(LEAD_IN_SHARE * seconds * NS_PER_S) : 0,
        .length_ns = (uint64_t)(length_s * NS_PER_S),
        /* A cache takes in writes at any speed, so only their number limits the flush. */
        .most_operations =
            is_flush_bound(pace) ? (uint64_t)ceil(length_s * operations_per_s(pace) / threads) : 0,
        .is_brief = is_brief,
    };
}
