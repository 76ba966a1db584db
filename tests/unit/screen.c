/* The first screen of the statistics, and the split of the backing layer that it shows. */
#include "prof/report/report.h"
#include "tests/unit/unit.h"

#include <linux/fuse.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define MS UINT64_C(1000000)

static struct prof_snapshot snapshot;
static char text[16384];

static int clear(void **state)
{
    memset(&snapshot, 0, sizeof(snapshot));
    snapshot.enabled = true;
    snapshot.setup.intake = "device";
    return 0;
}

static void draw(void)
{
    FILE *out = fmemopen(text, sizeof(text), "w");

    assert_int_equal(prof_write_screen(&snapshot, out), 0);
    fclose(out);
}

static bool says(const char *words)
{
    for (char *end = strchr(text, '\n'); end; end = strchr(end, '\n'))
        *end = ' ';
    return strstr(text, words);
}

static void add_times(struct histogram *histogram, uint64_t count, uint64_t ns)
{
    histogram->min_ns = histogram->count && histogram->min_ns < ns ? histogram->min_ns : ns;
    histogram->max_ns = histogram->max_ns > ns ? histogram->max_ns : ns;
    histogram->buckets[histogram_bucket(ns)] += count;
    histogram->count += count;
    histogram->sum_ns += count * ns;
}

static void add_layer(enum layer_kind kind, const char *role, struct device_counts counts)
{
    const size_t at = snapshot.below.stack.count++;
    struct stack_layer *layer = &snapshot.below.stack.layers[at];

    *layer =
        (struct stack_layer){.kind = kind, .depth = (unsigned)at, .device = at, .name = "name"};
    snprintf(layer->role, sizeof(layer->role), "%s", role);
    snapshot.below.counters.devices[at] = counts;
}

static void fill_at_random(unsigned short *seed)
{
    snapshot.enabled = nrand48(seed) % 2;
    snapshot.setup.passthrough = nrand48(seed) % 2;
    snapshot.setup.authentication_failures = (uint64_t)nrand48(seed);
    snapshot.setup.is_modelled = nrand48(seed) % 3 == 0;
    snapshot.setup.device.read_mb_s = 1;
    memset(snapshot.setup.device.name, 'x', sizeof(snapshot.setup.device.name) - 1);
    if (nrand48(seed) % 2)
        snapshot.trial = (struct trial_outcome){1, "aes-256-gcm", 0.01, -9, 0.99, 0.5};
    snapshot.below.counters.disk_bytes = (uint64_t)nrand48(seed) << 24;
    for (size_t i = 0; i < STACK_LAYERS; i++)
        add_layer(i ? LAYER_DEVICE_MAPPER : LAYER_FILESYSTEM, i % 2 ? ROLE_DM_CRYPT : "",
                  (struct device_counts){.reads = 9, .read_ms = 900 - i});
    for (unsigned op = 0; op < PROF_OPS; op++) {
        struct prof_op_stats *stats = &snapshot.ops[op];

        for (unsigned bucket = 0; prof_op_name(op) && bucket < 36; bucket++)
            for (unsigned layer = 0; layer < PROF_LAYERS; layer++)
                add_times(&stats->layers[layer], 1 + (uint64_t)nrand48(seed) % 999,
                          (layer == PROF_TOTAL ? UINT64_C(8) : 1) << bucket);
        stats->bytes = stats->backing_bytes = (uint64_t)nrand48(seed);
        for (size_t tally = 0; tally < PROF_TALLIES; tally++)
            stats->tallies[tally] = (uint64_t)nrand48(seed) >> nrand48(seed) % 32;
    }
}

static void it_fits_under_any_load_and_drops_no_request(void **state)
{
    unsigned short seed[3] = {1};

    for (int round = 0; round < 100; round++) {
        unsigned ranked[PROF_OPS];
        uint64_t shown = 0;
        int lines = 0;

        clear(state);
        fill_at_random(seed);
        draw();
        for (char *rest = text, *line; (line = strsep(&rest, "\n")) && rest; lines++) {
            assert_in_range(strlen(line), 0, SCREEN_COLUMNS);
            if (strlen(line) == SCREEN_COLUMNS && strncmp(line + 10, " - ", 3) == 0)
                shown += strtoull(line + 30, NULL, 10);
        }
        assert_in_range(lines, 30, SCREEN_LINES);
        prof_rank_ops(&snapshot, ranked);
        assert_int_equal(shown, snapshot.ops[ranked[0]].layers[PROF_TOTAL].count);
    }
}

