#include "prof/peaks.h"

#include <math.h>

/* A hill of buckets, from one valley to the next. */
struct hill {
    unsigned top;
    unsigned end; /* exclusive */
    double count;
    double ns;
};

static double middle_ns(unsigned bucket)
{
    return ldexp(1.5, (int)bucket);
}

/* The middle of the bucket's fullest sub-bucket. */
static double top_ns(const struct histogram *histogram, unsigned bucket)
{
    const uint64_t *counts = histogram_division(histogram, bucket);
    unsigned top = 0;

    if (!counts)
        return middle_ns(bucket);
    for (unsigned i = 1; i < SUB_BUCKETS; i++)
        top = counts[i] > counts[top] ? i : top;
    return ldexp(1 + (top + 0.5) / SUB_BUCKETS, (int)bucket);
}

static struct hill next_hill(const uint64_t *buckets, unsigned start)
{
    struct hill hill = {.top = start, .end = HISTOGRAM_BUCKETS};
    unsigned valley = start;

    for (unsigned i = start + 1; i < HISTOGRAM_BUCKETS; i++) {
        if (valley > hill.top && buckets[hill.top] > 2 * buckets[valley] &&
            buckets[i] > 2 * buckets[valley]) {
            hill.end = valley + 1;
            break;
        }
        if (buckets[i] > buckets[hill.top])
            hill.top = valley = i;
        else if (buckets[i] < buckets[valley])
            valley = i;
    }
    for (unsigned i = start; i < hill.end; i++) {
        hill.count += (double)buckets[i];
        hill.ns += (double)buckets[i] * middle_ns(i);
    }
    return hill;
}

struct peaks peaks_of(const struct histogram *histogram)
{
    const double count = (double)histogram->count, sum_ns = (double)histogram->sum_ns;
    struct peaks found = {0};
    bool mean_is_near = false;

    for (unsigned start = 0; count > 0 && start < HISTOGRAM_BUCKETS && found.count < MAX_PEAKS;) {
        const struct hill hill = next_hill(histogram->buckets, start);
        const double ns = fmin(fmax(top_ns(histogram, hill.top), (double)histogram->min_ns),
                               (double)histogram->max_ns);

        start = hill.end;
        if (hill.count == 0 || (hill.count < 0.01 * count && hill.ns < 0.1 * sum_ns))
            continue;
        found.peaks[found.count++] = (struct peak){(uint64_t)ns, hill.count / count};
        mean_is_near |= sum_ns / count > ns / 1.5 && sum_ns / count < ns * 1.5;
    }
    found.mean_misleads = found.count > 1 && !mean_is_near;
    return found;
}
