/*
 * The verdict on runs that are simple enough to work out by hand, by the rules of docs/method.md.
 * Each lasts one second.
 */
#include "prof/verdict/verdict.h"
#include "tests/unit/unit.h"

#include <math.h>
#include <string.h>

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
                           .crypto_s = 0.2,
                           .backing_s = 0.7};
    return 0;
}

/* The cost if encryption added `factor` times as much time. */
static double scaled(double cost, double factor)
{
    return cost * factor / (cost * factor + 1 - cost);
}

static void assert_near(double found, double expected)
{
    assert_int_equal(lround(1e6 * found), lround(1e6 * expected));
}

static void judge(enum exposure crypto, double cost)
{
    verdict_of_run(&evidence, &verdict);
    assert_int_equal(verdict.mount.crypto, crypto);
    assert_near(verdict.mount.cost, cost);
}

static void predict(const char *name, enum cipher_choice cipher)
{
    struct device_profile device;
    struct error error;

    assert_int_equal(device_profile_load(&device, name, &error), 0);
    verdict_predict(&evidence, &device, cipher, &verdict);
}

static void work_in_the_backing_layer_hides_nothing(void **state)
{
    judge(CRYPTO_EXPOSED, 0.2);
    assert_int_equal(verdict.mount.regime, ONE_CALLER);
    assert_near(verdict.mount.low, scaled(0.2, 0.75) - 0.03);
    assert_near(verdict.mount.high, scaled(0.2, 1.55) + 0.03);
    assert_near(verdict.mount.shares[PART_CIPHER], 1);
    assert_non_null(verdict.warnings[0]);
}

static void wake_ups_at_most_double_a_small_cost(void **state)
{
    reads->crypto_s = 0.01;
    reads->fuse_s = 0.5;
    judge(CRYPTO_HIDDEN, 0.02);
    reads->crypto_s = 0.1;
    judge(CRYPTO_EXPOSED, 0.15);
    assert_near(verdict.mount.shares[PART_CIPHER], 1);
}

static void a_reader_that_computes_can_gain_only_the_time_that_it_waits(void **state)
{
    reads->reader_s = 0.9;
    reads->reader_cpu_s = 0.9 * 0.98;
    judge(CRYPTO_HIDDEN, 0.8 * 0.02);
    assert_int_equal(verdict.mount.regime, AHEAD_OF_CALLER);
    reads->reader_cpu_s = 0.1;
    judge(CRYPTO_EXPOSED, 0.8 * 0.2);
    reads->reader_cpu_s = 0;
    judge(CRYPTO_INCONCLUSIVE, 0.8 * 0.2);
}

/* A fast disk stands still whenever its read-ahead falls behind. */
static void some_waiting_for_read_ahead_does_not_show_a_saturated_disk(void **state)
{
    reads->wait_s = 0.3;
    judge(CRYPTO_INCONCLUSIVE, 0.2);
}

static void a_saturated_model_is_waited_for_though_the_source_took_longer(void **state)
{
    evidence.model_read_mb_s = evidence.model_write_mb_s = 150;
    reads->busy_s = 1;
    reads->wait_s = 0.3;
    verdict_of_run(&evidence, &verdict);
    assert_int_equal(verdict.mount.bottleneck, PROF_BACKING);
    assert_true(verdict.mount.waits_for_device);
}

static void read_ahead_hides_crypto(void **state)
{
    reads->wait_s = 0.6;
    evidence.device_read_bytes = reads->bytes;
    judge(CRYPTO_HIDDEN, 0);
    assert_int_equal(verdict.mount.bottleneck, PROF_BACKING);
    assert_null(verdict.warnings[0]);
}

static void waiting_without_read_ahead_does_not(void **state)
{
    reads->wait_s = 0.6;
    reads->sequential = 0;
    evidence.direct = 1;
    judge(CRYPTO_EXPOSED, 0.2);
}

static void nor_does_a_flush_after_the_writes(void **state)
{
    *writes = *reads;
    *reads = (struct flow){0};
    writes->wait_s = writes->sync_wait_s = 0.6;
    judge(CRYPTO_EXPOSED, 0.2);
}

static void extra_io_costs_even_on_a_busy_disk(void **state)
{
    evidence.model_read_mb_s = evidence.model_write_mb_s = 150;
    reads->wait_s = 0.7;
    reads->busy_s = 1;
    reads->extra_s = reads->extra_wait_s = reads->extra_busy_s = 0.4;
    judge(CRYPTO_EXPOSED, 0.4);
    assert_near(verdict.mount.shares[PART_FORMAT], 1);
}

/* Small direct reads move two pages for one, and stall for half of the time. */
static void a_neighbours_stalls_are_not_blamed_on_encryption(void **state)
{
    evidence.direct = 1;
    reads->sequential = reads->xts_bytes = 0;
    reads->requests = reads->transfers = 5000;
    reads->gcm_bytes = reads->bytes = 5000 * 4096;
    evidence.disk_bytes = evidence.device_read_bytes = reads->backing_bytes = 2 * reads->bytes;
    reads->crypto_s = 0.01;
    reads->wait_s = 0.7;
    reads->stall_s = 0.5;
    judge(CRYPTO_INCONCLUSIVE, 0.5);
    evidence.disk_bytes += 200e6;
    judge(CRYPTO_HIDDEN, 0.01);
    assert_non_null(strstr(verdict.warnings[0], "Other programs"));
}

static void callers_beyond_the_cores_add_no_parallelism(void **state)
{
    reads->callers_s = reads->files_s = 8;
    reads->crypto_s = 0.6;
    judge(CRYPTO_EXPOSED, 0.3);
}

