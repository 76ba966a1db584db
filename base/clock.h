/* Durations, in nanoseconds on CLOCK_MONOTONIC unless a function says otherwise. */
#pragma once

#include <stdint.h>
#include <time.h>

#define NS_PER_MS UINT64_C(1000000)
#define NS_PER_S  UINT64_C(1000000000)

static inline int64_t timespec_ns(struct timespec time)
{
    return (int64_t)((uint64_t)time.tv_sec * NS_PER_S + (uint64_t)time.tv_nsec);
}

static inline uint64_t monotonic_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)timespec_ns(now);
}

/* This clock also runs while the machine is suspended. */
static inline uint64_t boot_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_BOOTTIME, &now);
    return (uint64_t)timespec_ns(now);
}

/* Sleeps until monotonic_ns() has reached `due_ns`, whatever signals arrive. */
static inline void sleep_until(uint64_t due_ns)
{
    const struct timespec due = {(time_t)(due_ns / NS_PER_S), (long)(due_ns % NS_PER_S)};

    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL) != 0)
        continue;
}

static inline void sleep_for(uint64_t ns)
{
    sleep_until(monotonic_ns() + ns);
}
