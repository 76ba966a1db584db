#include "tests/unit/unit.h"
#include "workloads/load/pattern.h"
#include "workloads/stats/phases.h"
#include "workloads/stats/statistics.h"

#include <math.h>
#include <stdlib.h>

enum {
    BINS = 36
};

static uint64_t seed = 1;

/* Close to normal, with a standard deviation of 1. */
static double noise(void)
{
    double sum = -6;

    for (int i = 0; i < 12; i++)
        sum += (double)(random_next(&seed) >> 11) / 0x1p53;
    return sum;
}

static struct phases phases_along(double (*level)(double bin))
{
    double rates[BINS];

    for (int i = 0; i < BINS; i++)
        rates[i] = level(i) + 2 * noise();
    return phases_of(rates, BINS);
}

static double flat(double bin)
{
    return 100;
}

static double warming(double bin)
{
    return fmin(fmax(20 * (bin - 3), 10), 100);
}

static double sinking(double bin)
{
    return 150 - 3 * bin;
}

static void phases_follow_the_level_and_not_the_noise(void **state)
{
    for (int i = 0; i < 50; i++) {
        const struct phases steady = phases_along(flat), warmed = phases_along(warming);

        assert_true(steady.has_settled && steady.steady_from == 0);
        assert_true(warmed.has_settled);
        assert_int_equal(warmed.transient_from, 6);
        assert_in_range(warmed.steady_from, 8, BINS / 2);
        assert_false(phases_along(sinking).has_settled);
    }
}

static struct sample five_runs(double mean)
{
    double values[5];

    for (int i = 0; i < 5; i++)
        values[i] = mean + 2 * noise();
    return sample_of(values, 5);
}

static void tests_and_intervals_keep_their_promises(void **state)
{
    unsigned false_alarms = 0, found = 0, covered = 0;

    for (int i = 0; i < 2000; i++) {
        const struct sample base = five_runs(100), slower = five_runs(90);
        const struct interval ratio = ratio_interval(slower, base);

        false_alarms += welch_p(base, five_runs(100)) < SIGNIFICANCE;
        found += welch_p(base, slower) < SIGNIFICANCE;
        covered += ratio.low <= 0.9 && 0.9 <= ratio.high;
    }
    assert_in_range(false_alarms, 60, 130);
    assert_in_range(found, 1990, 2000);
    assert_in_range(covered, 1870, 1940);
}

static void data_is_known_by_its_place(void **state)
{
    enum {
        SIZE = 16 * PATTERN_PAGE
    };
    static uint8_t bytes[SIZE];
    struct pattern_buffer buffer = {.bytes = bytes};
    struct pattern *pattern = pattern_new(7);

    for (uint64_t offset = 0; offset < 3 * PATTERN_POOL_BYTES; offset += PATTERN_POOL_BYTES / 2) {
        pattern_fill(pattern, &buffer, 1, offset, SIZE);
        pattern_fill(pattern, &buffer, 1, offset + PATTERN_POOL_BYTES, SIZE);
        assert_true(pattern_matches(pattern, bytes, 1, offset + PATTERN_POOL_BYTES, SIZE));
        assert_false(pattern_matches(pattern, bytes, 1, offset, SIZE));
        assert_false(pattern_matches(pattern, bytes, 2, offset + PATTERN_POOL_BYTES, SIZE));
    }
    pattern_fill(pattern, &buffer, 1, 0, SIZE);
    bytes[2000] ^= 1;
    assert_false(pattern_matches(pattern, bytes, 1, 0, SIZE));
    free(pattern);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(phases_follow_the_level_and_not_the_noise),
        cmocka_unit_test(tests_and_intervals_keep_their_promises),
        cmocka_unit_test(data_is_known_by_its_place),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
