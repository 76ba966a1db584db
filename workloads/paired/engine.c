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

/* The fixed cost of a slice's closing flush is the same for all sides, and dilutes a difference. */
#define FLUSHES_PER_SLICE 32

/*
 * A device reads ahead while other sides have their turn. So a reader's slice begins with a lead-in
 * of this share, which uses that up and is not counted.
 */
#define LEAD_IN_SHARE 0.125

/*
 * A slice also ends when it has done this many times the usual work. The scheduler can make one
 * slice three times as fast, which would otherwise count three times as much.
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
    return MAX(MIN_SLICE_NS, OPERATIONS_PER_SLICE * histogram_weighted_median(latency));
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

/* What warming up has shown of one side. */
struct pace {
    uint64_t slice_ns;    /* that it needs */
    double working_share; /* of a turn; the rest goes to the closing flush */
};

/* The turns grow from one operation, because a cache can take in much more than it can flush. */
static int warm_up(struct side *side, double wanted_s, struct pace *pace, struct error *error)
{
    struct side_outcome first, single, last;
    struct meter meter;
    int err = side_take_turn(side, (struct turn){0}, &first, error);

    if (!err)
        err = side_take_turn(side, (struct turn){0}, &single, error);
    if (err)
        return err;
    load_restart_meter(side->load);
    last = single;
    for (uint64_t ns = NS_PER_MS;
         !err && (double)ns < wanted_s * NS_PER_S && last.work.seconds < wanted_s / 2; ns *= 3)
        err = side_take_turn(side, (struct turn){.length_ns = ns}, &last, error);
    load_meter(side->load, &meter);
    pace->slice_ns = MAX(slice_for_latency(&meter.latency),
                         FLUSHES_PER_SLICE * MIN(first.flush_ns, single.flush_ns));
    /* Only the part of the flush that grows with the work is scaled. */
    last.flush_ns -= MIN(last.flush_ns, MIN(first.flush_ns, single.flush_ns));
    pace->working_share = 1 - (double)last.flush_ns / NS_PER_S / last.work.seconds;
    return err;
}

static int choose_slices(struct match *match, struct error *error)
{
    const double share_s = match->seconds / (double)match->count;
    const bool only_reads = match->sides[0].job.workload->flushing == FLUSH_NOTHING;
    struct pace paces[MAX_SIDES];
    double slice_ns = 0;

    for (size_t i = 0; i < match->count; i++) {
        const int err =
            warm_up(&match->sides[i], fmin((double)WARM_UP_NS / NS_PER_S, WARM_UP_SHARE * share_s),
                    &paces[i], error);

        if (err)
            return err;
        slice_ns = fmax(slice_ns, (double)paces[i].slice_ns);
    }
    slice_ns = fmin(slice_ns, share_s / (double)match->min_rounds * NS_PER_S);
    match->slice_s = slice_ns / NS_PER_S;
    for (size_t i = 0; i < match->count; i++)
        match->sides[i].turn = (struct turn){
            .lead_in_ns = only_reads ? (uint64_t)(LEAD_IN_SHARE * slice_ns) : 0,
            .length_ns = (uint64_t)(slice_ns * paces[i].working_share *
                                    (match->sides[i].is_secondary && slice_ns <= MIN_SLICE_NS
                                         ? SECONDARY_SHARE
                                         : 1)),
        };
    return 0;
}

static int get_ready(struct match *match, struct error *error)
{
    const bool is_fixed = match->sides[0].job.workload->has_fixed_work;
    struct side_outcome ignored;
    int err = is_fixed ? 0 : choose_slices(match, error);

    for (size_t i = 0; !err && is_fixed && match->repeats_fixed_work && i < match->count; i++)
        err = side_take_turn(&match->sides[i], (struct turn){0}, &ignored, error);
    for (size_t i = 0; !err && i < match->count; i++)
        err = side_start_afresh(&match->sides[i], error);
    return err;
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

static int play_slice(struct side *side, unsigned core, bool follows_itself, struct error *error)
{
    const double threads = (double)MAX(side->job.parameters.threads, 1U);
    struct side_outcome outcome;
    int err;

    side->turn.core = core;
    side->turn.most_operations = (uint64_t)ceil(MOST_WORK * side->usual_operations / threads);
    err = side_take_turn(side, side->turn, &outcome, error);
    side->usual_operations += ((double)outcome.operations - side->usual_operations) /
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

            err = play_slice(side, core, side == previous, error);
            previous = side;
        }
        spent_s = (double)(monotonic_ns() - started_ns) / NS_PER_S;
        if (match->show_progress)
            match->show_progress(match->context, fmin(spent_s / match->seconds, 1));
    } while (!err && !is_over(match, spent_s));
    return err;
}
