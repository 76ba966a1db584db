#include "prof/clock.h"

#include <stdio.h>
#include <string.h>

#if defined(__x86_64__)
#include <cpuid.h>
#endif

struct prof_clock prof_clock = {.hz = NS_PER_S, .ns_per_tick = 1.0};

#if defined(__x86_64__)

#define CPUID_POWER_MANAGEMENT 0x80000007U
#define CPUID_INVARIANT_TSC    (1U << 8)
#define CALIBRATION_NS         10000000
#define PAIRING_ATTEMPTS       16

struct clock_pair {
    uint64_t ticks;
    uint64_t ns;
};

static bool tsc_is_invariant(void)
{
    unsigned eax, ebx, ecx, edx;

    return __get_cpuid(CPUID_POWER_MANAGEMENT, &eax, &ebx, &ecx, &edx) &&
           (edx & CPUID_INVARIANT_TSC);
}

/* The kernel withdraws the TSC from this list when it sees the cores disagree. */
static bool kernel_rejected_tsc(void)
{
    FILE *list = fopen("/sys/devices/system/clocksource/clocksource0/available_clocksource", "re");
    char name[64];
    bool is_listed = false;

    if (!list)
        return false;
    /* Whole names only: hyperv_clocksource_tsc_page is another clock. */
    while (!is_listed && fscanf(list, "%63s", name) == 1)
        is_listed = strcmp(name, "tsc") == 0;
    fclose(list);
    return !is_listed;
}

/* Reads both clocks at one instant, keeping the attempt that was least disturbed. */
static struct clock_pair read_both_clocks(void)
{
    struct clock_pair best = {0};
    uint64_t narrowest = UINT64_MAX;

    for (int attempt = 0; attempt < PAIRING_ATTEMPTS; attempt++) {
        uint64_t before = __builtin_ia32_rdtsc();
        uint64_t ns = monotonic_ns();
        uint64_t width = __builtin_ia32_rdtsc() - before;

        if (width < narrowest) {
            narrowest = width;
            best = (struct clock_pair){before + width / 2, ns};
        }
    }
    return best;
}

/* Returns why the TSC cannot be used, or NULL once it is in use. */
static const char *adopt_tsc(void)
{
    struct clock_pair start, end;

    if (!tsc_is_invariant())
        return "the TSC is not invariant";
    if (kernel_rejected_tsc())
        return "the kernel found the TSC unstable";

    start = read_both_clocks();
    sleep_for(CALIBRATION_NS);
    end = read_both_clocks();
    if (end.ticks <= start.ticks)
        return "the TSC did not advance";

    prof_clock.ns_per_tick = (double)(end.ns - start.ns) / (double)(end.ticks - start.ticks);
    prof_clock.hz = (uint64_t)((double)NS_PER_S / prof_clock.ns_per_tick);
    prof_clock.uses_tsc = true;
    return NULL;
}

#else

static const char *adopt_tsc(void)
{
    return "this architecture has no TSC";
}

#endif

void prof_clock_init(bool allow_tsc)
{
    prof_clock = (struct prof_clock){.hz = NS_PER_S, .ns_per_tick = 1.0};
    prof_clock.note = allow_tsc ? adopt_tsc() : "chosen by option";
}
