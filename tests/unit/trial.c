/*
 * Whole trials of workloads whose true costs are known. The linker replaces the clock and the
 * mount, so the lots, the slices and the result are the same on every machine, however busy.
 */
#include "tests/unit/unit.h"

#include "base/clock.h"
#include "fs/trial/slicer.h"
#include "fs/trial_interface.h"
#include "workloads/trial/trial.h"

#include <linux/fuse.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#define FAST_NS (NS_PER_MS / 50)
#define SLOW_NS (10 * NS_PER_MS)

/* One request of a workload, and the time for which its caller then does something else. */
struct step {
    enum trial_kind kind;
    uint64_t plain_ns;
    uint64_t encrypted_ns;
    uint64_t pause_ns;
};

typedef struct step workload_step(uint64_t number);

static workload_step *workload;
static uint64_t now_ns;
static int trial_fd = -1; /* stands for the mount's control file, until the order has been served */

/* Does what the daemon would do over the whole trial, and leaves the slices to be read. */
static void serve(const struct trial_order *order)
{
    struct trial_slice *slices = test_calloc(TRIAL_MAX_SLICES + 1, sizeof(*slices));
    struct slicer slicer = {.slice_ns = order->slice_ns, .quota = order->first_quota};

    for (uint64_t number = 0, at_ns = 0; at_ns < order->duration_ns; number++) {
        const struct step step = workload(number);
        const uint64_t lasted_ns = slicer_admit(&slicer, at_ns);
        struct trial_slice *slice = &slices[slicer.slice];
        uint64_t latency_ns;

        assert_true(slicer.slice < TRIAL_MAX_SLICES);
        latency_ns = order->rehearses[slicer.slice] ? step.encrypted_ns : step.plain_ns;
        if (lasted_ns)
            slice[-1].lasted_ns = lasted_ns;
        slice->requests[step.kind]++;
        slice->latency_ns[step.kind] += latency_ns;
        slice->part_ns[PART_FORMAT] += latency_ns - step.plain_ns;
        at_ns += latency_ns + step.pause_ns;
    }
    assert_true(pwrite(trial_fd, slices, slicer.slice * sizeof(*slices), 0) > 0);
    assert_int_equal(ftruncate(trial_fd, (off_t)(slicer.slice * sizeof(*slices))), 0);
    test_free(slices);
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
__typeof__(clock_gettime) __wrap_clock_gettime;
__typeof__(clock_nanosleep) __wrap_clock_nanosleep;
__typeof__(watch_advance) __wrap_watch_advance;
__typeof__(watch_path) __wrap_watch_path;

int __wrap_clock_gettime(clockid_t clock, struct timespec *now)
{
    *now = (struct timespec){(time_t)(now_ns / NS_PER_S), (long)(now_ns % NS_PER_S)};
    return 0;
}

int __wrap_clock_nanosleep(clockid_t clock, int flags, const struct timespec *due,
                           struct timespec *left)
{
    struct trial_order order;

    now_ns = (uint64_t)timespec_ns(*due);
    if (trial_fd >= 0 && pread(trial_fd, &order, sizeof(order), 0) == sizeof(order)) {
        serve(&order);
        close(trial_fd);
        trial_fd = -1;
    }
    return 0;
}

/* Every look at the statistics shows a quarter of a second of the plain workload. */
int __wrap_watch_advance(struct watch *watch, struct error *error)
{
    struct histogram *latency = &watch->window->ops[FUSE_WRITE].layers[PROF_TOTAL];

    *latency = (struct histogram){0};
    for (uint64_t number = 0, at_ns = 0; at_ns < NS_PER_S / 4; number++) {
        const struct step step = workload(number);

        histogram_add(latency, step.plain_ns);
        at_ns += step.plain_ns + step.pause_ns;
    }
    return 0;
}

struct control_path __wrap_watch_path(const struct watch *watch, const char *file)
{
    struct control_path path;

    snprintf(path.text, sizeof(path.text), "/proc/self/fd/%d", trial_fd);
    return path;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

/* Each call draws other lots, since the clock moves on. */
static struct live_result trial_of(workload_step *steps, double seconds)
{
    static struct saved_snapshot latest;
    static struct prof_snapshot window;
    struct watch watch = {.latest = &latest, .window = &window};
    struct live_result result;
    struct error error;

    workload = steps;
    trial_fd = memfd_create("trial", MFD_CLOEXEC);
    assert_int_equal(live_trial(&watch, "aes-256-xts", seconds, &result, &error), 0);
    return result;
}

/*
 * Thirty reads take 300 ms, and encryption adds as much to thirty writes: a cost of a half. Such a
 * burst outlasts a slice. If slices ended by the clock, most writes would slip through a plain one.
 */
static struct step bursts(uint64_t number)
{
    if (number / 30 % 2)
        return (struct step){TRIAL_RANDOM_WRITE, FAST_NS, FAST_NS + SLOW_NS, 0};
    return (struct step){TRIAL_RANDOM_READ, SLOW_NS, SLOW_NS, 0};
}

static void a_burst_counts_in_full_although_it_is_brief_without_encryption(void **state)
{
    const unsigned trials = 100;
    unsigned held = 0;
    double mean = 0;

    for (unsigned i = 0; i < trials; i++) {
        const struct paired_cost found = trial_of(bursts, 20).throughput.paired;

        mean += found.cost / trials;
        held += found.ci95.low <= 0.5 && 0.5 <= found.ci95.high;
    }
    assert_float_equal(mean, 0.5, 0.03);
    assert_in_range(held, trials * 9 / 10, trials);
}

static struct step paced(uint64_t number)
{
    return (struct step){TRIAL_RANDOM_WRITE, NS_PER_MS, 3 * NS_PER_MS, 7 * NS_PER_MS};
}

static void the_callers_own_time_counts_for_throughput_and_not_for_latency(void **state)
{
    const struct live_result result = trial_of(paced, 4);

    assert_float_equal(result.throughput.plain, 125, 0.01);
    assert_float_equal(result.throughput.encrypted, 100, 0.01);
    assert_float_equal(result.throughput.paired.cost, 0.2, 1e-6);
    assert_float_equal(result.pace.plain, 1000, 0.01);
    assert_float_equal(result.pace.paired.cost, 2.0 / 3, 1e-6);
}

static struct step slow(uint64_t number)
{
    return (struct step){TRIAL_RANDOM_READ, SLOW_NS, SLOW_NS + FAST_NS, 0};
}

static void a_short_trial_of_slow_requests_still_has_a_dozen_rounds(void **state)
{
    assert_in_range(trial_of(slow, 1).pairs, 12, 50);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_burst_counts_in_full_although_it_is_brief_without_encryption),
        cmocka_unit_test(the_callers_own_time_counts_for_throughput_and_not_for_latency),
        cmocka_unit_test(a_short_trial_of_slow_requests_still_has_a_dozen_rounds),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
