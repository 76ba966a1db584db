#include "workloads/experiment/sizing.h"

#include "base/clock.h"
#include "workloads/experiment/room.h"
#include "workloads/scheme/catalog.h"
#include "workloads/scheme/folder.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

/*
 * However slow the device, a pass has to outlast its read-ahead and any credit of a throttle. A
 * file also has what the device writes in this time, beside which one flush's fixed cost is small.
 * That was up to 40 ms on a virtual disk. Only so much is added, since the schemes have to write
 * it too, and they do not get faster with the device.
 */
#define LEAST_WANTED_BYTES (64 * MIB)
#define PASS_S             0.2
#define MOST_ADDED_BYTES   (192 * MIB)
#define MOST_BYTES         (2048 * MIB)

/* Every size is a multiple of the largest block. This is also the least that measfs makes do with.
 */
#define STEP_BYTES JOB_MAX_BLOCK_BYTES

/* Making the files for one caller and for many is to take half of the least runs' time at most. */
#define SETS_OF_FILES  2
#define SHARE_FOR_DATA 0.5

/* Each refusal for lack of room syncs the filesystem, so a size shrinks in large steps. */
#define CUT_SHARE 0.75

/* The probe grows fourfold until a pass takes this long. */
#define FIRST_PROBE_BYTES (4 * MIB)
#define LAST_PROBE_BYTES  (256 * MIB)
#define LONG_PROBE_S      0.04

/* However fast the device, a scheme in user space makes new files no faster than about this. */
#define MOST_LAYOUT_BYTES_PER_S 400e6

/* A stacked filesystem has its data in the page cache above it, and in that below. */
#define CACHED_COPIES 2

/* A turn seldom reaches more, even on a very fast disk. */
#define MOST_CACHED_BYTES (2048 * MIB)

/* Overwrites a new file and flushes it, as the workload seq-write does. */
static int time_one_pass(const struct site *site, uint64_t bytes, struct pass_outcome *outcome)
{
    const struct job job = {
        .workload = workload_named("seq-write"),
        .parameters = {MIB, 1, 1, bytes, SYNCING_END, .cache = CACHING_WARM},
        .duration_ns = NS_PER_S,
    };
    int err;

    folder_empty(site->top.text, NULL);
    err = job_prepare(&job, site->top.text);
    if (!err)
        err = site->scheme->flush(site);
    return err ? err : job_run(&job, site->top.text, outcome);
}

static int probe(const struct side *side, double *bytes_per_s, struct error *error)
{
    struct site site = {.scheme = &directory_scheme, .place = side->directory};
    struct pass_outcome outcome = {0};
    int err;

    schemes_sweep(site.place);
    err = site.scheme->make(&site, error);
    for (uint64_t bytes = FIRST_PROBE_BYTES; !err; bytes *= 4) {
        err = time_one_pass(&site, bytes, &outcome);
        if (err)
            fail_errno(error, err, "while finding how fast %s is", site.place);
        if ((double)outcome.ns >= LONG_PROBE_S * NS_PER_S || bytes == LAST_PROBE_BYTES ||
            folder_room(site.place) < 4.0 * (double)bytes)
            break;
    }
    site.scheme->remove(&site);
    *bytes_per_s = (double)outcome.bytes * NS_PER_S / fmax((double)outcome.ns, 1);
    return fail_in(error, err, "%s", side->name);
}

/* Of the slowest of the group's directories. A model's files are made before it is switched on. */
static int find_speed(const struct group *group, double *bytes_per_s, struct error *error)
{
    int err = 0;

    *bytes_per_s = HUGE_VAL;
    for (size_t i = 0; !err && !group->target.is_modelled && i < group->side_count; i++) {
        const struct side *side = &group->sides[i];
        double own = HUGE_VAL;

        if (i == 0 || strcmp(side->directory, side[-1].directory) != 0)
            err = probe(side, &own, error);
        *bytes_per_s = fmin(*bytes_per_s, own);
    }
    return err;
}

