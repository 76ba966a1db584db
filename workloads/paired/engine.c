#include "workloads/paired/engine.h"

#include "base/clock.h"
#include "workloads/load/pattern.h"

#include <math.h>
#include <sys/param.h>

/* A virtual machine drifts within a tenth of a second. Changing sides takes a tenth of this. */
#define MIN_SLICE_NS (10 * NS_PER_MS)

/*
 * A slice spans this many operations, or stalls if those take most of the time, so that a queue or
 * a quota that the sides share is left much as it was found.
 */
#define OPERATIONS_PER_SLICE 16
#define RECURRING_STALLS     3 /* fewer are an accident */

/* The fixed cost of a slice's closing flush is the same for all sides, and dilutes a difference. */
#define FLUSHES_PER_SLICE 32

/* Where flushing takes most of the time, the device sets the pace, and its stalls are not seen. */
#define FLUSH_BOUND_SLICE_NS (800 * NS_PER_MS)

/* If this share of the time shows that slices must be much longer, the measurement starts over. */
#define RECONSIDERED_SHARE 0.25
#define MUCH_LONGER        2

/*
 * A device reads ahead while other sides have their turn. So a reader's slice begins with a lead-in
 * of this share, which uses that up and is not counted.
 */
#define LEAD_IN_SHARE 0.125

/*
 * For a sequential reader it is also this many bytes, a few times what a disk reads ahead, in a
 * slice of twice that. Small blocks are limited by their number, since they do not keep a disk
 * busy.
 */
#define READ_AHEAD_BYTES  (12 * MIB)
#define READ_AHEAD_BLOCKS 512

/*
 * A shortest slice also ends when it has done this many times the usual work. The scheduler can
 * make one slice three times as fast, which would otherwise count three times as much.
 */
#define MOST_WORK   1.2
#define USUAL_TURNS 4 /* the usual work is a moving average over about so many */

/* A secondary side's slice is this much of the shortest. A device that needs longer gets it. */
#define SECONDARY_SHARE 0.4

/* Long enough to meet the stalls of a throttle, but at most a small share of the measuring time. */
#define WARM_UP_NS    (120 * NS_PER_MS)
#define WARM_UP_SHARE 0.1

/* The stopping rule waits for this much, so that the machine has had time to drift. */
#define MIN_WATCHED_ROUNDS 16
#define MIN_WATCHED_S      1.5

void shuffle(size_t *order, size_t count, uint64_t *random)
{
    for (size_t i = 0; i < count; i++) {
        const size_t other = random_next(random) % (i + 1);

        order[i] = other < i ? order[other] : i;
        order[other] = i;
    }
}

uint64_t slice_for_latency(const struct histogram *latency)
{
    const double count = (double)MAX(latency->count, RECURRING_STALLS);
    const uint64_t recurring_ns =
        histogram_percentile(latency, 1 - (RECURRING_STALLS - 0.5) / count);

    return MAX(MIN_SLICE_NS,
               OPERATIONS_PER_SLICE * MIN(histogram_weighted_median(latency), recurring_ns));
}

/*
 * The sides take turns at this too. Memory that is handed out first is the most fragmented, and a
 * file in it read up to a fifth slower than the one that was made next.
 */
static int lay_out(struct match *match, const size_t *order, struct error *error)
{
    for (bool has_more = true; has_more;) {
        has_more = false;
        for (size_t i = 0; i < match->count; i++) {
            const int result = side_lay_out(&match->sides[order[i]], error);

            if (result < 0)
                return result;
            has_more |= result > 0;
        }
    }
    return 0;
}

int match_set_up(struct match *match, struct error *error)
{
    size_t order[MAX_SIDES];
    uint64_t random = match->sides[0].job.seed;
    int err = 0;

    match->memory = job_memory_new(&match->sides[0].job);
    if (!match->memory)
        return fail(error, -ENOMEM, "out of memory");
    /* The side that is laid out first can get the better part of a disk. */
    shuffle(order, match->count, &random);
    for (size_t i = 0; !err && i < match->count; i++)
        err = side_begin_layout(&match->sides[order[i]], match->memory, error);
    if (!err)
        err = lay_out(match, order, error);
    for (size_t i = 0; !err && i < match->count; i++)
        err = side_end_layout(&match->sides[order[i]], match->memory, error);
    return err;
}

void match_tear_down(struct match *match)
{
    for (size_t i = 0; i < match->count; i++)
        side_tear_down(&match->sides[i]);
    job_memory_free(match->memory);
    match->memory = NULL;
}

