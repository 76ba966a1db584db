/* Splits a run's throughput over time into a cold, a transient and a steady phase. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* In bins. Phases may be empty: a run that is steady from the start has 0 for both. */
struct phases {
    size_t transient_from;
    size_t steady_from;
    bool has_settled;
};

struct phases phases_of(const double *rates, size_t count);
