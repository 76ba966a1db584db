/* Arrivals, and the search for a capacity, against a simulated queue. */
#include "base/clock.h"
#include "tests/unit/unit.h"
#include "workloads/layout/search.h"
#include "workloads/load/arrivals.h"
#include "workloads/load/pattern.h"

#include <math.h>

enum {
    SERVICE_NS = 1000000,
    OBJECTIVE_NS = 10 * SERVICE_NS,
    PROBES = 64,
    SEARCHES = 20,
};

/* The backlog makes them all due at once, so that nothing here waits. */
static void arrivals_form_a_poisson_process(void **state)
{
    enum {
        COUNT = 20000,
        RATE = 100000
    };
    struct arrivals arrivals = ARRIVALS_INITIALIZER;
    const uint64_t now_ns = monotonic_ns();
    uint64_t last_ns = now_ns - NS_PER_S, due_ns;
    double gaps[COUNT];
    struct sample sample;

    arrivals_open(&arrivals, RATE, 1, now_ns, NS_PER_S);
    for (size_t i = 0; i < COUNT; i++) {
        assert_true(arrivals_await(&arrivals, &due_ns));
        gaps[i] = (double)(due_ns - last_ns) * RATE / NS_PER_S;
        last_ns = due_ns;
        arrivals_end_one(&arrivals, true);
    }
    sample = sample_of(gaps, COUNT);
    assert_true(fabs(sample.mean - 1) < 0.03);
    assert_true(fabs(sample.standard_error * sqrt(COUNT) - 1) < 0.03);
    assert_false(arrivals_are_closed(&arrivals));
    arrivals_close(&arrivals);
    assert_false(arrivals_await(&arrivals, &due_ns));
    assert_true(arrivals_backlog_ns(&arrivals) > 3 * NS_PER_S / 4);
}

/* One server with a fixed time. Like a turn, it ends when it is idle, or at twice its length. */
static struct probe_record simulate(double rate, double length_ns, uint64_t *random)
{
    struct probe_record record = {0};
    double due_ns = 0, free_ns = 0;

    for (;;) {
        due_ns -= log1p(-ldexp((double)(random_next(random) >> 11), -53)) * 1e9 / rate;
        if (free_ns > length_ns && (due_ns > free_ns || free_ns > 2 * length_ns))
            break;
        free_ns = fmax(free_ns, due_ns) + SERVICE_NS;
        histogram_add(&record.latency, (uint64_t)(free_ns - due_ns));
    }
    record.turn.work.seconds = free_ns / 1e9;
    return record;
}

static double search_once(double most_rate, uint64_t *random)
{
    const struct job job = {.workload = workload_named("rand-read"),
                            .parameters.objective_ns = OBJECTIVE_NS};
    struct probe probes[PROBES];
    struct rate_search search;
    struct error error;

    search_begin(&search, &job, most_rate);
    for (size_t count = 0; count < PROBES;) {
        const bool is_kept = search.stride == 0;
        struct probe_record record =
            simulate((double)search_next_rate(&search), is_kept ? 6e8 : 1.5e8, random);

        assert_int_equal(search_note(&search, &job, &record, &error), 0);
        if (is_kept)
            probes[count++] = record.probe;
    }
    return capacity_from(probes, PROBES);
}

static double p99_in_a_long_run(double rate, uint64_t *random)
{
    const struct probe_record record = simulate(rate, 1e12, random);

    return (double)histogram_percentile(&record.latency, 0.99);
}

static void short_probes_find_the_capacity_of_a_long_run(void **state)
{
    uint64_t random = 1;
    double low = 500, high = 1000, sum = 0;
    int close = 0;

    while (high - low > 2)
        *(p99_in_a_long_run((low + high) / 2, &random) > OBJECTIVE_NS ? &high : &low) =
            (low + high) / 2;
    for (int i = 0; i < SEARCHES; i++) {
        const double share = search_once(i % 2 ? 1000 : 0, &random) / low;

        close += share > 0.9 && share < 1.1;
        sum += share;
    }
    /* Late operations come in rare bursts, and a search can miss them all. */
    assert_true(close >= SEARCHES - 1);
    assert_true(fabs(sum / SEARCHES - 1) < 0.025);
}

static void one_bad_probe_counts_as_much_as_its_operations(void **state)
{
    struct probe probes[] = {
        {100, 100, 0, 5}, {200, 2000, 0, 0}, {400, 4000, 0, 0}, {800, 8000, 0, 100}};

    assert_in_range(capacity_from(probes, 4), 400, 410);
    probes[0] = (struct probe){100, 100, 0, 100};
    assert_int_equal(capacity_from(probes, 4), 0);
    assert_int_equal(capacity_from(probes + 1, 2), 400);
    assert_int_equal(capacity_from(probes, 0), 0);
}

static void a_p99_alone_tells_how_many_were_late(void **state)
{
    uint64_t random = 1;
    const struct probe_record record = simulate(900, 600.0 * NS_PER_S, &random);
    const uint64_t p99_ns = histogram_percentile(&record.latency, 0.99);

    for (uint64_t quarters = 1; quarters <= 4; quarters++) {
        const uint64_t objective_ns = quarters * p99_ns / 4;
        const double late = FULL_EXCESS * histogram_share_over(&record.latency, objective_ns);

        assert_true(fabs(excess_from_p99((double)p99_ns, (double)objective_ns) / late - 1) < 0.25);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(arrivals_form_a_poisson_process),
        cmocka_unit_test(short_probes_find_the_capacity_of_a_long_run),
        cmocka_unit_test(one_bad_probe_counts_as_much_as_its_operations),
        cmocka_unit_test(a_p99_alone_tells_how_many_were_late),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
