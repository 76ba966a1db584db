#include "workloads/stats/capacity.h"

#include <math.h>
#include <stdlib.h>

/* A turn's time has a little more in it than the arrivals, such as the last operation. */
#define LEAST_SHARE_SERVED 0.95

/* The number of arrivals varies by its square root. */
#define CHANCE_DEVIATIONS 3

bool keeps_up(double operations, double seconds, double rate)
{
    const double expected = rate * seconds;

    return operations >= LEAST_SHARE_SERVED * expected - CHANCE_DEVIATIONS * sqrt(expected);
}

double excess_from_p99(double p99_ns, double objective_ns)
{
    return pow(FULL_EXCESS, 1 - objective_ns / p99_ns);
}

static int by_rate(const void *left, const void *right)
{
    const struct probe *a = left, *b = right;

    return (a->rate > b->rate) - (a->rate < b->rate);
}

/* Probes that follow each other by rate, and their mean excess. */
struct stretch {
    size_t end;
    double excess;
};

/*
 * Of the stretches that begin at `first`, this finds the one with the lowest mean. Taken one after
 * the other, such stretches are the closest fit to the probes that never falls as the rate grows,
 * which is known as isotonic regression.
 */
static struct stretch lowest_stretch(const struct probe *probes, size_t first, size_t count)
{
    struct stretch lowest = {count, HUGE_VAL};
    double weights = 0, sum = 0;

    for (size_t i = first; i < count; i++) {
        const double weight = fmax(probes[i].operations, 1);
        const bool is_last_of_rate = i + 1 == count || probes[i + 1].rate > probes[i].rate;

        weights += weight;
        sum += weight * probes[i].excess;
        if (is_last_of_rate && sum / weights <= lowest.excess)
            lowest = (struct stretch){i + 1, sum / weights};
    }
    return lowest;
}

/*
 * A short probe mostly has no late operation at all, and sometimes a burst of them. So the rate at
 * which half of the probes pass is too high. This is the rate at which their mean excess passes 1.
 */
double capacity_from(struct probe *probes, size_t count)
{
    struct stretch met = {0};

    qsort(probes, count, sizeof(*probes), by_rate);
    while (met.end < count) {
        const struct stretch next = lowest_stretch(probes, met.end, count);

        if (next.excess > 1 && met.end == 0)
            return 0;
        if (next.excess > 1)
            return probes[met.end - 1].rate * pow(probes[met.end].rate / probes[met.end - 1].rate,
                                                  (1 - met.excess) / (next.excess - met.excess));
        met = next;
    }
    return count ? probes[count - 1].rate : 0;
}
