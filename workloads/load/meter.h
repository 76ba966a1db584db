/* What a load generator did, and when: one per thread, merged at the end. */
#pragma once

#include "prof/histogram.h"

#include <stddef.h>

#define METER_BINS 40

/* An operation is shared among the bins that it spans, or slow ones would look like a ripple. */
struct meter_bin {
    double operations;
    double bytes;
    uint32_t latencies[HISTOGRAM_BUCKETS]; /* of those that ended in it */
};

/* Bins double in length whenever the run outgrows them. */
struct meter {
    uint64_t started_ns;
    uint64_t ended_ns; /* of the last operation */
    uint64_t bin_ns;
    uint64_t bytes;
    struct histogram latency; /* its count is the number of operations */
    struct meter_bin bins[METER_BINS];
};

/* The bins are to cover `expected_ns`. */
void meter_start(struct meter *meter, uint64_t expected_ns);

/* Goes on after a pause, as if `elapsed_ns` had passed since the start. */
void meter_resume(struct meter *meter, uint64_t elapsed_ns);

/* Counts an operation that began at `began_ns` and has just ended. */
void meter_count(struct meter *meter, uint64_t began_ns, uint64_t bytes);

/* Both were started for the same expected time. */
void meter_merge(struct meter *into, struct meter *from);

/* The bins that the run filled to their end. */
size_t meter_whole_bins(const struct meter *meter);
