#include "prof/histogram.h"

#include <math.h>
#include <stdio.h>
#include <sys/param.h>

void histogram_merge(struct histogram *into, const struct histogram *from)
{
    if (from->count == 0)
        return;
    into->min_ns = into->count ? MIN(into->min_ns, from->min_ns) : from->min_ns;
    into->max_ns = MAX(into->max_ns, from->max_ns);
    into->count += from->count;
    into->sum_ns += from->sum_ns;
    for (unsigned i = 0; i < HISTOGRAM_BUCKETS; i++)
        into->buckets[i] += from->buckets[i];
}

uint64_t histogram_percentile(const struct histogram *histogram, double fraction)
{
    double rank = fmax(1.0, ceil(fraction * (double)histogram->count));

    for (unsigned i = 0; i < HISTOGRAM_BUCKETS; i++) {
        double samples = (double)histogram->buckets[i];

        if (rank <= samples) {
            uint64_t low = MAX(histogram_bucket_start(i), histogram->min_ns);
            uint64_t high = MIN(UINT64_MAX >> (63 - i), histogram->max_ns);

            return low + (uint64_t)((double)(high - low) * (rank - 0.5) / samples);
        }
        rank -= samples;
    }
    return histogram->max_ns;
}

void histogram_subtract(struct histogram *histogram, const struct histogram *earlier)
{
    histogram->count = 0;
    histogram->sum_ns -= MIN(histogram->sum_ns, earlier->sum_ns);
    for (unsigned i = 0; i < HISTOGRAM_BUCKETS; i++) {
        histogram->buckets[i] -= MIN(histogram->buckets[i], earlier->buckets[i]);
        histogram->count += histogram->buckets[i];
    }
    histogram_fit_extremes(histogram);
}

void histogram_fit_extremes(struct histogram *histogram)
{
    unsigned first = 0, last = HISTOGRAM_BUCKETS - 1;

    if (histogram->count == 0) {
        *histogram = (struct histogram){0};
        return;
    }
    while (!histogram->buckets[first])
        first++;
    while (!histogram->buckets[last])
        last--;
    if (histogram_bucket(histogram->min_ns) != first)
        histogram->min_ns = histogram_bucket_start(first);
    if (histogram_bucket(histogram->max_ns) != last || histogram->max_ns < histogram->min_ns)
        histogram->max_ns = UINT64_MAX >> (63 - last);
}

struct quantity format_buckets(unsigned first, unsigned last)
{
    const uint64_t end =
        last < HISTOGRAM_BUCKETS - 1 ? histogram_bucket_start(last + 1) : UINT64_MAX;
    struct quantity range;

    snprintf(range.text, sizeof(range.text), "%8s - %-8s",
             format_ns(histogram_bucket_start(first)).text, format_ns(end).text);
    return range;
}

struct quantity format_percentile(const struct histogram *histogram, double fraction)
{
    return histogram->count ? format_ns(histogram_percentile(histogram, fraction))
                            : (struct quantity){"-"};
}
