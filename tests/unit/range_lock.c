#include "base/range_lock.h"
#include "tests/unit/unit.h"

#include <sched.h>
#include <stdatomic.h>

enum {
    CELLS = 8,
    THREADS = 4,
    ROUNDS = 2000,
};

static struct range_lock lock;
static unsigned cells[CELLS];
static atomic_uint increments;

static void *increment_ranges(void *seed)
{
    uint64_t first = *(const uint64_t *)seed;

    for (uint64_t round = 0; round < ROUNDS; round++, first = (first * 5 + 3) % (CELLS - 2)) {
        struct range range = {.first = first, .last = first + round % 3, .exclusive = true};

        range_lock(&lock, &range);
        for (uint64_t i = range.first; i <= range.last; i++) {
            unsigned seen = cells[i];

            sched_yield();
            cells[i] = seen + 1;
            increments++;
        }
        range_unlock(&lock, &range);
    }
    return NULL;
}

static void overlapping_writers_lose_no_update(void **state)
{
    pthread_t threads[THREADS];
    uint64_t seeds[THREADS];
    unsigned sum = 0;

    for (unsigned i = 0; i < THREADS; i++) {
        seeds[i] = i;
        assert_int_equal(pthread_create(&threads[i], NULL, increment_ranges, &seeds[i]), 0);
    }
    for (unsigned i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    for (unsigned i = 0; i < CELLS; i++)
        sum += cells[i];
    assert_int_equal(sum, increments);
}

static void readers_and_disjoint_writers_coexist(void **state)
{
    struct range claims[] = {{.first = 0, .last = 4},
                             {.first = 2, .last = 6},
                             {.first = 7, .last = RANGE_END, .exclusive = true}};

    for (size_t i = 0; i < 3; i++)
        range_lock(&lock, &claims[i]);
    for (size_t i = 0; i < 3; i++)
        range_unlock(&lock, &claims[i]);
    assert_true(TAILQ_EMPTY(&lock.claims));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(overlapping_writers_lose_no_update),
        cmocka_unit_test(readers_and_disjoint_writers_coexist),
    };

    range_lock_init(&lock);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
