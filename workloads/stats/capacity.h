/*
 * A side's capacity is the highest rate at which it meets an objective for its 99th percentile of
 * latency. This file estimates it from probes, each of which is one turn at one rate.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* The rates of probes lie on a geometric scale, with so many steps to each doubling. */
#define RATE_STEPS_PER_DOUBLING 16

/* The excess of a probe in which every operation was late, or which did not keep up. */
#define FULL_EXCESS 100

struct probe {
    double rate;       /* in operations a second */
    double operations; /* that were timed; 0 if the load gave only its percentile */
    double p99_ns;

    /*
     * How far it was from the objective: 1 is just enough, and more is worse. It is the percentage
     * of operations that were late, so that the mean over probes is what one long one gives.
     */
    double excess;
};

/* Whether so many operations in that time are all that arrived at the rate, but for chance. */
bool keeps_up(double operations, double seconds, double rate);

/*
 * An estimate for a load that gives only its p99. It takes latencies to have an exponential tail,
 * as they do in a queue. For example, a p99 of twice the objective means that 10% were late.
 */
double excess_from_p99(double p99_ns, double objective_ns);

/* In operations a second, or 0 if even the lowest rate was too high. Sorts the probes. */
double capacity_from(struct probe *probes, size_t count);
