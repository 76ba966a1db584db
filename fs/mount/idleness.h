/* What the option idle knows of a mount's use. fs/daemon/idle.c draws the conclusion. */
#pragma once

#include "base/clock.h"

#include <stdatomic.h>
#include <stdbool.h>

/* The times are boot_ns(). */
struct idleness {
    _Atomic uint64_t last_use_ns; /* when the last one ended */
    atomic_uint uses_under_way;

    /* For the main thread. */
    uint64_t unused_since_ns;
    bool has_logged_refusal;
};

static inline void idleness_begin_use(struct idleness *idle)
{
    idle->uses_under_way++;
}

/* In this order, whoever reads the count and then the time sees the use in one of them. */
static inline void idleness_end_use(struct idleness *idle)
{
    idle->last_use_ns = boot_ns();
    idle->uses_under_way--;
}
