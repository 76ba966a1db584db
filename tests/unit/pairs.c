/* The paired statistics on simulated machines, whose true costs are known. */
#include "workloads/stats/pairs.h"
#include "base/text.h"
#include "tests/unit/unit.h"
#include "workloads/load/pattern.h"

#include <math.h>

enum {
    TRIALS = 400,
    BATCHES = 20
};

static uint64_t seed = 1;

static double fraction(void)
{
    return (double)(random_next(&seed) >> 11) / 0x1p53;
}

struct machine {
    double cost;
    double left_behind; /* the share of its time that the side's work takes from the next turn */
    double speed;       /* drifts */
    double debt_s;
    int last;
    struct batch batches[2][BATCHES];
};

/* The speed wanders by tens of percent, each turn scatters, and one in fifty meets a stall. */
static void play_round(struct machine *machine, size_t batch)
{
    const int first = fraction() < 0.5;

    for (int turn = 0; turn < 2; turn++) {
        const int side = first ^ turn;
        const double amount =
            (side ? 1 - machine->cost : 1) * exp(machine->speed) * (0.8 + 0.4 * fraction());
        const double seconds = 1 + machine->debt_s + (fraction() < 0.02 ? 4 * fraction() : 0);

        batch_add(&machine->batches[side][batch], (struct work){amount, seconds},
                  machine->last == side);
        machine->speed = 0.98 * machine->speed + 0.15 * (fraction() - 0.5);
        machine->debt_s = side ? machine->left_behind : 0;
        machine->last = side;
    }
}

static struct paired_cost compare(const struct machine *machine, size_t count, double significance)
{
    return paired_cost_of(machine->batches[1], machine->batches[0], count,
                          (struct allowance){.significance = significance});
}

static struct paired_cost play(struct machine machine, size_t rounds)
{
    for (size_t round = 0; round < rounds; round++)
        play_round(&machine, round * BATCHES / rounds);
    return compare(&machine, BATCHES, SIGNIFICANCE);
}

static bool holds(struct paired_cost found, double cost)
{
    return found.ci95.low <= cost && cost <= found.ci95.high;
}

static void the_interval_holds_a_known_cost_in_spite_of_drift(void **state)
{
    for (const double *cost = (double[]){0, 0.02, 0.05, 0.2, -1}; *cost >= 0; cost++) {
        unsigned held = 0, alarms = 0;
        double width = 0;

        for (int i = 0; i < TRIALS; i++) {
            const struct paired_cost found = play((struct machine){.cost = *cost}, 200);

            held += holds(found, *cost);
            alarms += found.has_carry_over;
            width += (found.ci95.high - found.ci95.low) / TRIALS;
        }
        assert_in_range(held, TRIALS * 92 / 100, TRIALS * 99 / 100);
        assert_in_range(alarms, 0, TRIALS / 50);
        assert_true(width < 0.15);
    }
}

static void stopping_when_it_looks_precise_does_not_break_it(void **state)
{
    unsigned held = 0;

    for (int i = 0; i < TRIALS; i++) {
        struct machine machine = {.cost = 0.05};
        struct paired_cost found = {.ci95 = {0, 1}};

        for (size_t count = 1; count <= BATCHES && found.ci95.high - found.ci95.low > 0.2;
             count++) {
            for (int round = 0; round < 4; round++)
                play_round(&machine, count - 1);
            if (count >= 8)
                found = compare(&machine, count, WATCHED_SIGNIFICANCE);
        }
        held += holds(found, 0.05);
    }
    assert_in_range(held, TRIALS * 95 / 100, TRIALS);
}

/* Each layout gives each side's files a speed of 1 to 2, and the machine's speed wanders too. */
static void add_layout(struct batch *side, struct batch *baseline, double cost)
{
    const double machine = 0.7 + 0.6 * fraction();

    *side = (struct batch){.all = {machine * (1 + fraction()) * (1 - cost), 1}};
    *baseline = (struct batch){.all = {machine * (1 + fraction()), 1}};
}

