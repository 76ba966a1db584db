#include "base/units.h"
#include "prof/peaks.h"
#include "prof/recorder.h"
#include "prof/timeline.h"
#include "tests/unit/unit.h"
#include "workloads/load/pattern.h"

#include <linux/fuse.h>
#include <pthread.h>
#include <stdlib.h>
#include <time.h>

enum {
    THREADS = 4,
    REQUESTS = 50000,
};

static struct prof_snapshot snapshot;

static void buckets_are_powers_of_two(void **state)
{
    assert_int_equal(histogram_bucket(0), 0);
    for (unsigned i = 1; i < HISTOGRAM_BUCKETS; i++) {
        assert_int_equal(histogram_bucket((UINT64_C(1) << i) - 1), i - 1);
        assert_int_equal(histogram_bucket(UINT64_C(1) << i), i);
    }
}

static void percentiles_stay_in_their_bucket(void **state)
{
    struct histogram hits_and_a_miss = {.count = 1001, .min_ns = 10000, .max_ns = 10000000};

    hits_and_a_miss.buckets[histogram_bucket(10000)] = 1000;
    hits_and_a_miss.buckets[histogram_bucket(10000000)] = 1;
    assert_in_range(histogram_percentile(&hits_and_a_miss, 0.99), 10000, 16383);
    assert_in_range(histogram_percentile(&hits_and_a_miss, 1.0), 8388608, 10000000);
    assert_int_equal(histogram_percentile(&(struct histogram){0}, 0.5), 0);
}

/* Each reading is bracketed, so a preemption widens the bounds instead of failing the test. */
static int compare_times(const void *left, const void *right)
{
    const uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;

    return (a > b) - (a < b);
}

/* Against the sorted samples themselves, also after merging and subtracting. */
static void sub_buckets_put_percentiles_within_three_percent(void **state)
{
    enum {
        SAMPLES = 2000
    };
    static struct histogram earlier, all;
    uint64_t times[SAMPLES], random = 1;

    histogram_add(&earlier, 12345);
    for (unsigned bucket = 6; bucket < 36; bucket++) {
        all = (struct histogram){0};
        histogram_merge(&all, &earlier);
        for (size_t i = 0; i < SAMPLES; i++) {
            times[i] =
                (UINT64_C(1) << bucket) + random_next(&random) % (UINT64_C(3) << bucket >> i % 8);
            histogram_add(&all, times[i]);
        }
        histogram_subtract(&all, &earlier);
        qsort(times, SAMPLES, sizeof(*times), compare_times);
        for (size_t rank = 1; rank <= SAMPLES; rank += 7)
            assert_in_range(1000 * histogram_percentile(&all, ((double)rank - 0.5) / SAMPLES),
                            970 * times[rank - 1], 1030 * times[rank - 1]);
    }
}

static void ticks_agree_with_the_monotonic_clock(void **state)
{
    uint64_t before = monotonic_ns(), start = prof_ticks(), after = monotonic_ns();
    uint64_t shortest, measured;

    sleep_for(50000000);
    shortest = monotonic_ns() - after;
    measured = prof_ticks_to_ns(prof_ticks_since(start));
    assert_in_range(measured, shortest / 100 * 99, (monotonic_ns() - before) / 100 * 101);
}

static void record_read(struct prof_shard *shard)
{
    struct prof_span span;

    prof_begin(&span, shard, &(struct prof_request){.op = FUSE_READ}, prof_ticks());
    account_start(&span);
    account_backing(&span);
    span.bytes = 3;
    prof_replying(&span);
    prof_end(&span);
}

static void *record_many(void *recorder)
{
    struct prof_shard *shard = prof_shard_new(recorder);

    for (int i = 0; i < REQUESTS; i++)
        record_read(shard);
    return NULL;
}

static uint64_t consistent_count(struct prof_recorder *recorder)
{
    const struct prof_op_stats *reads = &snapshot.ops[FUSE_READ];
    uint64_t layers_ns = 0, in_buckets = 0;

    prof_take_snapshot(recorder, &snapshot);
    for (unsigned layer = PROF_FUSE; layer < PROF_LAYERS; layer++)
        layers_ns += reads->layers[layer].sum_ns;
    for (unsigned i = 0; i < HISTOGRAM_BUCKETS; i++)
        in_buckets += reads->layers[PROF_TOTAL].buckets[i];
    assert_int_equal(layers_ns, reads->layers[PROF_TOTAL].sum_ns);
    assert_int_equal(in_buckets, reads->layers[PROF_TOTAL].count);
    assert_int_equal(reads->bytes, 3 * in_buckets);
    assert_int_equal(reads->layers[PROF_CRYPTO].count, 0);
    return in_buckets;
}

