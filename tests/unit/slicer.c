/* How a trial's requests are cut into slices. */
#include "tests/unit/unit.h"

#include "fs/trial/slicer.h"

#define SLICE_NS 10000

static void both_slices_of_a_round_get_as_many_requests_however_slow_one_is(void **state)
{
    struct slicer slicer = {.slice_ns = SLICE_NS, .quota = 1};
    uint64_t now_ns = 0, requests[200] = {0};

    while (slicer.slice < 199) {
        slicer_admit(&slicer, now_ns);
        requests[slicer.slice]++;
        now_ns += slicer.slice % 2 ? 300 : 100;
    }
    for (size_t slice = 0; slice < 198; slice += 2)
        assert_int_equal(requests[slice], requests[slice + 1]);
    /* A request takes 200 ns on average. */
    assert_in_range(requests[196], 48, 52);
}

static void a_slice_ends_short_of_its_quota_when_the_work_slows_down(void **state)
{
    struct slicer slicer = {.slice_ns = SLICE_NS, .quota = 1000};

    assert_int_equal(slicer_admit(&slicer, 1), 0);
    assert_int_equal(slicer_admit(&slicer, (uint64_t)2 * SLICE_NS), 0);
    assert_int_equal(slicer_admit(&slicer, (uint64_t)9 * SLICE_NS), 9 * SLICE_NS);
    assert_int_equal(slicer.slice, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(both_slices_of_a_round_get_as_many_requests_however_slow_one_is),
        cmocka_unit_test(a_slice_ends_short_of_its_quota_when_the_work_slows_down),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
