#include "workloads/experiment/run.h"

#include "base/clock.h"
#include "workloads/experiment/room.h"
#include "workloads/experiment/stopping.h"
#include "workloads/load/pattern.h"
#include "workloads/scheme/canary.h"
#include "workloads/scheme/catalog.h"
#include "workloads/scheme/folder.h"

#include <math.h>
#include <sys/statvfs.h>

/* Turns that prove too short spoil a layout. After this many runs, the later ones just get more. */
#define RUNS_ON_PROBATION 2

/* So does a stall of this share of the time for which one side works in it. */
#define SPOILING_STALL 0.01

/* A model needs a source that is faster than itself, so memory if that will do. */
static const char *place_for(const struct cell *cell, const struct plan *plan)
{
    const char *const memory = "/dev/shm", *temporary = getenv("TMPDIR");
    uint64_t needed = 256 * MIB;
    struct statvfs filesystem;

    if (!cell->target.is_modelled)
        return cell->target.directory;
    if (*plan->scratch)
        return plan->scratch;
    for (cell = cell->group; cell; cell = cell->next_in_group)
        needed += 2 * cell->parameters.size;
    if (access(memory, W_OK) == 0 && takes_direct_io(memory) && statvfs(memory, &filesystem) == 0 &&
        filesystem.f_bavail * filesystem.f_frsize > needed)
        return memory;
    return temporary ? temporary : "/var/tmp";
}

/* Stands for a number of the plan's seed. Numbers that are close give values that are not. */
static uint64_t seed_for(const struct plan *plan, uint64_t number)
{
    uint64_t state = plan->seed;

    state = random_next(&state) + number;
    return random_next(&state);
}

/* What a command or a hook is told. A parameter that the workload does not have is left out. */
static const char *const *environment_of(const struct cell *cell, struct pool *pool)
{
    const struct parameters *set = &cell->parameters;
    const struct {
        const char *name;
        const char *text;
        uint64_t number;
    } all[] = {{"SIDE", .text = cell->variant},       {"VARIANT", .text = cell->variant},
               {"CACHE", .text = set->cache},         {"SYNC", .text = set->sync},
               {"BLOCK_SIZE", "", set->block_size},   {"THREADS", "", set->threads},
               {"QUEUE_DEPTH", "", set->queue_depth}, {"SIZE", "", set->size}};
    const char **settings = pool_alloc(pool, (COUNT_OF(all) + 1) * sizeof(*settings));

    for (size_t i = 0, count = 0; settings && i < COUNT_OF(all); i++) {
        if (all[i].number)
            settings[count++] =
                pool_text(pool, "MEASFS_%s=%ju", all[i].name, (uintmax_t)all[i].number);
        else if (*all[i].text)
            settings[count++] = pool_text(pool, "MEASFS_%s=%s", all[i].name, all[i].text);
    }
    return settings;
}

static struct side side_of(struct cell *cell, const struct experiment *experiment)
{
    const struct plan *plan = &experiment->plan;
    const bool is_direct = strcmp(cell->parameters.cache, "direct") == 0;
    const bool is_cold = strcmp(cell->parameters.cache, "cold") == 0;
    const struct workload *workload = workload_named(cell->workload);
    const bool may_change_user = geteuid() == 0 && (workload->is_command || *plan->hooks.prepare);

    return (struct side){
        .name = *cell->cipher && plan->ciphers.count > 1
                    ? pool_text(experiment->pool, "%s %s", cell->variant, cell->cipher)
                    : cell->variant,
        .job = {.workload = workload,
                .argument = cell->argument,
                .argv = plan->argv,
                .environment = environment_of(cell, experiment->pool),
                .patterns = &plan->patterns,
                .prints_much = &cell->prints_much,
                .parameters = cell->parameters,
                .is_direct = is_direct,
                .is_cold = is_cold,
                /* Else a scheme whose blocks straddle pages would find half of them cached. */
                .stays_cold = is_cold && plan->schemes.count,
                .shuns_o_direct = must_use_cache(cell->group, plan),
                .seed = seed_for(plan, cell->run_count),
                .context = cell->context},
        .site = {.scheme = cell->scheme,
                 .place = place_for(cell, plan),
                 .settings = plan->schemes.count ? settings_in(cell->variant) : "",
                 .cipher = cell->cipher,
                 .device = cell->target.device,
                 /* Sampling in the kernel takes longer to end than a timed layout lasts. */
                 .options = pool_text(experiment->pool, "crypto=%s,transport=%s", plan->crypto,
                                      plan->is_timed ? "calibrated" : "auto"),
                 .image_bytes = cell->scheme->is_on_image ? room_in_image(cell->group, plan) : 0,
                 .is_direct = is_direct,
                 .is_shared = *plan->hooks.start || may_change_user},
        .hooks = plan->hooks,
        .pace = &cell->pace,
    };
}

int run_preparations(struct experiment *experiment, struct error *error)
{
    int err = 0;

    for (struct cell *cell = experiment->cells; !err && cell && experiment->plan.sides.count;
         cell = cell->next_in_group) {
        const struct side side = side_of(cell, experiment);

        err = side_prepare_place(&side, error);
    }
    return err;
}

/* The side that is laid out first can get the better part of a disk, so each is first in turn. */
static void choose_order(struct layout *layout, const struct plan *plan, size_t number)
{
    size_t order[MAX_SIDES];

    shuffle(order, layout->count, &(uint64_t){seed_for(plan, ~(number / layout->count))});
    for (size_t i = 0; i < layout->count; i++)
        layout->order[i] = order[(i + number) % layout->count];
}

