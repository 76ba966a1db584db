/* The device model in virtual time, against the figures that its profiles were made from. */
#include "fs/device/model.h"
#include "tests/unit/unit.h"

#include <math.h>
#include <sys/param.h>

#define MIB (UINT64_C(1) << 20)

static struct model model;

struct load {
    enum model_action action;
    uint64_t size;
    uint64_t span; /* of random offsets; 0 for sequential ones */
    unsigned depth;
    double think_s;
};

static void use(const char *name)
{
    struct device_profile profile;
    struct error error;

    assert_int_equal(device_profile_load(&profile, name, &error), 0);
    model_init(&model, &profile);
}

static double flush(double now)
{
    return model_submit(&model, &(struct model_transfer){.action = MODEL_FLUSH}, now).done_at;
}

/* Transfers per second, with `depth` callers that each wait for their last. */
static uint64_t rate(const char *name, struct load load)
{
    enum {
        TRANSFERS = 20000
    };
    double ready_at[64] = {0}, end = 0;
    uint64_t random = 1;

    use(name);
    for (uint64_t i = 0; i < TRANSFERS; i++) {
        struct model_transfer transfer = {load.action, 1, i * load.size, load.size, true, 0, false};
        double *caller = ready_at;

        for (unsigned other = 1; other < load.depth; other++)
            caller = ready_at[other] < *caller ? &ready_at[other] : caller;
        random = random * 6364136223846793005U + 1;
        if (load.span)
            transfer.offset = (random >> 20) % (load.span / load.size) * load.size;
        *caller = model_submit(&model, &transfer, *caller).done_at + load.think_s;
        end = MAX(end, *caller);
    }
    return (uint64_t)(TRANSFERS / flush(end));
}

static void a_disk_streams_and_seeks(void **state)
{
    for (enum model_action action = MODEL_READ; action <= MODEL_WRITE; action++) {
        assert_in_range(rate("hdd", (struct load){action, MIB, 0, 1, 0}) * MIB, 145000000,
                        151000000);
        assert_in_range(rate("hdd", (struct load){action, 4096, 0, 1, 0}) * 4096, 75000000,
                        151000000);
        assert_in_range(rate("hdd", (struct load){action, 4096, 1024 * MIB, 4, 0}), 150, 170);
        assert_in_range(rate("hdd", (struct load){action, 4096, 1000000000000, 1, 0}), 78, 84);
    }
}

static void flash_serves_side_by_side(void **state)
{
    assert_in_range(rate("sata-ssd", (struct load){MODEL_READ, 4096, 4096 * MIB, 1, 0}), 12700,
                    13300);
    assert_in_range(rate("sata-ssd", (struct load){MODEL_READ, 4096, 4096 * MIB, 32, 0}), 93000,
                    104000);
    assert_in_range(rate("sata-ssd", (struct load){MODEL_WRITE, 4096, 4096 * MIB, 32, 0}), 85000,
                    88000);
    assert_in_range(rate("nvme", (struct load){MODEL_READ, 4096, 4096 * MIB, 1, 0}), 16600, 17200);
    assert_in_range(rate("nvme", (struct load){MODEL_READ, 4096, 4096 * MIB, 64, 0}), 480000,
                    520000);
    assert_in_range(rate("nvme", (struct load){MODEL_READ, MIB, 0, 1, 0}) * MIB, 3400000000,
                    3500000000);
}

static void caches_overlap_the_callers_work_with_the_disks(void **state)
{
    for (enum model_action action = MODEL_READ; action <= MODEL_WRITE; action++)
        assert_in_range(rate("hdd", (struct load){action, MIB, 0, 1, 0.003}) * MIB, 145000000,
                        151000000);
}

static void a_flush_waits_for_what_the_cache_took(void **state)
{
    use("hdd");
    for (uint64_t i = 0; i < 150; i++)
        assert_true(
            model_submit(&model,
                         &(struct model_transfer){MODEL_WRITE, 1, i * MIB, MIB, false, 0, false}, 5)
                .done_at == 5);
    assert_in_range((uint64_t)(1000 * (flush(5) - 5)), 1048, 1090);
    assert_true(flush(7) == 7);
}

static bool takes_time(enum model_action action, uint64_t file, bool is_header, double now)
{
    const struct model_transfer transfer = {action, file, 0, 128, !is_header, 0, is_header};

    return model_submit(&model, &transfer, now).busy > 0;
}

static void the_host_keeps_headers_until_a_direct_write(void **state)
{
    use("hdd");
    assert_true(takes_time(MODEL_READ, 1, true, 1));
    assert_false(takes_time(MODEL_WRITE, 2, true, 2));
    assert_true(takes_time(MODEL_READ, 1 + MODEL_STREAMS, true, 3));
    assert_false(takes_time(MODEL_READ, 1, true, 4));
    assert_false(takes_time(MODEL_READ, 2, true, 5));
    assert_true(takes_time(MODEL_WRITE, 2, false, 6));
    assert_true(takes_time(MODEL_READ, 2 + MODEL_STREAMS, false, 7));
    assert_true(takes_time(MODEL_READ, 2, true, 8));
}

/* Threads hand a stream's requests over in any order. Here each pair is swapped, with a gap after
 * it. */
static void reads_that_overtake_each_other_share_the_bandwidth(void **state)
{
    enum {
        PAIRS = 100
    };
    double done_at = 0;

    use("sata-ssd");
    for (uint64_t i = 0; i < 2 * (uint64_t)PAIRS; i++) {
        const struct model_transfer read = {MODEL_READ, 1, (i / 2 * 16 + 1 - i % 2) * MIB, MIB,
                                            .is_direct = true};

        done_at = fmax(done_at, model_submit(&model, &read, 0).done_at);
    }
    assert_true(2.0 * PAIRS * MIB / done_at <= 560e6);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_disk_streams_and_seeks),
        cmocka_unit_test(flash_serves_side_by_side),
        cmocka_unit_test(caches_overlap_the_callers_work_with_the_disks),
        cmocka_unit_test(reads_that_overtake_each_other_share_the_bandwidth),
        cmocka_unit_test(a_flush_waits_for_what_the_cache_took),
        cmocka_unit_test(the_host_keeps_headers_until_a_direct_write),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
