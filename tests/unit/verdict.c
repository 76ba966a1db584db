/*
 * The verdict on runs that are simple enough to work out by hand, by the rules of docs/verdict.md.
 * Each lasts one second.
 */
#include "prof/verdict/verdict.h"
#include "tests/unit/unit.h"

#include <math.h>

static struct evidence evidence;
static struct flow *const reads = &evidence.flows[FLOW_READ];
static struct flow *const writes = &evidence.flows[FLOW_WRITE];
static struct verdict verdict;

/* One caller reads 150 MB in order, and crypto takes a fifth of the time. */
static int set_up(void **state)
{
    evidence =
        (struct evidence){.active_s = 1, .cores = 2, .gcm_ns_per_byte = 1, .xts_ns_per_byte = 0.25};
    *reads = (struct flow){.requests = 150,
                           .transfers = 150,
                           .sequential = 150,
                           .bytes = 150e6,
                           .backing_bytes = 150e6,
                           .xts_bytes = 150e6,
                           .active_s = 1,
                           .callers_s = 1,
                           .files_s = 1,
                           .inside_s = 1,
                           .fuse_s = 0.1,
                           .crypto_s = 0.2,
                           .backing_s = 0.7};
    return 0;
}

/* In percent. */
static void expect(enum exposure crypto, double cost, double low, double high)
{
    assert_int_equal(verdict.mount.crypto, crypto);
    assert_int_equal(lround(1e6 * verdict.mount.cost), lround(1e4 * cost));
    assert_int_equal(lround(1e6 * verdict.mount.low), lround(1e4 * low));
    assert_int_equal(lround(1e6 * verdict.mount.high), lround(1e4 * high));
}

static void judge(enum exposure crypto, double cost, double low, double high)
{
    verdict_of_run(&evidence, &verdict);
    expect(crypto, cost, low, high);
}

/* The range is 35 * 0.2 * 0.8 + 1 points each way, and a quarter of the transport's 10 upwards. */
static void work_in_the_backing_layer_hides_nothing(void **state)
{
    judge(CRYPTO_EXPOSED, 20, 20 - 6.6, 20 + 6.6 + 2.5);
    assert_non_null(verdict.warnings[0]);
}

static void read_ahead_hides_crypto(void **state)
{
    reads->wait_s = 0.6;
    evidence.device_read_bytes = reads->bytes;
    judge(CRYPTO_HIDDEN, 0, 0, 1);
    assert_int_equal(verdict.mount.bottleneck, PROF_BACKING);
    assert_null(verdict.warnings[0]);
}

static void waiting_without_read_ahead_does_not(void **state)
{
    reads->wait_s = 0.6;
    evidence.direct = 1;
    judge(CRYPTO_EXPOSED, 20, 20 - 6.6, 20 + 6.6 + 2.5);
}

static void nor_does_a_flush_after_the_writes(void **state)
{
    *writes = *reads;
    *reads = (struct flow){0};
    writes->wait_s = writes->sync_wait_s = 0.6;
    judge(CRYPTO_EXPOSED, 20, 20 - 6.6, 20 + 6.6 + 2.5);
}

static void extra_io_costs_even_on_a_busy_disk(void **state)
{
    evidence.model_read_mb_s = evidence.model_write_mb_s = 150;
    reads->wait_s = 0.7;
    reads->busy_s = 1;
    reads->extra_s = reads->extra_wait_s = reads->extra_busy_s = 0.4;
    judge(CRYPTO_EXPOSED, 40, 40 - 9.4, 40 + 9.4);
}

static void callers_beyond_the_cores_add_no_parallelism(void **state)
{
    reads->callers_s = reads->files_s = 8;
    reads->crypto_s = 0.6;
    judge(CRYPTO_EXPOSED, 30, 30 - 8.35, 30 + 8.35 + 2.5 / 8);
}

static void phases_count_by_their_duration(void **state)
{
    *writes = *reads;
    writes->crypto_s = 0.1;
    evidence.active_s = 2;
    judge(CRYPTO_EXPOSED, 15, 15 - (6.6 + 4.15) / 2, 15 + (6.6 + 4.15) / 2 + 2.5);
    assert_int_equal(lround(100 * verdict.flows[FLOW_WRITE].cost), 10);
}

static void little_data_and_no_crypto_are_said_so(void **state)
{
    reads->requests = 5;
    judge(CRYPTO_INCONCLUSIVE, 20, 0, 100);
    reads->crypto_s = 0;
    judge(CRYPTO_UNUSED, 0, 0, 0);
}

/* Without its waiting, the work takes 0.4 s. With GCM, crypto takes 0.6 s more. */
static void predictions_move_the_bottleneck(void **state)
{
    struct device_profile device;
    struct error error;

    reads->wait_s = 0.6;
    assert_int_equal(device_profile_load(&device, "hdd", &error), 0);
    verdict_predict(&evidence, &device, CIPHER_AS_RUN, &verdict);
    expect(CRYPTO_HIDDEN, 0, 0, 1);
    assert_int_equal(device_profile_load(&device, "nvme", &error), 0);
    verdict_predict(&evidence, &device, CIPHER_AS_RUN, &verdict);
    expect(CRYPTO_EXPOSED, 50, 50 - 16, 50 + 16 + 2.5 / 0.4);
    assert_int_equal(verdict.mount.bottleneck, PROF_CRYPTO);
    verdict_predict(&evidence, &device, CIPHER_GCM, &verdict);
    expect(CRYPTO_EXPOSED, 80, 80 - 10.6, 80 + 10.6 + 2.5);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(work_in_the_backing_layer_hides_nothing, set_up),
        cmocka_unit_test_setup(read_ahead_hides_crypto, set_up),
        cmocka_unit_test_setup(waiting_without_read_ahead_does_not, set_up),
        cmocka_unit_test_setup(nor_does_a_flush_after_the_writes, set_up),
        cmocka_unit_test_setup(extra_io_costs_even_on_a_busy_disk, set_up),
        cmocka_unit_test_setup(callers_beyond_the_cores_add_no_parallelism, set_up),
        cmocka_unit_test_setup(phases_count_by_their_duration, set_up),
        cmocka_unit_test_setup(little_data_and_no_crypto_are_said_so, set_up),
        cmocka_unit_test_setup(predictions_move_the_bottleneck, set_up),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