static void phases_count_by_their_duration(void **state)
{
    *writes = *reads;
    writes->crypto_s = 0.1;
    evidence.active_s = 2;
    judge(CRYPTO_EXPOSED, (0.2 + 0.1) / 2);
    assert_near(verdict.flows[FLOW_WRITE].cost, 0.1);
}

/* One open waited for its header, which the reads may or may not have needed anyway. */
static void a_short_and_unsure_flow_leaves_the_range_narrow(void **state)
{
    double alone;

    judge(CRYPTO_EXPOSED, 0.2);
    alone = verdict.mount.high;
    evidence.flows[FLOW_OTHER] = (struct flow){.requests = 2,
                                               .active_s = 0.004,
                                               .callers_s = 0.004,
                                               .inside_s = 0.004,
                                               .backing_s = 0.0039,
                                               .wait_s = 0.0039,
                                               .opens = 1,
                                               .extra_reads = 1,
                                               .extra_s = 0.0039,
                                               .extra_wait_s = 0.0039,
                                               .crypto_s = 2e-5};
    evidence.active_s += 0.004;
    verdict_of_run(&evidence, &verdict);
    assert_true(verdict.mount.high < alone + 0.01);
}

static void a_callers_own_time_dilutes_the_cost_where_it_is_known(void **state)
{
    evidence.paused_s = 19;
    evidence.pauses = 2;
    judge(CRYPTO_INCONCLUSIVE, 0.2);
    evidence.pauses = 40;
    judge(CRYPTO_HIDDEN, 0.2 / 20);
    evidence.pauses = 2;
    evidence.command_s = 20;
    judge(CRYPTO_HIDDEN, 0.2 / 20);
    assert_int_equal(verdict.mount.bottleneck, BOTTLENECK_CALLER);
}

static void little_data_and_no_crypto_are_said_so(void **state)
{
    reads->requests = 5;
    judge(CRYPTO_INCONCLUSIVE, 0.2);
    assert_near(verdict.mount.high - verdict.mount.low, 1);
    reads->crypto_s = 0;
    judge(CRYPTO_UNUSED, 0);
}

/* Without its waiting, the work takes 0.4 s. */
static void predictions_move_the_bottleneck(void **state)
{
    reads->wait_s = 0.6;
    predict("hdd", CIPHER_AS_RUN);
    assert_int_equal(verdict.mount.crypto, CRYPTO_HIDDEN);
    predict("nvme", CIPHER_AS_RUN);
    assert_near(verdict.mount.cost, 0.5);
    assert_int_equal(verdict.mount.bottleneck, PROF_CRYPTO);
    predict("nvme", CIPHER_GCM);
    /* The cipher then takes 0.8 s of about 1 s. */
    assert_int_equal(lround(100 * verdict.mount.cost), 80);
}

/* A log: each small append is synced, and a hard disk takes 8 ms for that. */
static void work_that_waits_for_syncs_hides_encryption_on_a_slow_disk(void **state)
{
    *writes = *reads;
    *reads = (struct flow){0};
    writes->requests = 10000;
    writes->sequential = writes->transfers = writes->syncs = writes->extra_reads = 5000;
    writes->gcm_bytes = writes->bytes = 5000 * 4096;
    writes->xts_bytes = 0;
    predict("hdd", CIPHER_AS_RUN);
    assert_int_equal(verdict.mount.crypto, CRYPTO_HIDDEN);
}

static void a_measured_interval_is_named_by_both_its_ends(void **state)
{
    assert_int_equal(exposure_between(-0.2, 0.049), CRYPTO_HIDDEN);
    assert_int_equal(exposure_between(0.049, 0.9), CRYPTO_INCONCLUSIVE);
    assert_int_equal(exposure_between(0.05, 0.9), CRYPTO_PARTIAL);
    assert_int_equal(exposure_between(0.1, 0.11), CRYPTO_EXPOSED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(work_in_the_backing_layer_hides_nothing, set_up),
        cmocka_unit_test_setup(wake_ups_at_most_double_a_small_cost, set_up),
        cmocka_unit_test_setup(a_reader_that_computes_can_gain_only_the_time_that_it_waits, set_up),
        cmocka_unit_test_setup(some_waiting_for_read_ahead_does_not_show_a_saturated_disk, set_up),
        cmocka_unit_test_setup(a_saturated_model_is_waited_for_though_the_source_took_longer,
                               set_up),
        cmocka_unit_test_setup(read_ahead_hides_crypto, set_up),
        cmocka_unit_test_setup(waiting_without_read_ahead_does_not, set_up),
        cmocka_unit_test_setup(nor_does_a_flush_after_the_writes, set_up),
        cmocka_unit_test_setup(extra_io_costs_even_on_a_busy_disk, set_up),
        cmocka_unit_test_setup(a_neighbours_stalls_are_not_blamed_on_encryption, set_up),
        cmocka_unit_test_setup(callers_beyond_the_cores_add_no_parallelism, set_up),
        cmocka_unit_test_setup(phases_count_by_their_duration, set_up),
        cmocka_unit_test_setup(a_short_and_unsure_flow_leaves_the_range_narrow, set_up),
        cmocka_unit_test_setup(a_callers_own_time_dilutes_the_cost_where_it_is_known, set_up),
        cmocka_unit_test_setup(little_data_and_no_crypto_are_said_so, set_up),
        cmocka_unit_test_setup(predictions_move_the_bottleneck, set_up),
        cmocka_unit_test_setup(work_that_waits_for_syncs_hides_encryption_on_a_slow_disk, set_up),
        cmocka_unit_test_setup(a_measured_interval_is_named_by_both_its_ends, set_up),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