static void note_pace(struct side_pace *pace, const struct side_outcome *outcome)
{
    /* Only the part of the flush that grows with the work says how the two relate. */
    pace->flushing_s +=
        (double)(outcome->flush_ns - MIN(outcome->flush_ns, pace->least_flush_ns)) / NS_PER_S;
    pace->seconds += outcome->work.seconds;
    pace->operations += (double)outcome->operations;
}

static bool is_flush_bound(const struct side_pace *pace)
{
    return pace->flushing_s > pace->seconds / 2;
}

/* How long the side takes to use up what was read ahead for it. */
static double read_ahead_s(const struct side *side)
{
    const uint64_t blocks = READ_AHEAD_BYTES / MAX(side->job.parameters.block_size, 1U);

    if (!side->job.workload->reads_in_order || side->pace.operations <= 0)
        return 0;
    return (double)MIN(blocks, READ_AHEAD_BLOCKS) * side->pace.seconds / side->pace.operations;
}

/* The turns grow from one operation, because a cache can take in much more than it can flush. */
static int warm_up(struct side *side, double wanted_s, struct error *error)
{
    struct side_outcome first, last;
    int err = side_take_turn(side, (struct turn){0}, &first, error);

    if (!err)
        err = side_take_turn(side, (struct turn){0}, &last, error);
    if (err)
        return err;
    load_restart_meter(side->load);
    side->pace.least_flush_ns = MIN(first.flush_ns, last.flush_ns);
    for (uint64_t ns = NS_PER_MS;
         !err && (double)ns < wanted_s * NS_PER_S && last.work.seconds < wanted_s / 2; ns *= 3) {
        err = side_take_turn(side, (struct turn){.length_ns = ns}, &last, error);
        note_pace(&side->pace, &last);
    }
    return err;
}

/* What the sides need, as far as `seconds` have room for it. */
static double needed_slice_s(const struct match *match, double seconds)
{
    struct histogram latency = {0};
    uint64_t ns = 0;

    for (const struct side *side = match->sides; side < match->sides + match->count; side++) {
        struct meter meter;

        load_meter(side->load, &meter);
        histogram_merge(&latency, &meter.latency);
        ns = MAX(ns, (uint64_t)(2 * read_ahead_s(side) * NS_PER_S));
        ns = MAX(ns, FLUSHES_PER_SLICE * side->pace.least_flush_ns);
        ns = MAX(ns, is_flush_bound(&side->pace) ? FLUSH_BOUND_SLICE_NS : 0);
    }
    return fmin((double)MAX(ns, slice_for_latency(&latency)) / NS_PER_S,
                seconds / (double)(match->count * match->min_rounds));
}

static int start_afresh(struct match *match, struct error *error)
{
    int err = 0;

    for (size_t i = 0; !err && i < match->count; i++) {
        match->sides[i].track = (struct track){0};
        err = side_start_afresh(&match->sides[i], error);
    }
    return err;
}

static int get_ready(struct match *match, struct error *error)
{
    const bool is_fixed = match->sides[0].job.workload->has_fixed_work;
    const double warm_up_s =
        fmin((double)WARM_UP_NS / NS_PER_S, WARM_UP_SHARE * match->seconds / (double)match->count);
    struct side_outcome ignored;
    int err = 0;

    for (size_t i = 0; !err && i < match->count; i++) {
        if (!is_fixed)
            err = warm_up(&match->sides[i], warm_up_s, error);
        else if (match->repeats_fixed_work)
            err = side_take_turn(&match->sides[i], (struct turn){0}, &ignored, error);
    }
    if (!err && !is_fixed)
        match->slice_s = needed_slice_s(match, match->seconds);
    return err ? err : start_afresh(match, error);
}

/* A throttle's stalls begin only when its credit is used up, which can outlast the warming up. */
static int reconsider_slices(struct match *match, double spent_s, struct error *error)
{
    const size_t rounds = match->sides[0].track.rounds;
    double needed_s;

    if (match->slice_s <= 0 || spent_s > RECONSIDERED_SHARE * match->seconds ||
        (rounds & (rounds - 1)))
        return 0;
    needed_s = needed_slice_s(match, match->seconds - spent_s);
    if (needed_s < MUCH_LONGER * match->slice_s)
        return 0;
    match->slice_s = needed_s;
    return start_afresh(match, error);
}