static void layouts_cover_a_lasting_difference_between_files(void **state)
{
    for (size_t count = 6; count <= 24; count *= 2) {
        struct batch side[24], baseline[24];
        unsigned held = 0;

        for (int i = 0; i < TRIALS; i++) {
            for (size_t layout = 0; layout < count; layout++)
                add_layout(&side[layout], &baseline[layout], 0.2);
            held += holds(paired_cost_of(side, baseline, count,
                                         (struct allowance){.significance = SIGNIFICANCE}),
                          0.2);
        }
        assert_in_range(held, TRIALS * 92 / 100, TRIALS * 99 / 100);
    }
}

/* The worst case for a gate is a cost right at its limit, where either decision is wrong. */
static void a_gate_that_looks_after_every_run_seldom_errs(void **state)
{
    struct batch side[128], baseline[128];
    unsigned decided = 0;

    for (int i = 0; i < TRIALS / 2; i++) {
        bool is_open = true;

        for (size_t count = 1; is_open && count <= COUNT_OF(side); count++) {
            add_layout(&side[count - 1], &baseline[count - 1], 0.05);
            if (count >= 6)
                is_open =
                    holds(paired_cost_of(side, baseline, count,
                                         (struct allowance){.significance = GATE_SIGNIFICANCE}),
                          0.05);
        }
        decided += !is_open;
    }
    assert_in_range(decided, 1, TRIALS / 2 * 8 / 100);
}

/* By itself, the side would take 1.5 times as long. In turns, the baseline pays most of that. */
static void work_left_for_the_next_side_is_found(void **state)
{
    unsigned found_it = 0, held = 0;

    for (int i = 0; i < TRIALS / 10; i++) {
        const struct paired_cost found = play((struct machine){.left_behind = 0.5}, 1000);

        assert_true(found.cost < 0);
        found_it += found.has_carry_over;
        held += holds(found, 1 - 1 / 1.5);
    }
    assert_int_equal(found_it, TRIALS / 10);
    assert_in_range(held, TRIALS / 10 * 3 / 4, TRIALS / 10);
}

static void carry_over_takes_no_interval_past_the_whole_throughput(void **state)
{
    struct batch side[8] = {0}, baseline[8] = {0};
    struct paired_cost found;

    for (size_t i = 0; i < 8; i++) {
        const double noise = i % 2 ? 2 : 0.5;

        batch_add(&side[i], (struct work){400 * noise, 1}, false);
        batch_add(&side[i], (struct work){noise + 0.01 * (double)i, 1}, true);
        batch_add(&baseline[i], (struct work){100, 1}, false);
        batch_add(&baseline[i], (struct work){100, 1}, true);
    }
    found = paired_cost_of(side, baseline, 8, (struct allowance){.significance = 0.05});
    assert_true(found.has_carry_over && found.cost < 0);
    assert_true(found.ci95.high > found.cost_alone && found.ci95.high < 1);
}

static void work_in_one_batch_alone_gives_no_figure(void **state)
{
    struct machine machine = {0};

    for (int round = 0; round < 8; round++) {
        batch_add(&machine.batches[0][round], (struct work){5, 1}, false);
        batch_add(&machine.batches[1][round], (struct work){round == 3, 1}, false);
    }
    assert_true(isnan(compare(&machine, 8, SIGNIFICANCE).cost));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_interval_holds_a_known_cost_in_spite_of_drift),
        cmocka_unit_test(stopping_when_it_looks_precise_does_not_break_it),
        cmocka_unit_test(layouts_cover_a_lasting_difference_between_files),
        cmocka_unit_test(a_gate_that_looks_after_every_run_seldom_errs),
        cmocka_unit_test(work_left_for_the_next_side_is_found),
        cmocka_unit_test(carry_over_takes_no_interval_past_the_whole_throughput),
        cmocka_unit_test(work_in_one_batch_alone_gives_no_figure),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
