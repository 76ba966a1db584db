#include "workloads/stats/phases.h"

#include "workloads/stats/statistics.h"

#include <math.h>

#define MIN_BINS 8

/* A change of level counts if it is this large, and this many standard errors. */
#define MIN_CHANGE 0.10
#define MIN_ERRORS 3.0

/* The MSER rule: drop as many leading bins, up to half, as leave the mean most precise. */
static size_t best_start(const double *rates, size_t count)
{
    double least = INFINITY;
    size_t best = 0;

    for (size_t start = 0; start <= count / 2; start++) {
        const double error = sample_of(rates + start, count - start).standard_error;

        if (error < least) {
            least = error;
            best = start;
        }
    }
    return best;
}

static bool differs(double change, double level, double error)
{
    return fabs(change) > MIN_CHANGE * level && fabs(change) > MIN_ERRORS * error;
}

struct phases phases_of(const double *rates, size_t count)
{
    struct phases phases = {0};
    struct sample steady, early, late;
    size_t start, half;

    if (count < MIN_BINS)
        return phases;
    start = best_start(rates, count);
    steady = sample_of(rates + start, count - start);
    /* The rule also trims noise, which is no warm-up. */
    if (start && !differs(sample_of(rates, start).mean - steady.mean, steady.mean,
                          steady.standard_error * sqrt((double)count / (double)start)))
        start = 0;

    /* It is cold until it has come halfway. */
    while (phases.transient_from < start &&
           fabs(rates[phases.transient_from] - steady.mean) > fabs(rates[0] - steady.mean) / 2)
        phases.transient_from++;
    phases.steady_from = start;
    half = (count - start) / 2;
    early = sample_of(rates + start, half);
    late = sample_of(rates + start + half, count - start - half);
    phases.has_settled = !differs(late.mean - early.mean, steady.mean,
                                  hypot(early.standard_error, late.standard_error));
    return phases;
}
