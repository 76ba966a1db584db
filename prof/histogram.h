/* Latency distributions in powers of two. */
#pragma once

#include "base/units.h"

#define HISTOGRAM_BUCKETS 64

/* Bucket i counts times in [2^i, 2^(i+1)) ns; bucket 0 also holds 0. All zero is empty. */
struct histogram {
    uint64_t count;
    uint64_t sum_ns;
    uint64_t min_ns;
    uint64_t max_ns;
    uint64_t buckets[HISTOGRAM_BUCKETS];
};

static inline unsigned histogram_bucket(uint64_t ns)
{
    return 63U - (unsigned)__builtin_clzll(ns | 1U);
}

void histogram_merge(struct histogram *into, const struct histogram *from);

/*
 * Estimates the time that `fraction` of the samples do not exceed, by interpolating inside the
 * bucket that holds it. The true value is in the same bucket. An empty histogram gives 0.
 */
uint64_t histogram_percentile(const struct histogram *histogram, double fraction);

/* Leaves what was added after `earlier`. The minimum and maximum become bounds. */
void histogram_subtract(struct histogram *histogram, const struct histogram *earlier);

/* Moves a minimum or maximum that is not in the outermost bucket in use to that bucket's edge. */
void histogram_fit_extremes(struct histogram *histogram);

/* The lowest time that a bucket holds. */
static inline uint64_t histogram_bucket_start(unsigned bucket)
{
    return bucket ? UINT64_C(1) << bucket : 0;
}

/* The times that a run of buckets holds, in 19 columns. */
struct quantity format_buckets(unsigned first, unsigned last);

/* A percentile for a table, or "-" if the histogram is empty. */
struct quantity format_percentile(const struct histogram *histogram, double fraction);