static void snapshots_are_consistent_while_threads_record(void **state)
{
    struct prof_recorder *recorder = prof_recorder_new(true);
    pthread_t threads[THREADS];

    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, record_many, recorder), 0);
    for (int i = 0; i < 200; i++)
        consistent_count(recorder);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    assert_int_equal(consistent_count(recorder), THREADS * REQUESTS);
    prof_recorder_free(recorder);
}

static void reset_and_off_record_nothing(void **state)
{
    struct prof_recorder *recorder = prof_recorder_new(true);
    struct prof_shard *shard = prof_shard_new(recorder);

    record_read(shard);
    prof_reset(recorder);
    assert_int_equal(consistent_count(recorder), 0);
    record_read(shard);
    prof_set_enabled(recorder, false);
    record_read(shard);
    assert_int_equal(consistent_count(recorder), 1);
    prof_recorder_free(recorder);
}

static void peaks_are_found_and_a_misleading_mean_is_named(void **state)
{
    struct histogram histogram = {
        .count = 1000, .sum_ns = 12000000, .min_ns = 9000, .max_ns = 20000};
    struct peaks found;

    histogram.buckets[histogram_bucket(10000)] = 900;
    histogram.buckets[histogram_bucket(20000)] = 100;
    found = peaks_of(&histogram);
    assert_int_equal(found.count, 1);
    assert_false(found.mean_misleads);

    histogram.buckets[histogram_bucket(10000000)] = 1;
    histogram.count++;
    histogram.sum_ns += histogram.max_ns = 10000000;
    found = peaks_of(&histogram);
    assert_int_equal(found.count, 2);
    assert_in_range(found.peaks[0].ns, 8192, 16383);
    assert_int_equal(found.peaks[1].ns, 10000000);
    assert_true(found.peaks[0].share > 0.99 && found.mean_misleads);
}

static void the_timeline_keeps_only_its_latest_intervals(void **state)
{
    struct timeline *timeline = timeline_new();
    FILE *out = tmpfile();
    json_t *root, *intervals;

    snapshot = (struct prof_snapshot){0};
    for (unsigned second = 1; second <= 2 * TIMELINE_INTERVALS; second++) {
        snapshot.elapsed_s = second;
        snapshot.ops[FUSE_READ].layers[PROF_TOTAL].count += second;
        timeline_add(timeline, &snapshot);
    }
    assert_int_equal(timeline_write_json(timeline, &snapshot, out), 0);
    rewind(out);
    root = json_loadf(out, 0, NULL);
    intervals = json_object_get(root, "intervals");
    assert_int_equal(json_array_size(intervals), TIMELINE_INTERVALS);
    assert_int_equal(json_integer_value(json_object_get(
                         json_object_get(json_array_get(intervals, 0), "read"), "count")),
                     TIMELINE_INTERVALS + 1);
    json_decref(root);
    fclose(out);
    timeline_free(timeline);
}

static void quantities_have_three_digits(void **state)
{
    assert_string_equal(format_ns(999).text, "999 ns");
    assert_string_equal(format_ns(12345).text, "12.3 us");
    assert_string_equal(format_ns(999999).text, "1.00 ms");
    assert_string_equal(format_bytes(3 << 20).text, "3.00 MiB");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(buckets_are_powers_of_two),
        cmocka_unit_test(percentiles_stay_in_their_bucket),
        cmocka_unit_test(sub_buckets_put_percentiles_within_three_percent),
        cmocka_unit_test(ticks_agree_with_the_monotonic_clock),
        cmocka_unit_test(snapshots_are_consistent_while_threads_record),
        cmocka_unit_test(reset_and_off_record_nothing),
        cmocka_unit_test(peaks_are_found_and_a_misleading_mean_is_named),
        cmocka_unit_test(the_timeline_keeps_only_its_latest_intervals),
        cmocka_unit_test(quantities_have_three_digits),
    };

    prof_clock_init(true);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
