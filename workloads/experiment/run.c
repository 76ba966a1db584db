#include "workloads/experiment/run.h"

#include "base/clock.h"
#include "workloads/experiment/estimate.h"
#include "workloads/experiment/observation.h"
#include "workloads/experiment/room.h"
#include "workloads/experiment/setting.h"
#include "workloads/scheme/canary.h"
#include "workloads/scheme/catalog.h"

#include <assert.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

/* Turns that prove too short spoil a run. After this many runs, the later ones just get longer. */
#define RUNS_ON_PROBATION 2

/* So does a stall of this share of the time for which one side works in it. */
#define SPOILING_STALL 0.01

/* One layout, and the group that is at work on it. */
struct stage {
    struct campaign *campaign;
    const struct group *group;
    size_t number; /* which decides its data and its orders */
    uint64_t began_ns;
    struct layout layout;
    struct instance sides[MAX_SIDES];
    struct run *runs[MAX_SHARERS][MAX_SIDES]; /* a group's are NULL unless they are to be kept */
};

int run_preparations(const struct campaign *campaign, struct error *error)
{
    const struct group *first = campaign->plan->groups;
    const char *command = campaign->plan->prepare_once;
    int err = 0;

    for (size_t i = 0; !err && *command && i < first->side_count; i++) {
        const struct instance side = instance_of(campaign, first, &first->sides[i], 0);

        err = instance_prepare_place(&side, command, error);
    }
    return err;
}

/* The side that is laid out first can get the better part of a disk, so each is first in turn. */
static void choose_order(struct layout *layout, const struct plan *plan, size_t number)
{
    size_t order[MAX_SIDES];

    assert(layout->count > 0);
    shuffle(order, layout->count, &(uint64_t){seed_for(plan, ~(number / layout->count))});
    for (size_t i = 0; i < layout->count; i++)
        layout->order[i] = order[(i + number) % layout->count];
}

/* Gives the layout the first `count` sides of the stage's group. */
static void cast(struct stage *stage, size_t count)
{
    stage->began_ns = monotonic_ns();
    stage->layout = (struct layout){.sides = stage->sides, .count = count};
    for (size_t i = 0; i < count; i++)
        stage->sides[i] =
            instance_of(stage->campaign, stage->group, &stage->group->sides[i], stage->number);
    choose_order(&stage->layout, stage->campaign->plan, stage->number);
}

static void change_group(struct stage *stage, const struct group *group)
{
    layout_end_job(&stage->layout);
    stage->group = group;
    for (size_t i = 0; i < group->side_count; i++) {
        const struct instance next =
            instance_of(stage->campaign, group, &group->sides[i], stage->number);

        stage->sides[i].job = next.job;
        stage->sides[i].pace = next.pace;
    }
}

static void note_turn(void *context, double seconds)
{
    const struct stage *stage = context;
    struct headway *headway = headway_of(stage->campaign, stage->group);

    if (headway->turn_s <= 0) {
        headway->turn_s = seconds;
        headway->set_up_s =
            (seconds_since(stage->began_ns) - seconds) / (double)stage->layout.count;
        announce_length(stage->campaign);
    }
}

static int observe(struct stage *stage, struct run **runs, struct error *error)
{
    const struct experiment *experiment = stage->campaign->experiment;

    for (size_t i = 0; i < stage->layout.count; i++) {
        runs[i] = run_observed(&stage->sides[i], runs_of(experiment, stage->group) == 0,
                               experiment->pool, error);
        if (!runs[i])
            return -EIO;
    }
    return 0;
}

static void note_disturbances(const struct stage *stage, struct run **runs,
                              struct machine_use others, double seconds)
{
    double own_bytes = 0;

    for (size_t i = 0; i < stage->layout.count; i++)
        own_bytes += fmax(stage->sides[i].moved_bytes, runs[i]->mount.backing_bytes);
    /* What a command moves without a mount is not known. */
    if (stage->group->target.is_modelled || stage->group->workload->is_command)
        others.disk_bytes = 0;
    for (size_t i = 0; i < stage->layout.count; i++)
        runs[i]->disturbances =
            disturbances_of(others, seconds, own_bytes, stage->campaign->experiment->pool);
}

