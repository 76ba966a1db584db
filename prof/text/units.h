/* Quantities as people read them: three significant digits and a unit. */
#pragma once

#include <stdint.h>

/* Returned by value, so that `format_ns(t).text` can be an argument of printf(). */
struct quantity {
    char text[24];
};

struct quantity format_ns(uint64_t ns);
struct quantity format_bytes(uint64_t bytes);

/* Exact up to nine digits, then scaled. */
struct quantity format_count(uint64_t count);

/* The times that a run of histogram buckets holds, in 19 columns. */
struct quantity format_buckets(unsigned first, unsigned last);
