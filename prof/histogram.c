#include "prof/histogram.h"

#include <math.h>
#include <stdio.h>
#include <sys/param.h>

const uint64_t *histogram_division(const struct histogram *histogram, unsigned bucket)
{
    const uint64_t *counts;
    uint64_t sum = 0;

    if (!histogram_divides(bucket) || histogram->buckets[bucket] == 0)
        return NULL;
    counts = histogram->sub_buckets[bucket - FIRST_DIVIDED_BUCKET];
    for (unsigned i = 0; i < SUB_BUCKETS; i++)
        sum += counts[i];
    return sum == histogram->buckets[bucket] ? counts : NULL;
}

void histogram_add(struct histogram *histogram, uint64_t ns)
{
    const unsigned bucket = histogram_bucket(ns);

    histogram->min_ns = histogram->count++ ? MIN(histogram->min_ns, ns) : ns;
    histogram->max_ns = MAX(histogram->max_ns, ns);
    histogram->sum_ns += ns;
    histogram->buckets[bucket]++;
    if (histogram_divides(bucket))
        histogram->sub_buckets[bucket - FIRST_DIVIDED_BUCKET][histogram_sub_bucket(ns)]++;
}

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
    for (unsigned row = 0; row < DIVIDED_BUCKETS; row++)
        for (unsigned i = 0; from->buckets[FIRST_DIVIDED_BUCKET + row] && i < SUB_BUCKETS; i++)
            into->sub_buckets[row][i] += from->sub_buckets[row][i];
}

/* The sample of this rank within a bucket, counted from 1. */
static uint64_t sample_in_bucket(const struct histogram *histogram, unsigned bucket, double rank)
{
    const uint64_t *counts = histogram_division(histogram, bucket);
    uint64_t low = histogram_bucket_start(bucket), high = UINT64_MAX >> (63 - bucket);
    double place = (rank - 0.5) / (double)histogram->buckets[bucket];

    if (counts) {
        unsigned i = 0;

        for (; i < SUB_BUCKETS - 1 && rank > (double)counts[i]; i++)
            rank -= (double)counts[i];
        low = histogram_sub_bucket_start(bucket, i);
        high = histogram_sub_bucket_start(bucket, i + 1) - 1;
        /* Interpolating would be nearer on average, but twice as far off at worst. */
        place = 0.5;
    }
    low = MAX(low, histogram->min_ns);
    high = MAX(MIN(high, histogram->max_ns), low);
    return low + (uint64_t)((double)(high - low) * place);
}

uint64_t histogram_percentile(const struct histogram *histogram, double fraction)
{
    double rank = fmax(1.0, ceil(fraction * (double)histogram->count));

    for (unsigned i = 0; i < HISTOGRAM_BUCKETS; i++) {
        if (rank <= (double)histogram->buckets[i])
            return sample_in_bucket(histogram, i, rank);
        rank -= (double)histogram->buckets[i];
    }
    return histogram->max_ns;
}

double histogram_share_over(const struct histogram *histogram, uint64_t ns)
{
    const unsigned bucket = histogram_bucket(ns);
    const uint64_t *division = histogram_division(histogram, bucket);
    uint64_t over = 0;

    for (unsigned i = bucket + 1; i < HISTOGRAM_BUCKETS; i++)
        over += histogram->buckets[i];
    for (unsigned i = 0; division && i < SUB_BUCKETS; i++)
        if (histogram_sub_bucket_start(bucket, i) + histogram_sub_bucket_start(bucket, i + 1) >
            2 * ns)
            over += division[i];
    return (double)over / (double)MAX(histogram->count, 1U);
}

uint64_t histogram_weighted_median(const struct histogram *histogram)
{
    double below_ns = 0;

    for (unsigned i = 0; i < HISTOGRAM_BUCKETS; i++) {
        const double samples = (double)histogram->buckets[i];
        const uint64_t typical_ns =
            samples > 0 ? sample_in_bucket(histogram, i, samples / 2 + 0.5) : 0;

        below_ns += samples * (double)typical_ns;
        if (2 * below_ns > (double)histogram->sum_ns)
            return typical_ns;
    }
    return histogram->max_ns;
}

static void subtract_counts(uint64_t *counts, const uint64_t *earlier, size_t size)
{
    for (size_t i = 0; i < size; i++)
        counts[i] -= MIN(counts[i], earlier[i]);
}

void histogram_subtract(struct histogram *histogram, const struct histogram *earlier)
{
    histogram->count = 0;
    histogram->sum_ns -= MIN(histogram->sum_ns, earlier->sum_ns);
    subtract_counts(histogram->buckets, earlier->buckets, HISTOGRAM_BUCKETS);
    for (unsigned row = 0; row < DIVIDED_BUCKETS; row++)
        subtract_counts(histogram->sub_buckets[row], earlier->sub_buckets[row], SUB_BUCKETS);
    for (unsigned i = 0; i < HISTOGRAM_BUCKETS; i++)
        histogram->count += histogram->buckets[i];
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

struct quantity format_time_range(uint64_t from_ns, uint64_t to_ns)
{
    struct quantity range;

    snprintf(range.text, sizeof(range.text), "%8s - %-8s", format_ns(from_ns).text,
             format_ns(to_ns).text);
    return range;
}

struct quantity format_buckets(unsigned first, unsigned last)
{
    return format_time_range(histogram_bucket_start(first), last < HISTOGRAM_BUCKETS - 1
                                                                ? histogram_bucket_start(last + 1)
                                                                : UINT64_MAX);
}

struct quantity format_percentile(const struct histogram *histogram, double fraction)
{
    return histogram->count ? format_ns(histogram_percentile(histogram, fraction))
                            : (struct quantity){"-"};
}