static int play_and_observe(struct stage *stage, struct play *play, struct run **runs,
                            struct error *error)
{
    const struct machine_use before = machine_use();
    const uint64_t began_ns = monotonic_ns();
    struct usage_mark mark;
    struct machine_use others;
    double seconds;
    int err;

    usage_begin(&mark, &stage->layout.daemons, 0, false);
    err = layout_play(&stage->layout, play, error);
    seconds = seconds_since(began_ns);
    others = machine_use();
    others.cpu_s -= before.cpu_s + usage_since(&mark, &stage->layout.daemons).cpu_s;
    others.disk_bytes -= before.disk_bytes;
    if (!err)
        err = observe(stage, runs, error);
    if (err)
        return err;
    note_disturbances(stage, runs, others, seconds);
    return pool_check(stage->campaign->experiment->pool, error);
}

/* Leaves `runs[0]` NULL if the turns have to be repeated. */
static int play_group(struct stage *stage, double set_up_s, struct run **runs, struct error *error)
{
    struct campaign *campaign = stage->campaign;
    struct experiment *experiment = campaign->experiment;
    struct headway *headway = headway_of(campaign, stage->group);
    const struct headway before = *headway;
    const uint64_t began_ns = monotonic_ns();
    struct play play = play_for(stage->group, &campaign->plan->budget, set_up_s);
    double stalled_s;
    int err;

    play.seed = ~stage->sides->job.seed + stage->group->sides->cell;
    play.note_turn = note_turn;
    play.context = stage;
    err = play_and_observe(stage, &play, runs, error);
    stalled_s = stall_watch_take(&campaign->watch);
    if (!err && stalled_s * (double)stage->layout.count > SPOILING_STALL * play.played_s) {
        experiment->stalls++;
        experiment->stalled_s += stalled_s;
        *headway = before;
        runs[0] = NULL;
    }
    if (play.had_short_turns && runs_of(experiment, stage->group) < RUNS_ON_PROBATION)
        runs[0] = NULL;
    headway->spent_s += fmax(seconds_since(began_ns) - stalled_s, 0);
    return err;
}

/* Returns the first of the errors. */
static int end_layout(struct stage *stage, int err, struct error *error)
{
    struct headway *headway = headway_of(stage->campaign, stage->group);
    struct error later;

    for (size_t i = 0; !err && i < stage->layout.count; i++)
        err =
            fail_in(error, canary_check(&stage->sides[i].site, error), "%s", stage->sides[i].name);
    if (err) {
        layout_tear_down(&stage->layout, &later);
        return err;
    }
    if (stage->group->workload->is_external && stage->sides->site.scheme->is_scratch)
        headway->data_bytes = fmax(headway->data_bytes, data_bytes_in(stage->sides->site.top.text));
    return layout_tear_down(&stage->layout, error);
}

static int check_room(const struct stage *stage, struct error *error)
{
    const struct plan *plan = stage->campaign->plan;
    const double seen_bytes = headway_of(stage->campaign, stage->group)->data_bytes;

    return room_check(plan, stage->group, data_bytes_of(plan, stage->group, seen_bytes), error);
}

/* One turn of the first side in a bare directory, with no model, shows how large an image has to
 * be. */
static int find_room(struct stage *stage, struct error *error)
{
    struct play play = {.min_rounds = 1, .note_turn = note_turn, .context = stage};
    struct turn_pace pace = {0};
    struct parameters *set = &stage->sides->job.parameters;
    int err = check_room(stage, error);

    if (err)
        return err;
    cast(stage, 1);
    stage->sides->pace = &pace;
    stage->sides->device_below = "";
    stage->sides->site.image_bytes = 0;
    if (set->objective_ns)
        set->rate = set->rate ? set->rate : BLIND_START_RATE;
    set->objective_ns = 0;
    err = layout_set_up(&stage->layout, error);
    if (!err)
        err = layout_play(&stage->layout, &play, error);
    return end_layout(stage, err, error);
}