/* One caller makes 1,000 plain transfers in a second, and waits for `wait_ms` of it. */
static void transfer_and_wait(unsigned op, uint64_t wait_ms)
{
    struct prof_op_stats *stats = &snapshot.ops[op];

    add_times(&stats->layers[PROF_TOTAL], 1000, MS);
    add_times(&stats->layers[PROF_BACKING], 1000, MS);
    stats->tallies[TALLY_ACTIVE_NS] = stats->tallies[TALLY_FLOW_ACTIVE_NS] = 1000 * MS;
    stats->tallies[TALLY_SAMPLED_WEIGHT] = prof_weight(1000, 0);
    stats->tallies[TALLY_SAMPLED_CPU_NS] = (1000 - wait_ms) * MS;
    stats->tallies[TALLY_SAMPLED_SLEEPS] = 1;
    add_layer(LAYER_FILESYSTEM, "", (struct device_counts){0});
}

static void assert_split_ms(long dm_crypt, long device, long other)
{
    const struct backing_split split = backing_split_of(&snapshot);

    assert_int_equal(lround(1e3 * split.part_s[IN_DM_CRYPT]), dm_crypt);
    assert_int_equal(lround(1e3 * split.part_s[IN_DEVICE]), device);
    assert_int_equal(lround(1e3 * split.part_s[IN_OTHER_WAIT]), other);
}

static void dm_crypt_has_the_time_that_its_disk_has_not(void **state)
{
    transfer_and_wait(FUSE_READ, 800);
    add_layer(LAYER_DEVICE_MAPPER, ROLE_DM_CRYPT,
              (struct device_counts){.reads = 1000, .read_ms = 700});
    add_layer(LAYER_DISK, "", (struct device_counts){.reads = 1000, .read_ms = 100});
    assert_split_ms(600, 100, 100);
    draw();
    assert_true(says("75% of the waiting for storage, and 60% of all"));
    /* The disk merges ten requests into one, for which all ten wait. */
    snapshot.below.counters.devices[2] = (struct device_counts){.reads = 100, .read_ms = 10};
    assert_split_ms(600, 100, 100);
}

/* Decrypting 400 MB cannot take only 10 ms. */
static void decryption_that_is_counted_as_the_disks_is_not_called_free(void **state)
{
    transfer_and_wait(FUSE_READ, 800);
    snapshot.setup.machine.xts_ns_per_byte = 0.25;
    add_layer(LAYER_DEVICE_MAPPER, ROLE_DM_CRYPT,
              (struct device_counts){.reads = 1000, .read_bytes = 400000000, .read_ms = 700});
    add_layer(LAYER_DISK, "", (struct device_counts){.reads = 1000, .read_ms = 690});
    assert_false(backing_split_of(&snapshot).is_known[IN_DM_CRYPT]);
    assert_split_ms(0, 700, 100);
    draw();
    assert_true(says("in dm-crypt and the device together"));
}

/* The disk cannot have taken 700 ms over writes for which their only writer waited 100 ms. */
static void encryption_that_is_counted_as_the_disks_is_not_called_cheap(void **state)
{
    transfer_and_wait(FUSE_WRITE, 100);
    snapshot.setup.backing_direct = true;
    add_layer(LAYER_DEVICE_MAPPER, ROLE_DM_CRYPT,
              (struct device_counts){.writes = 1000, .write_ms = 950});
    add_layer(LAYER_DISK, "", (struct device_counts){.writes = 1000, .write_ms = 700});
    assert_false(backing_split_of(&snapshot).is_known[IN_DM_CRYPT]);
    snapshot.below.counters.devices[2].write_ms = 90;
    assert_split_ms(860, 90, 0);
}

static void other_volumes_on_the_same_mapping_are_left_out(void **state)
{
    transfer_and_wait(FUSE_READ, 800);
    add_layer(LAYER_DEVICE_MAPPER, "LVM", (struct device_counts){.reads = 1000, .read_ms = 400});
    add_layer(LAYER_DEVICE_MAPPER, ROLE_DM_CRYPT,
              (struct device_counts){.reads = 5000, .read_ms = 2000, .writes = 9, .write_ms = 900});
    add_layer(LAYER_DISK, "",
              (struct device_counts){.reads = 5000, .read_ms = 500, .writes = 9, .write_ms = 9});
    assert_split_ms(300, 100, 400);
}

/* As on NVMe with several paths, whose own disk had no counters before Linux 6.3. */
static void a_device_that_counts_no_time_has_an_unknown_part(void **state)
{
    transfer_and_wait(FUSE_READ, 800);
    add_layer(LAYER_DISK, "", (struct device_counts){0});
    assert_false(backing_split_of(&snapshot).is_known[IN_DEVICE]);
    assert_split_ms(0, 0, 800);
    draw();
    assert_false(says("in the device"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_fits_under_any_load_and_drops_no_request),
        cmocka_unit_test_setup(dm_crypt_has_the_time_that_its_disk_has_not, clear),
        cmocka_unit_test_setup(decryption_that_is_counted_as_the_disks_is_not_called_free, clear),
        cmocka_unit_test_setup(encryption_that_is_counted_as_the_disks_is_not_called_cheap, clear),
        cmocka_unit_test_setup(other_volumes_on_the_same_mapping_are_left_out, clear),
        cmocka_unit_test_setup(a_device_that_counts_no_time_has_an_unknown_part, clear),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
