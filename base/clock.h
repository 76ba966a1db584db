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

static inline struct timespec ns_timespec(uint64_t ns)
{
    return (struct timespec){(time_t)(ns / NS_PER_S), (long)(ns % NS_PER_S)};
}

static inline uint64_t monotonic_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)timespec_ns(now);
}

static inline double seconds_since(uint64_t began_ns)
{
    return (double)(monotonic_ns() - began_ns) / NS_PER_S;
}

/* The CPU time of the calling thread. Unlike the others, this takes a system call. */
static inline uint64_t thread_cpu_ns(void)
{
    struct timespec used;

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return (uint64_t)timespec_ns(used);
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
    const struct timespec due = ns_timespec(due_ns);

    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL) != 0)
        continue;
}

static inline void sleep_for(uint64_t ns)
{
    sleep_until(monotonic_ns() + ns);
}
