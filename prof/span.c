#include "prof/span.h"

#include <sys/resource.h>
#include <time.h>

_Thread_local struct prof_span prof_span;

static _Thread_local uint64_t cpu_before_ns;
static _Thread_local long sleeps_before;

static uint64_t thread_cpu_ns(void)
{
    struct timespec time;

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return (uint64_t)time.tv_sec * NS_PER_S + (uint64_t)time.tv_nsec;
}

/* Being preempted also takes time without using the CPU, but is no sign of a device. */
static long thread_sleeps(void)
{
    struct rusage usage;

    return getrusage(RUSAGE_THREAD, &usage) == 0 ? usage.ru_nvcsw : 0;
}

void prof_cpu_sample_begin(void)
{
    sleeps_before = thread_sleeps();
    cpu_before_ns = thread_cpu_ns();
}

void prof_cpu_sample_end(enum prof_layer layer)
{
    const bool is_crypto = layer == PROF_CRYPTO;

    prof_span.tallies[is_crypto ? TALLY_SAMPLED_CRYPTO_NS : TALLY_SAMPLED_CPU_NS] +=
        thread_cpu_ns() - cpu_before_ns;
    prof_span.tallies[TALLY_SAMPLED_SLEEPS] += !is_crypto && thread_sleeps() != sleeps_before;
}
