/* The paired statistics on simulated machines, whose true costs are known. */
#include "workloads/stats/pairs.h"
#include "tests/unit/unit.h"
#include "workloads/load/pattern.h"

#include <math.h>

enum {
    TRIALS = 400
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
    struct track tracks[2];
};

/* The speed wanders by tens of percent, each turn scatters, and one in fifty meets a stall. */
static void play_round(struct machine *machine)
{
    const int first = fraction() < 0.5;

    for (int turn = 0; turn < 2; turn++) {
        const int side = first ^ turn;
        const double amount =
            (side ? 1 - machine->cost : 1) * exp(machine->speed) * (0.8 + 0.4 * fraction());
        const double seconds = 1 + machine->debt_s + (fraction() < 0.02 ? 4 * fraction() : 0);

        track_add(&machine->tracks[side], (struct work){amount, seconds}, machine->last == side);
        machine->speed = 0.98 * machine->speed + 0.15 * (fraction() - 0.5);
        machine->debt_s = side ? machine->left_behind : 0;
        machine->last = side;
    }
}

static struct paired_cost compare(const struct machine *machine, bool was_watched)
{
    return tracks_compare(&machine->tracks[1], &machine->tracks[0], was_watched);
}

static struct paired_cost play(struct machine machine, int rounds)
{
    while (rounds--)
        play_round(&machine);
    return compare(&machine, false);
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

        while (found.ci95.high - found.ci95.low > 0.2) {
            play_round(&machine);
            if (machine.tracks->rounds >= 16)
                found = compare(&machine, true);
        }
        held += holds(found, 0.05);
    }
    assert_in_range(held, TRIALS * 95 / 100, TRIALS);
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

static void a_track_keeps_every_turn(void **state)
{
    struct track track = {0};

    for (unsigned round = 1; round <= 1000; round++) {
        track_add(&track, (struct work){round, 1}, round % 2);
        assert_in_range(track.count, round < 16 ? round : 16, TRACK_MAX_BATCHES);
    }
    track_shorten(&track, 4);
    assert_int_equal(track.count, 4);
    assert_int_equal(lround(track.batches[0].all.amount), 256 * 257 / 2);
    assert_int_equal(lround(batches_sum(track.batches, 4).all.amount), 1000 * 1001 / 2);
    assert_int_equal(lround(batches_sum(track.batches, 4).after_itself.seconds), 500);
}

static void work_in_one_batch_alone_gives_no_figure(void **state)
{
    struct machine machine = {0};

    for (int round = 0; round < 8; round++) {
        track_add(&machine.tracks[0], (struct work){5, 1}, false);
        track_add(&machine.tracks[1], (struct work){round == 3, 1}, false);
    }
    assert_true(isnan(compare(&machine, false).cost));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_interval_holds_a_known_cost_in_spite_of_drift),
        cmocka_unit_test(stopping_when_it_looks_precise_does_not_break_it),
        cmocka_unit_test(work_left_for_the_next_side_is_found),
        cmocka_unit_test(a_track_keeps_every_turn),
        cmocka_unit_test(work_in_one_batch_alone_gives_no_figure),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