/* What has to precede a group's first layout. */
static int begin_group(struct stage *stage, struct error *error)
{
    const struct group *group = stage->group;
    bool has_image = false;

    for (const struct side *side = group->sides; side < group->sides + group->side_count; side++) {
        has_image |= *side->filesystem != '\0';
        if (side->scheme->is_scratch &&
            (side == group->sides || strcmp(side->directory, side[-1].directory) != 0))
            schemes_sweep(place_of(stage->campaign->plan, group, side));
    }
    return has_image && group->workload->is_external ? find_room(stage, error) : 0;
}

/* An image has to hold what the largest of the groups stores. */
static void widen_images(struct stage *stage, const struct group *group)
{
    const double data_bytes = data_bytes_of(stage->campaign->plan, group, 0);

    for (size_t i = 0; i < group->side_count; i++)
        stage->sides[i].site.image_bytes = MAX(stage->sides[i].site.image_bytes,
                                               image_bytes_of(group, &group->sides[i], data_bytes));
}

static int use_layout(struct stage *stage, const struct sharers *sharers, struct error *error)
{
    int err = check_room(stage, error);
    double set_up_s;

    if (err)
        return err;
    cast(stage, stage->group->side_count);
    for (size_t i = 1; i < sharers->count; i++)
        widen_images(stage, sharers->groups[i]);
    err = layout_set_up(&stage->layout, error);
    set_up_s = seconds_since(stage->began_ns) / (double)sharers->count;
    for (size_t i = 0; !err && i < sharers->count; i++) {
        if (i > 0)
            change_group(stage, sharers->groups[i]);
        err = play_group(stage, set_up_s, stage->runs[i], error);
    }
    return end_layout(stage, err, error);
}

static double spent_by(const struct campaign *campaign, const struct sharers *sharers)
{
    double seconds = 0;

    for (size_t i = 0; i < sharers->count; i++)
        seconds += headway_of(campaign, sharers->groups[i])->spent_s;
    return seconds;
}

/*
 * All cells of a group get their run or none does, so that their runs stay pairs. `shared_s` went
 * into setting the layout up and tearing it down.
 */
static void keep_runs(const struct stage *stage, const struct sharers *sharers, double shared_s)
{
    for (size_t i = 0; i < sharers->count; i++) {
        const struct group *group = sharers->groups[i];

        headway_of(stage->campaign, group)->spent_s += shared_s / (double)sharers->count;
        headway_of(stage->campaign, group)->kept_runs += stage->runs[i][0] != NULL;
        for (size_t side = 0; stage->runs[i][0] && side < group->side_count; side++) {
            struct cell *cell = cell_of(stage->campaign->experiment, &group->sides[side]);

            cell->runs[cell->run_count++] = stage->runs[i][side];
        }
    }
}

int run_layout(struct campaign *campaign, const struct sharers *sharers,
               const struct group **failed, struct error *error)
{
    const uint64_t began_ns = monotonic_ns();
    const double earlier_s = spent_by(campaign, sharers);
    const double earlier_stalls_s = campaign->experiment->stalled_s;
    double seconds;
    struct stage *stage = calloc(1, sizeof(*stage));
    int err = 0;

    *failed = sharers->groups[0];
    if (!stage)
        return fail(error, -ENOMEM, "out of memory");
    stage->campaign = campaign;
    stage->group = sharers->groups[0];
    for (size_t i = 0; i < sharers->count; i++)
        stage->number = MAX(stage->number, runs_of(campaign->experiment, sharers->groups[i]));
    if (headway_of(campaign, stage->group)->spent_s <= 0)
        err = begin_group(stage, error);
    if (!err)
        err = use_layout(stage, sharers, error);
    seconds = seconds_since(began_ns) - (campaign->experiment->stalled_s - earlier_stalls_s);
    if (!err)
        keep_runs(stage, sharers, fmax(seconds - (spent_by(campaign, sharers) - earlier_s), 0));
    campaign->longest_layout_s = fmax(campaign->longest_layout_s, seconds);
    *failed = stage->group;
    free(stage);
    return err;
}
