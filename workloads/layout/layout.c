#include "workloads/layout/layout.h"

#include "base/clock.h"
#include "workloads/load/pattern.h"

#include <math.h>
#include <sys/param.h>

/* Long enough to meet the stalls of a throttle. */
#define WARM_UP_S 0.12

/* Once its pace is known, a side warms up for this share of its time at most. */
#define WARM_UP_SHARE 0.1

#define MUCH_LONGER 2

void shuffle(size_t *order, size_t count, uint64_t *random)
{
    for (size_t i = 0; i < count; i++) {
        const size_t other = random_next(random) % (i + 1);

        order[i] = other < i ? order[other] : i;
        order[other] = i;
    }
}

/*
 * The sides take turns at this too. Memory that is handed out first is the most fragmented, and a
 * file in it read up to a fifth slower than the one that was made next.
 */
static int lay_out(struct layout *layout, struct error *error)
{
    for (bool has_more = true; has_more;) {
        has_more = false;
        for (size_t i = 0; i < layout->count; i++) {
            const int result = side_lay_out(&layout->sides[layout->order[i]], error);

            if (result < 0)
                return result;
            has_more |= result > 0;
        }
    }
    return 0;
}

int layout_set_up(struct layout *layout, struct error *error)
{
    int err = 0;

    layout->older = (struct children){1, {getpid()}};
    children_add_descendants(&layout->older);
    layout->memory = job_memory_new(&layout->sides[0].job);
    if (!layout->memory)
        return fail(error, -ENOMEM, "out of memory");
    for (size_t i = 0; !err && i < layout->count; i++)
        err = side_begin_layout(&layout->sides[layout->order[i]], layout->memory, error);
    if (!err)
        err = lay_out(layout, error);
    for (size_t i = 0; !err && i < layout->count; i++)
        err = side_end_layout(&layout->sides[layout->order[i]], layout->memory, error);
    for (struct side *side = layout->sides; side < layout->sides + layout->count; side++) {
        side->daemons = &layout->daemons;
        if (side->site.mount.daemon)
            layout->daemons.pids[layout->daemons.count++] = side->site.mount.daemon;
    }
    return err;
}

/* A command that works in place may keep a helper from run to run, as a build tool does. */
static void end_leftovers(struct layout *layout)
{
    struct children *spared = &layout->older;

    for (size_t i = 0; i < layout->daemons.count && spared->count < MAX_CHILDREN; i++)
        spared->pids[spared->count++] = layout->daemons.pids[i];
    if (layout->sides->site.scheme->is_scratch || *layout->sides->hooks.start)
        children_end(spared);
}

int layout_tear_down(struct layout *layout, struct error *error)
{
    struct error later;
    int err = 0;

    for (size_t i = 0; i < layout->count; i++) {
        const int result = side_stop(&layout->sides[i], err ? &later : error);

        err = err ? err : result;
    }
    end_leftovers(layout);
    for (size_t i = 0; i < layout->count; i++)
        side_tear_down(&layout->sides[i]);
    job_memory_free(layout->memory);
    layout->memory = NULL;
    return err;
}

static void note_latency(const struct side *side)
{
    struct meter meter;

    load_meter(side->load, &meter);
    histogram_merge(&side->pace->latency, &meter.latency);
}

/* The turns grow from one operation, because a cache can take in much more than it can flush. */
static int find_pace(struct side *side, double wanted_s, struct error *error)
{
    struct side_outcome first, last;
    int err = side_take_turn(side, (struct turn){0}, &first, error);

    if (!err)
        err = side_take_turn(side, (struct turn){0}, &last, error);
    if (err)
        return err;
    load_restart_meter(side->load);
    side->pace->least_flush_ns = MIN(first.flush_ns, last.flush_ns);
    for (uint64_t ns = NS_PER_MS;
         !err && (double)ns < wanted_s * NS_PER_S && last.work.seconds < wanted_s / 2; ns *= 3) {
        err = side_take_turn(side, (struct turn){.length_ns = ns}, &last, error);
        pace_note(side->pace, &last, false);
    }
    note_latency(side);
    return err;
}

static void note_last_turn(const struct layout *layout, const struct side *last)
{
    for (const struct side *side = layout->sides; side < layout->sides + layout->count; side++)
        side->pace->had_last_turn = side == last;
}

static int warm_up(const struct layout *layout, struct side *side, struct error *error)
{
    const double own_s = layout->seconds / (double)layout->count;
    const bool was_known = side->pace->is_known;
    const bool is_still_warm = was_known && !side->site.scheme->is_scratch && !*side->hooks.start;
    struct side_outcome ignored;

    side->pace->is_known = true;
    side->job.duration_ns = (uint64_t)(own_s * NS_PER_S);
    if (!side->job.workload->has_fixed_work && !was_known)
        return find_pace(side, fmin(WARM_UP_S, layout->longest_turn_s / 2), error);
    if (side->job.workload->has_fixed_work && (!layout->warms_up_fixed_work || is_still_warm))
        return 0;
    return side_take_turn(side, next_turn(side, fmin(WARM_UP_S, WARM_UP_SHARE * own_s), 0),
                          &ignored, error);
}

static double turn_s_of(const struct layout *layout)
{
    if (layout->sides[0].job.workload->has_fixed_work)
        return 0;
    return fmin(needed_turn_s(layout->sides, layout->count), layout->longest_turn_s);
}

static int play_round(struct layout *layout, uint64_t *random, struct error *error)
{
    const unsigned core = (unsigned)random_next(random);
    size_t order[MAX_SIDES];

    shuffle(order, layout->count, random);
    for (size_t i = 0; i < layout->count; i++) {
        struct side *side = &layout->sides[order[i]];
        struct side_outcome outcome;
        const int err =
            side_take_turn(side, next_turn(side, layout->turn_s, core), &outcome, error);

        if (err)
            return err;
        pace_note(side->pace, &outcome, true);
        side_count_turn(side, &outcome, side->pace->had_last_turn);
        note_last_turn(layout, side);
    }
    layout->rounds++;
    return 0;
}

/* It ends with the round that comes closest to its time. */
static bool is_over(const struct layout *layout)
{
    return layout->rounds >= layout->min_rounds &&
           layout->played_s * (1 + 0.5 / (double)layout->rounds) >= layout->seconds;
}

int layout_play(struct layout *layout, struct error *error)
{
    uint64_t random = ~layout->sides[0].job.seed, started_ns;
    int err = 0;

    for (size_t i = 0; !err && i < layout->count; i++)
        err = warm_up(layout, &layout->sides[layout->order[i]], error);
    for (size_t i = 0; !err && i < layout->count; i++)
        err = side_start_afresh(&layout->sides[layout->order[i]], error);
    /* Among new files or servers, the last turn so far is the last that warmed up. */
    if (layout->sides->site.scheme->is_scratch || *layout->sides->hooks.start)
        note_last_turn(layout, layout->sides->turns_taken
                                   ? &layout->sides[layout->order[layout->count - 1]]
                                   : NULL);
    layout->turn_s = turn_s_of(layout);
    for (started_ns = monotonic_ns(); !err && !is_over(layout);) {
        err = play_round(layout, &random, error);
        layout->played_s = (double)(monotonic_ns() - started_ns) / NS_PER_S;
    }
    for (size_t i = 0; !err && i < layout->count; i++)
        note_latency(&layout->sides[i]);
    /* A throttle's stalls begin only when its credit is used up, which can outlast warming up. */
    layout->had_short_turns = turn_s_of(layout) > MUCH_LONGER * layout->turn_s;
    return err;
}