/* The rule goes by the intervals' widths alone, and leaves out what more time would not narrow. */
static bool is_precise(const struct match *match)
{
    const struct allowance watched = {.was_watched = true};
    const struct track *baseline = &match->sides[match->baseline].track;

    for (size_t i = 0; i < match->count; i++) {
        const struct track *track = &match->sides[i].track;
        /* Against a much slower baseline, the cost would be a large negative number. */
        const struct paired_cost found[] = {
            paired_cost_of(track->batches, baseline->batches, track->count, watched),
            paired_cost_of(baseline->batches, track->batches, track->count, watched)};
        const struct interval ci95 = found[found[0].cost < 0].ci95;

        if (isnan(found[0].cost) || ci95.high - ci95.low > 2 * PRECISE_COST)
            return false;
    }
    return true;
}

static bool is_over(const struct match *match, double spent_s)
{
    const struct track *track = &match->sides[0].track;
    const bool ends_batch = track->rounds == track->count << track->doublings;

    if (match->sides[0].job.workload->has_fixed_work && !match->repeats_fixed_work)
        return true;
    if (spent_s >= match->seconds)
        return track->rounds >= match->min_rounds;
    return match->may_stop_early && ends_batch && track->rounds >= MIN_WATCHED_ROUNDS &&
           spent_s >= MIN_WATCHED_S && is_precise(match);
}

/* For each thread; 0 for no limit. */
static double most_operations(const struct side *side, double seconds, bool is_shortest)
{
    const struct side_pace *pace = &side->pace;
    const struct parameters *parameters = &side->job.parameters;
    const double threads = (double)MAX(parameters->threads, 1U);
    const double mean = seconds * pace->operations / fmax(pace->seconds, 1e-9);

    /*
     * A cache takes in writes at any speed, so only their number says how long the flush will be.
     * More than the file has blocks would overwrite each other there, and never be flushed.
     */
    if (is_flush_bound(pace))
        return fmin(mean, side->job.workload->flushing == FLUSH_OWN && !side->job.is_direct
                              ? (double)parameters->size / (double)parameters->block_size
                              : mean) /
               threads;
    /* Never less than the mean, or a few stalls would make a side's turns too short to warm up. */
    return is_shortest && side->track.rounds
               ? MOST_WORK * fmax(pace->recent_operations, mean) / threads
               : 0;
}

static struct turn next_turn(const struct side *side, double slice_s, unsigned core)
{
    const bool is_shortest = slice_s * NS_PER_S < MUCH_LONGER * MIN_SLICE_NS;
    const bool only_reads = side->job.workload->flushing == FLUSH_NOTHING;
    const double lead_in_s = fmax(LEAD_IN_SHARE * slice_s, fmin(read_ahead_s(side), slice_s / 2));
    const double seconds = slice_s * (is_shortest && side->is_secondary ? SECONDARY_SHARE : 1);

    return (struct turn){
        .lead_in_ns = only_reads ? (uint64_t)(lead_in_s * NS_PER_S) : 0,
        .length_ns = (uint64_t)(seconds * NS_PER_S),
        .most_operations = (uint64_t)ceil(most_operations(side, seconds, is_shortest)),
        .core = core,
    };
}

static int play_slice(struct side *side, struct turn turn, bool follows_itself, struct error *error)
{
    struct side_outcome outcome;
    const int err = side_take_turn(side, turn, &outcome, error);

    note_pace(&side->pace, &outcome);
    side->pace.recent_operations += ((double)outcome.operations - side->pace.recent_operations) /
                                    (side->track.rounds ? USUAL_TURNS : 1);
    side->track.bytes += (double)outcome.bytes;
    track_add(&side->track, outcome.work, follows_itself);
    return err;
}

int match_play(struct match *match, struct error *error)
{
    const struct side *previous = NULL;
    uint64_t random = ~match->sides[0].job.seed;
    int err = get_ready(match, error);
    const uint64_t started_ns = monotonic_ns();
    double spent_s;

    do {
        const unsigned core = (unsigned)random_next(&random);
        size_t order[MAX_SIDES];

        shuffle(order, match->count, &random);
        for (size_t i = 0; !err && i < match->count; i++) {
            struct side *side = &match->sides[order[i]];

            err = play_slice(side, next_turn(side, match->slice_s, core), side == previous, error);
            previous = side;
        }
        spent_s = (double)(monotonic_ns() - started_ns) / NS_PER_S;
        if (!err)
            err = reconsider_slices(match, spent_s, error);
        if (match->show_progress)
            match->show_progress(match->context, fmin(spent_s / match->seconds, 1));
    } while (!err && !is_over(match, spent_s));
    return err;
}