static bool lacks_size(const struct group *group)
{
    return group->workload->has_one_file && group->parameters.size == 0;
}

static uint64_t in_steps(double bytes)
{
    return (uint64_t)fmax(round(bytes / STEP_BYTES), 1) * STEP_BYTES;
}

/* For how long one side may write its files, in the time that the groups on a target have. */
static double layout_s_of(const struct plan *plan, const struct group *first)
{
    const struct budget *budget = &plan->budget;
    double groups = 0;

    if (budget->has_long_runs)
        return HUGE_VAL;
    for (const struct group *group = first; group < plan->groups + plan->group_count; group++)
        groups += strcmp(group->target.name, first->target.name) == 0;
    return SHARE_FOR_DATA * groups * budget->limit_s / fmin(groups, SETS_OF_FILES) /
           (double)budget->least_runs / (double)first->side_count;
}

/* Each thread that works in order has a file, and a start-up, of its own. */
static uint64_t wanted_size_of(const struct group *group, double bytes_per_s)
{
    const struct workload *workload = group->workload;
    const double files =
        workload->pass_of && !workload->is_random ? (double)group->parameters.threads : 1;
    /* A model has no cost of starting up that would grow with its speed. */
    const double written =
        group->target.is_modelled ? 0 : fmin(PASS_S * bytes_per_s, MOST_ADDED_BYTES);

    return in_steps(fmin(files * LEAST_WANTED_BYTES + written, MOST_BYTES));
}

/* The room is checked for twice the data, since a database also has its log. */
static uint64_t cut_to_room(const struct plan *plan, const struct group *group, uint64_t size)
{
    struct error ignored;

    while (size > STEP_BYTES && room_check(plan, group, 2.0 * (double)size, &ignored) != 0)
        size = MIN(size - STEP_BYTES, in_steps(CUT_SHARE * (double)size));
    return size;
}

/* All groups on a target have the same limit, so that they can share their files. */
static int size_target(struct plan *plan, struct group *first, struct error *error)
{
    double bytes_per_s;
    const int err = find_speed(first, &bytes_per_s, error);
    uint64_t most;

    if (err)
        return err;
    most = in_steps(
        fmin(layout_s_of(plan, first) * fmin(bytes_per_s, MOST_LAYOUT_BYTES_PER_S), MOST_BYTES));
    for (struct group *group = first; group < plan->groups + plan->group_count; group++) {
        if (lacks_size(group) && strcmp(group->target.name, first->target.name) == 0) {
            group->wanted_size = wanted_size_of(group, bytes_per_s);
            group->parameters.size = cut_to_room(plan, group, MIN(group->wanted_size, most));
        }
    }
    return 0;
}

/*
 * While a hypervisor takes back what a layout has freed, its disk can stall for 20 ms and more.
 * That is nothing to a throughput, but it would be the p99 of whichever side had its turn.
 */
static uint64_t page_cache_bytes_in(const struct group *group)
{
    const uint64_t bytes = CACHED_COPIES * group->parameters.size;

    if (has_arrivals(&group->parameters))
        return group->side_count * bytes;
    return group->workload->pass_of && group->parameters.cache == CACHING_COLD ? bytes : 0;
}

uint64_t page_cache_bytes_of(const struct plan *plan)
{
    uint64_t bytes = 0;

    for (size_t i = 0; i < plan->group_count; i++)
        bytes = MAX(bytes, page_cache_bytes_in(&plan->groups[i]));
    return MIN(bytes, MOST_CACHED_BYTES);
}

int size_data(struct plan *plan, struct error *error)
{
    int err = 0;

    for (size_t i = 0; !err && i < plan->group_count; i++)
        if (lacks_size(&plan->groups[i]))
            err = size_target(plan, &plan->groups[i], error);
    return err;
}