static struct layout layout_for(const struct experiment *experiment, struct cell *group,
                                struct side sides[MAX_SIDES])
{
    const size_t number = group->run_count;
    struct layout layout = {.sides = sides};
    bool has_fuse = false;

    for (struct cell *cell = group; cell; cell = cell->next_in_group) {
        sides[layout.count] = side_of(cell, experiment);
        has_fuse |= is_on_fuse(sides[layout.count++].site.place);
    }
    choose_order(&layout, &experiment->plan, number);
    for (struct side *side = sides; side < sides + layout.count; side++) {
        side->is_beside_fuse = has_fuse;
        if (experiment->plan.sides.count)
            side->hooks.prepare = "";
    }
    return layout;
}

static int play(struct layout *layout, const struct cell *group, struct run **runs,
                struct pool *pool, struct error *error)
{
    const struct machine_use before = machine_use(&layout->daemons);
    const uint64_t started_ns = monotonic_ns();
    const int err = layout_play(layout, error);
    const double seconds = (double)(monotonic_ns() - started_ns) / NS_PER_S;
    struct machine_use others = machine_use(&layout->daemons);
    const struct cell *cell = group;
    double own_bytes = 0;

    if (err)
        return err;
    for (size_t i = 0; i < layout->count; i++, cell = cell->next_in_group) {
        runs[i] = run_observed(layout, &layout->sides[i], cell, pool, error);
        if (!runs[i] || fail_in(error, canary_check(&layout->sides[i].site, error), "%s",
                                layout->sides[i].name))
            return -EIO;
        own_bytes += fmax(runs[i]->bytes, runs[i]->mount.backing_bytes);
    }
    /* The time before the rounds went into warming up, with the same kind of work. */
    own_bytes *= seconds / layout->played_s;
    others.others_cpu_s -= before.others_cpu_s;
    others.disk_bytes -= before.disk_bytes;
    /* What a command moves without a mount is not known. */
    if (group->target.is_modelled || (own_bytes <= 0 && layout->sides->job.workload->is_external))
        others.disk_bytes = 0;
    for (size_t i = 0; i < layout->count; i++)
        runs[i]->disturbances = disturbances_of(others, seconds, own_bytes, pool);
    return pool_check(pool, error);
}

/* Returns the first of the errors. */
static int end_layout(struct layout *layout, struct cell *group, const struct plan *plan, int err,
                      struct error *error)
{
    struct error later;

    if (err) {
        layout_tear_down(layout, &later);
        return err;
    }
    if (plan->schemes.count && layout->sides->job.workload->is_external)
        room_learn(group, layout->sides->site.top.text);
    return layout_tear_down(layout, error);
}

static int use_layout(struct layout *layout, struct cell *group, struct run **runs,
                      const struct experiment *experiment, struct error *error)
{
    const uint64_t started_ns = monotonic_ns();
    int err =
        experiment->plan.schemes.count ? room_check_group(group, &experiment->plan, error) : 0;

    if (err)
        return err;
    err = layout_set_up(layout, error);
    size_layout(layout, experiment, (double)(monotonic_ns() - started_ns) / NS_PER_S);
    if (!err)
        err = play(layout, group, runs, experiment->pool, error);
    return end_layout(layout, group, &experiment->plan, err, error);
}

/* One turn of the first side, which is the bare directory, shows how much room the load needs. */
static int find_room(const struct experiment *experiment, struct cell *group, struct error *error)
{
    struct side side = side_of(group, experiment);
    struct layout layout = {.sides = &side, .count = 1, .min_rounds = 1};
    int err = room_check_group(group, &experiment->plan, error);

    if (err)
        return err;
    side.pace = &(struct side_pace){0};
    err = layout_set_up(&layout, error);
    if (!err)
        err = layout_play(&layout, error);
    return end_layout(&layout, group, &experiment->plan, err, error);
}

/* What has to precede a group's first layout. */
static int begin_group(const struct experiment *experiment, struct cell *group, struct error *error)
{
    for (const struct cell *cell = group; cell; cell = cell->next_in_group)
        if (cell->scheme->is_scratch && (cell == group || experiment->plan.sides.count))
            schemes_sweep(place_for(cell, &experiment->plan));
    return experiment->plan.schemes.count && !room_is_known(group)
               ? find_room(experiment, group, error)
               : 0;
}

int run_group(struct experiment *experiment, struct cell *group, struct stall_watch *watch,
              struct error *error)
{
    const uint64_t started_ns = monotonic_ns();
    struct run *runs[MAX_SIDES] = {0};
    struct side_pace paces[MAX_SIDES];
    struct side sides[MAX_SIDES];
    struct layout layout;
    double seconds, stalled_s;
    int err = group->spent_s > 0 ? 0 : begin_group(experiment, group, error);

    if (err)
        return err;
    layout = layout_for(experiment, group, sides);
    for (size_t i = 0; i < layout.count; i++)
        paces[i] = *sides[i].pace;
    err = use_layout(&layout, group, runs, experiment, error);
    stalled_s = stall_watch_take(watch);
    seconds = fmax((double)(monotonic_ns() - started_ns) / NS_PER_S - stalled_s, 0);
    group->spent_s += seconds;
    if (!err && stalled_s * (double)layout.count > SPOILING_STALL * layout.played_s) {
        experiment->stalls++;
        experiment->stalled_s += stalled_s;
        for (size_t i = 0; i < layout.count; i++)
            *sides[i].pace = paces[i];
        return 0;
    }
    if (err || (layout.had_short_turns && group->run_count < RUNS_ON_PROBATION))
        return err;
    /* All cells get their run or none does, so that their runs stay pairs. */
    for (size_t i = 0; i < layout.count; i++, group = group->next_in_group)
        group->runs[group->run_count++] = runs[i];
    return 0;
}
