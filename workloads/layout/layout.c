#include "workloads/layout/layout.h"

#include "base/clock.h"
#include "workloads/load/pattern.h"

#include <math.h>
#include <sys/param.h>

/* Long enough to meet the stalls of a throttle. */
#define WARM_UP_S 0.12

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
            const int result = instance_lay_out(&layout->sides[layout->order[i]], error);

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
        err = instance_begin_layout(&layout->sides[layout->order[i]], layout->memory, error);
    if (!err)
        err = lay_out(layout, error);
    for (size_t i = 0; !err && i < layout->count; i++)
        err = instance_end_layout(&layout->sides[layout->order[i]], error);
    for (struct instance *side = layout->sides; side < layout->sides + layout->count; side++) {
        side->daemons = &layout->daemons;
        if (side->site.mount.daemon)
            layout->daemons.pids[layout->daemons.count++] = side->site.mount.daemon;
        if (side->below.carrier.mount.daemon)
            layout->daemons.pids[layout->daemons.count++] = side->below.carrier.mount.daemon;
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

void layout_end_job(struct layout *layout)
{
    for (size_t i = 0; i < layout->count; i++)
        instance_end_job(&layout->sides[i]);
    job_memory_free(layout->memory);
    layout->memory = NULL;
}

int layout_tear_down(struct layout *layout, struct error *error)
{
    struct error later;
    int err = 0;

    layout_end_job(layout);
    for (size_t i = 0; i < layout->count; i++) {
        const int result = instance_stop(&layout->sides[i], err ? &later : error);

        err = err ? err : result;
    }
    end_leftovers(layout);
    for (size_t i = 0; i < layout->count; i++)
        instance_tear_down(&layout->sides[i]);
    return err;
}

static void note_latency(const struct instance *side)
{
    struct meter meter;

    load_meter(side->load, &meter);
    histogram_merge(&side->pace->latency, &meter.latency);
}

/* The turns grow from one operation, because a cache can take in much more than it can flush. */
static int find_pace(struct instance *side, double wanted_s, struct error *error)
{
    struct turn_record first, last;
    int err = instance_take_turn(side, (struct pass){0}, &first, error);

    if (!err)
        err = instance_take_turn(side, (struct pass){0}, &last, error);
    if (err)
        return err;
    load_restart_meter(side->load);
    side->pace->least_flush_ns = MIN(first.flush_ns, last.flush_ns);
    for (uint64_t ns = NS_PER_MS;
         !err && (double)ns < wanted_s * NS_PER_S && last.work.seconds < wanted_s / 2; ns *= 3) {
        err = instance_take_turn(side, (struct pass){.length_ns = ns}, &last, error);
        pace_note(side->pace, &last);
    }
    note_latency(side);
    return err;
}

static void note_last_turn(const struct layout *layout, const struct instance *last)
{
    for (const struct instance *side = layout->sides; side < layout->sides + layout->count; side++)
        side->pace->had_last_turn = side == last;
}

static bool has_fixed_work(const struct instance *side)
{
    return side->job.workload->has_fixed_work;
}

static bool is_new_for_each_layout(const struct instance *side)
{
    return side->site.scheme->is_scratch || *side->hooks.start;
}

/*
 * A throttle that stalls the first side also saves up credit for a slower one. In short turns, that
 * one would live on the credit and never meet a stall of its own.
 */
static double turn_s_of(const struct layout *layout, const struct instance *side,
                        const struct play *play)
{
    const double first_s = (double)turn_for_latency(&layout->sides->pace->latency) / NS_PER_S;

    if (has_fixed_work(side))
        return 0;
    if (has_arrivals(&side->job.parameters))
        return fmin(needed_turn_s(&side->job, side->pace), play->longest_turn_s);
    return fmin(fmax(needed_turn_s(&side->job, side->pace), first_s), play->longest_turn_s);
}

static int take_turn(struct instance *side, const struct play *play, struct pass turn,
                     struct turn_record *record, struct error *error)
{
    const uint64_t began_ns = monotonic_ns();
    const int err = instance_take_turn(side, turn, record, error);

    if (!err && has_fixed_work(side) && play->note_turn)
        play->note_turn(play->context, seconds_since(began_ns));
    return err;
}

static bool seeks_capacity(const struct instance *side)
{
    return side->job.parameters.objective_ns;
}

/* A turn at the rate that the search asks for. It leaves the meter with that turn alone. */
static int take_probe(struct instance *side, const struct play *play, struct pass turn,
                      struct probe_record *record, struct error *error)
{
    struct meter meter;
    int err;

    load_restart_meter(side->load);
    err = take_turn(side, play, turn, &record->turn, error);
    if (err)
        return err;
    load_meter(side->load, &meter);
    record->latency = meter.latency;
    return fail_in(error, search_note(&side->pace->search, &side->job, record, error), "%s",
                   side->name);
}

/* A built-in load first runs without arrivals, since its capacity cannot be above that. */
static int bracket_capacity(struct instance *side, const struct play *play, struct error *error)
{
    const double turn_s = play->longest_turn_s / BRIEF_TURNS_IN_ONE;
    const struct pass flat_out = {.length_ns = (uint64_t)(turn_s * NS_PER_S)};
    const bool runs_flat_out = !has_fixed_work(side) && !side->job.parameters.rate;
    struct probe_record record = {0};
    int err = runs_flat_out ? take_turn(side, play, flat_out, &record.turn, error) : 0;

    search_begin(&side->pace->search, &side->job,
                 runs_flat_out ? (double)record.turn.operations / record.turn.work.seconds : 0);
    while (!err && side->pace->search.stride)
        err = take_probe(side, play, next_turn(&side->job, side->pace, turn_s, false), &record,
                         error);
    return err;
}

/* The first work on new files is slower than all that follows. */
static int warm_up(const struct layout *layout, struct instance *side, const struct play *play,
                   struct error *error)
{
    const bool was_known = side->pace->is_known;
    struct turn_record ignored;
    int err = 0;

    side->pace->is_known = true;
    if (seeks_capacity(side) && !was_known)
        return bracket_capacity(side, play, error);
    if (has_fixed_work(side) &&
        (!play->warms_up_fixed_work || (was_known && !is_new_for_each_layout(side))))
        return 0;
    if (!has_fixed_work(side) && !was_known && !has_arrivals(&side->job.parameters))
        err = find_pace(side, fmin(WARM_UP_S, play->longest_turn_s / 2), error);
    if (err)
        return err;
    return take_turn(side, play,
                     next_turn(&side->job, side->pace,
                               turn_s_of(layout, side, play) / BRIEF_TURNS_IN_ONE, false),
                     &ignored, error);
}

static int play_probe(struct instance *side, const struct play *play, struct pass turn,
                      struct error *error)
{
    struct probe_record record;
    const int err = take_probe(side, play, turn, &record, error);

    if (!err)
        probing_add(&side->probing, &side->tally, &record);
    return err;
}

static int play_turn(struct instance *side, const struct play *play, struct pass turn,
                     struct error *error)
{
    struct turn_record record;
    const int err = take_turn(side, play, turn, &record, error);

    if (err)
        return err;
    if (turn.is_brief) {
        side->tally.turns.brief = record.work;
    } else {
        pace_note(side->pace, &record);
        tally_add(&side->tally, &record, side->pace->had_last_turn);
    }
    return 0;
}

/*
 * A round of brief turns does not count. It shows whether longer turns give another result. The
 * sides of a round begin on the same core, and get the same arrivals.
 */
static int play_round(struct layout *layout, const struct play *play, bool is_brief,
                      uint64_t *random, struct error *error)
{
    const uint64_t lot = random_next(random);
    size_t order[MAX_SIDES];
    int err = 0;

    shuffle(order, layout->count, random);
    for (size_t i = 0; !err && i < layout->count; i++) {
        struct instance *side = &layout->sides[order[i]];
        struct pass turn = next_turn(&side->job, side->pace, side->turn_s, is_brief);

        turn.core = (unsigned)lot;
        turn.seed = lot;
        err = (seeks_capacity(side) ? play_probe : play_turn)(side, play, turn, error);
        note_last_turn(layout, side);
    }
    return err;
}

/* It ends with the round that comes closest to its time, once each search has met its limit. */
static bool is_over(const struct layout *layout, const struct play *play)
{
    if (play->max_rounds && play->rounds == play->max_rounds)
        return true;
    for (size_t i = 0; i < layout->count; i++)
        if (seeks_capacity(&layout->sides[i]) && !layout->sides[i].pace->search.has_upper_bound)
            return false;
    return play->rounds >= play->min_rounds &&
           play->played_s * (1 + 0.5 / (double)play->rounds) >= play->seconds;
}

static int begin_jobs(struct layout *layout, const struct play *play, struct error *error)
{
    int err = 0;

    if (!layout->memory && !(layout->memory = job_memory_new(&layout->sides[0].job)))
        return fail(error, -ENOMEM, "out of memory");
    for (struct instance *side = layout->sides; !err && side < layout->sides + layout->count;
         side++) {
        side->job.duration_ns = (uint64_t)(play->seconds / (double)layout->count * NS_PER_S);
        err = instance_begin_job(side, layout->memory, error);
    }
    return err;
}

/* All that comes before the rounds that count. */
static int get_ready(struct layout *layout, const struct play *play, uint64_t *random,
                     struct error *error)
{
    int err = begin_jobs(layout, play, error);

    for (size_t i = 0; !err && i < layout->count; i++)
        err = warm_up(layout, &layout->sides[layout->order[i]], play, error);
    for (struct instance *side = layout->sides; side < layout->sides + layout->count; side++)
        side->turn_s = turn_s_of(layout, side, play);
    /* Among new files or servers, the last turn so far is the last that warmed up. */
    if (is_new_for_each_layout(layout->sides))
        note_last_turn(layout, layout->sides->turns_taken
                                   ? &layout->sides[layout->order[layout->count - 1]]
                                   : NULL);
    if (!err && !has_fixed_work(layout->sides) && !has_arrivals(&layout->sides->job.parameters))
        err = play_round(layout, play, true, random, error);
    for (size_t i = 0; !err && i < layout->count; i++)
        err = instance_count_afresh(&layout->sides[layout->order[i]], error);
    return err;
}

int layout_play(struct layout *layout, struct play *play, struct error *error)
{
    uint64_t random = play->seed;
    int err = get_ready(layout, play, &random, error);

    for (const uint64_t began_ns = monotonic_ns(); !err && !is_over(layout, play); play->rounds++) {
        err = play_round(layout, play, false, &random, error);
        play->played_s = seconds_since(began_ns);
    }
    for (const struct instance *side = layout->sides; !err && side < layout->sides + layout->count;
         side++) {
        note_latency(side);
        /* A throttle's stalls begin when its credit is used up, which can outlast warming up. */
        play->had_short_turns |= turn_s_of(layout, side, play) > MUCH_LONGER * side->turn_s;
    }
    return err;
}
