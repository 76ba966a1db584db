/* Latency distributions: buckets in powers of two, each divided into sub-buckets. */
#pragma once

#include "base/units.h"

#include <stddef.h>

#define HISTOGRAM_BUCKETS 64

/* A sub-bucket is 5% of its bucket's start wide, so its middle is within 2.5% of all it holds. */
#define SUB_BUCKETS 20

/* The buckets from 32 ns to 137 s are divided. */
#define FIRST_DIVIDED_BUCKET 5
#define DIVIDED_BUCKETS      32

/* Bucket i counts times in [2^i, 2^(i+1)) ns; bucket 0 also holds 0. All zero is empty. */
struct histogram {
    uint64_t count;
    uint64_t sum_ns;
    uint64_t min_ns;
    uint64_t max_ns;
    uint64_t buckets[HISTOGRAM_BUCKETS];

    /* Last, because most rows are empty and are never touched. Older files have none of these. */
    uint64_t sub_buckets[DIVIDED_BUCKETS][SUB_BUCKETS];
};

static inline unsigned histogram_bucket(uint64_t ns)
{
    return 63U - (unsigned)__builtin_clzll(ns | 1U);
}

static inline bool histogram_divides(unsigned bucket)
{
    return bucket - FIRST_DIVIDED_BUCKET < DIVIDED_BUCKETS;
}

/* For a time in a bucket that is divided. */
static inline unsigned histogram_sub_bucket(uint64_t ns)
{
    return (unsigned)(ns * SUB_BUCKETS >> histogram_bucket(ns)) - SUB_BUCKETS;
}

/* The sub-buckets of a bucket, or NULL unless they account for all of its samples. */
const uint64_t *histogram_division(const struct histogram *histogram, unsigned bucket);

void histogram_add(struct histogram *histogram, uint64_t ns);
void histogram_merge(struct histogram *into, const struct histogram *from);

/*
 * Estimates the time that `fraction` of the samples do not exceed. The true value is in the same
 * sub-bucket or, where there are none, in the same bucket. An empty histogram gives 0.
 */
uint64_t histogram_percentile(const struct histogram *histogram, double fraction);

/* The share of the samples that took longer than `ns`, as far as their sub-buckets tell. */
double histogram_share_over(const struct histogram *histogram, uint64_t ns);

/* Roughly, the time such that longer samples make up half of the sum of all. */
uint64_t histogram_weighted_median(const struct histogram *histogram);

/* Leaves what was added after `earlier`. The minimum and maximum become bounds. */
void histogram_subtract(struct histogram *histogram, const struct histogram *earlier);

/* Moves a minimum or maximum that is not in the outermost bucket in use to that bucket's edge. */
void histogram_fit_extremes(struct histogram *histogram);

/* The lowest time that a bucket holds. */
static inline uint64_t histogram_bucket_start(unsigned bucket)
{
    return bucket ? UINT64_C(1) << bucket : 0;
}

/* The lowest time in a sub-bucket. With SUB_BUCKETS, that of the next bucket. */
static inline uint64_t histogram_sub_bucket_start(unsigned bucket, unsigned sub_bucket)
{
    return (((uint64_t)(SUB_BUCKETS + sub_bucket) << bucket) + SUB_BUCKETS - 1) / SUB_BUCKETS;
}

/* Both give a range of times in 19 columns. The second takes a run of buckets. */
struct quantity format_time_range(uint64_t from_ns, uint64_t to_ns);
struct quantity format_buckets(unsigned first, unsigned last);

/* A percentile for a table, or "-" if the histogram is empty. */
struct quantity format_percentile(const struct histogram *histogram, double fraction);
