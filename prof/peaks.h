/* The modes of a histogram: a cache's hits and its misses, say. */
#pragma once

#include "prof/histogram.h"

#include <stdbool.h>

#define MAX_PEAKS 8

struct peak {
    uint64_t ns;  /* the middle of its tallest bucket, within the histogram's minimum and maximum */
    double share; /* of the requests */
};

struct peaks {
    unsigned count;
    struct peak peaks[MAX_PEAKS]; /* fastest first */
    bool mean_misleads;           /* there are several, and the mean is near none */
};

/* A peak stands twice as high as its valleys, and has 1% of the requests or 10% of the time. */
struct peaks peaks_of(const struct histogram *histogram);
