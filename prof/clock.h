/* The time source of every measurement: the TSC where it can be trusted, else CLOCK_MONOTONIC. */
#pragma once

#include "base/clock.h"

#include <stdbool.h>

struct prof_clock {
    bool uses_tsc;
    uint64_t hz;
    double ns_per_tick;
    const char *note; /* why the TSC is not used, or NULL */
};

/* Written by prof_clock_init() alone. Until then it describes the monotonic clock. */
extern struct prof_clock prof_clock;

/* Chooses and calibrates the clock, which takes 10 ms. Call it before any thread starts. */
void prof_clock_init(bool allow_tsc);

/* Not serialising: a fence would cost more than the few cycles by which a read can drift. */
static inline uint64_t prof_ticks(void)
{
#if defined(__x86_64__)
    if (prof_clock.uses_tsc)
        return __builtin_ia32_rdtsc();
#endif
    return monotonic_ns();
}

/* Never negative, even if the thread moved to a core whose counter is slightly behind. */
static inline uint64_t prof_ticks_since(uint64_t start)
{
    uint64_t now = prof_ticks();

    return now > start ? now - start : 0;
}

static inline uint64_t prof_ticks_to_ns(uint64_t ticks)
{
    return (uint64_t)((double)ticks * prof_clock.ns_per_tick);
}
