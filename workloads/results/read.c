/* Reads results.json. Only a cell's names and figures have to be there. */
#include "prof/report/report.h"
#include "prof/report/saved.h"
#include "workloads/json.h"
#include "workloads/plan/lineup.h"
#include "workloads/results/results.h"

#include "base/text.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

#define RESULTS_MAX_BYTES (256 * MIB)

static void read_buckets(uint64_t buckets[HISTOGRAM_BUCKETS], const json_t *list)
{
    for (size_t i = 0; i < HISTOGRAM_BUCKETS; i++)
        buckets[i] = (uint64_t)MAX(json_integer_value(json_array_get(list, i)), 0);
}

static const struct heat *heat_from(const json_t *object, struct pool *pool)
{
    const json_t *bins = json_object_get(object, "bins");
    struct heat *heat = object ? pool_alloc(pool, sizeof(*heat)) : NULL;

    if (!heat)
        return NULL;
    heat->bins = MIN(json_array_size(bins), (size_t)METER_BINS);
    heat->first_bucket = (unsigned)MIN(count_at(object, "first_bucket"), HISTOGRAM_BUCKETS - 1U);
    heat->buckets = (unsigned)MIN(json_array_size(json_array_get(bins, 0)),
                                  HISTOGRAM_BUCKETS - heat->first_bucket);
    for (size_t i = 0; i < heat->bins; i++)
        read_buckets(heat->counts[i], json_array_get(bins, i));
    return heat;
}

/* An earlier measfs divided a run's turns into several batches. */
static void read_turns(struct run *run, const json_t *object)
{
    const json_t *batches = json_object_get(object, "batches");
    struct batch pair[2] = {0}, *next = &pair[1];

    for (size_t i = 0;
         json_unpack(json_array_get(batches, i), "[FFFF]", &next->all.amount, &next->all.seconds,
                     &next->after_itself.amount, &next->after_itself.seconds) == 0;
         i++)
        run->turns = pair[0] = batches_sum(pair, 2);
    json_unpack(json_object_get(object, "brief"), "[FF]", &run->turns.brief.amount,
                &run->turns.brief.seconds);
    run->turn_s = number_at(object, "seconds");
    if (run->turns.all.amount > 0 && run->turns.all.seconds > 0)
        run->rounds = count_at(object, "count");
}

static void read_measures(struct run *run, const json_t *record, const struct plan *plan)
{
    const json_t *work = json_object_get(record, "work");

    for (enum measure measure = MEASURE_CPU; measure < MEASURES && measure_name(plan, measure);
         measure++)
        run->measures[measure] = number_at(
            json_object_get(record, measure < MEASURE_FIRST_FIGURE ? "measures" : "figures"),
            measure_name(plan, measure));
    run->rounding = number_at(record, "rounding");
    run->disk_read_bytes = number_at(record, "disk_read_bytes");
    run->direct_write_bytes = number_at(record, "direct_write_bytes");
    run->work =
        (struct command_work){number_at(work, "called_bytes"), number_at(work, "served_bytes"),
                              flag_at(work, "all_served"), flag_at(work, "untouched")};
}

static struct effort effort_from(const json_t *object)
{
    const json_t *disk = json_object_get(object, "disk");

    return (struct effort){
        .seconds = number_at(object, "seconds"),
        .work = number_at(object, "work"),
        .bytes = number_at(object, "bytes"),
        .usage = {.load_cpu_s = number_at(object, "cpu_s"),
                  .own_code_s = number_at(object, "own_code_s"),
                  .model_cpu_s = number_at(object, "model_cpu_s"),
                  .crowded_s = number_at(object, "crowded_s")},
        .disk = {json_is_object(disk), number_at(disk, "read_bytes"),
                 number_at(disk, "written_bytes"), number_at(disk, "busy_s")},
    };
}

static void read_probes(struct run *run, const json_t *list, struct pool *pool)
{
    const size_t count = MIN(json_array_size(list), (size_t)MAX_PROBES);
    struct probe *probes = count ? pool_alloc(pool, count * sizeof(*probes)) : NULL;

    for (size_t i = 0; probes && i < count; i++) {
        const json_t *probe = json_array_get(list, i);

        probes[run->probe_count++] = (struct probe){
            fmin(fmax(number_at(probe, "rate"), 1), JOB_MAX_RATE), number_at(probe, "operations"),
            number_at(probe, "p99_ns"), number_at(probe, "excess")};
    }
    run->probes = probes;
}

static struct run run_from(double figure, const json_t *record, const struct plan *plan,
                           struct pool *pool)
{
    const json_t *timeline = json_object_get(record, "timeline");
    const json_t *latency = json_object_get(record, "latency");
    const json_t *predicted = json_object_get(record, "predicted_cost");
    struct run run = {
        .figure = figure,
        .phase = text_at(record, "phase"),
        .seconds = number_at(record, "seconds"),
        .effort = effort_from(json_object_get(record, "effort")),
        .transient_from_s = number_at(record, "transient_from_s"),
        .steady_from_s = number_at(record, "steady_from_s"),
        .never_settled = record && !flag_at(record, "settled"),
        .bin_s = number_at(record, "bin_s"),
        .bins = MIN(json_array_size(timeline), (size_t)METER_BINS),
        .latency = {count_at(latency, "count"), count_at(latency, "sum_ns"),
                    count_at(latency, "min_ns"), .max_ns = count_at(latency, "max_ns")},
        .heat = heat_from(json_object_get(record, "heat"), pool),
        .disturbances = texts_at(record, "disturbed", pool),
        .mount.predicted_cost =
            json_is_number(predicted) ? json_number_value(predicted) : (double)NAN,
        .mount.requests = number_at(record, "requests"),
        .mount.transport = text_at(record, "transport"),
        .mount.gcm_library = text_at(record, "gcm_library"),
        .mount.warnings = texts_at(record, "warnings", pool),
        .directory = text_at(record, "directory"),
    };

    for (size_t i = 0; i < run.bins; i++)
        run.timeline[i] = json_number_value(json_array_get(timeline, i));
    read_buckets(run.latency.buckets, json_object_get(latency, "buckets"));
    sub_buckets_from_json(&run.latency, json_object_get(latency, "sub_buckets"));
    read_measures(&run, record, plan);
    read_probes(&run, json_object_get(record, "probes"), pool);
    read_turns(&run, json_object_get(record, "slices"));
    for (enum cost_part part = 0; part < COST_PARTS; part++)
        run.mount.shares[part] = number_at(json_object_get(record, "shares"), cost_part_name(part));
    for (unsigned layer = PROF_FUSE; layer < PROF_LAYERS; layer++)
        run.mount.layer_s[layer] =
            number_at(json_object_get(record, "layer_s"), prof_layer_name(layer));
    return run;
}

/* Leaves out what only running needs, since that always comes from a draft. */
static struct group group_from(const json_t *cell)
{
    static const struct workload unknown = {.name = ""};
    const struct workload *workload =
        workload_named(flag_at(cell, "is_command") ? "command" : text_at(cell, "workload"));
    const json_t *set = json_object_get(cell, "parameters");
    const char *target = text_at(cell, "target");
    struct group group = {
        .name = text_at(cell, "workload"),
        .workload = workload ? workload : &unknown,
        .label = text_at(cell, *text_at(cell, "label") ? "label" : "workload"),
        .argument = text_at(cell, "argument"),
        .unit = text_at(cell, "unit"),
        .parameters = {count_at(set, "block_size"), count_at(set, "threads"),
                       count_at(set, "queue_depth"), count_at(set, "size"),
                       syncing_named(text_at(set, "sync")), caching_named(text_at(set, "cache")),
                       count_at(set, "rate"), count_at(set, "p99_ns")},
        .sets_its_pace = flag_at(cell, "sets_its_pace"),
        .wanted_size = count_at(cell, "wanted_size"),
        .target = {.name = target,
                   .directory = *target ? text_at(cell, "directory") : "",
                   .is_modelled = flag_at(cell, "modelled"),
                   .is_memory = flag_at(cell, "in_memory")},
    };

    /* Without a profile that can be read, only the comparison with the model is left out. */
    if (device_profile_from_json(&group.target.profile, json_object_get(cell, "profile"),
                                 &(struct error){""}) != 0)
        group.target.profile = (struct device_profile){0};
    return group;
}

static struct side side_from(const json_t *cell, size_t number)
{
    struct side side = side_called(text_at(cell, "variant"), NULL);

    side.cell = number;
    side.cipher = text_at(cell, "cipher");
    side.baselines[0] = text_at(cell, "baseline");
    side.baseline_count = *side.baselines[0] != '\0';
    side.filesystem = text_at(cell, "filesystem");
    side.setup = text_at(cell, "setup");
    side.works_in_place = flag_at(cell, "in_place");
    side.has_model_below = flag_at(cell, "model_below");
    side.condition = text_at(cell, "requires");
    side.needs_other_filesystem = flag_at(cell, "needs_other_filesystem");
    side.directory = text_at(cell, "directory");
    /* An earlier measfs did not look at that. */
    if (!json_object_get(cell, "needs_other_filesystem") && strcmp(side.baselines[0], "image") == 0)
        side.condition = "if its filesystem allows that";
    return side;
}

/* Adds the cell's side to the plan, and its group too if that is new. */
static int add_side(struct plan *plan, const json_t *cell, struct error *error)
{
    static const char *const names[] = {"workload", "target", "variant", "unit"};
    const size_t number = plan->cell_count++;
    struct group *const newest = &plan->groups[plan->group_count], *group = plan->groups;

    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (!string_at(cell, names[i]))
            return fail(error, -EINVAL, "\"cells[%zu].%s\" is missing", number, names[i]);
    *newest = group_from(cell);
    while (strcmp(group->label, newest->label) != 0 ||
           strcmp(group->target.name, newest->target.name) != 0)
        group++;
    plan->group_count += group == newest;
    if (group->side_count == MAX_SIDES)
        return fail(error, -EINVAL, "\"cells[%zu]\": a workload has at most %d sides on one target",
                    number, MAX_SIDES);
    group->sides[group->side_count++] = side_from(cell, number);
    return 0;
}

static int add_runs(struct experiment *experiment, size_t index, const json_t *object,
                    struct error *error)
{
    const json_t *figures = json_object_get(object, "runs");
    struct cell *cell = &experiment->cells[index];

    if (!json_is_array(figures) || json_array_size(figures) > MAX_RUNS)
        return fail(error, -EINVAL, "\"cells[%zu].runs\" must be a list of up to %d numbers", index,
                    MAX_RUNS);
    for (size_t i = 0; i < json_array_size(figures); i++) {
        const double figure = json_number_value(json_array_get(figures, i));
        const json_t *record = json_array_get(json_object_get(object, "trials"), i);
        struct run *run = pool_alloc(experiment->pool, sizeof(*run));

        /* A side may have no capacity at all. */
        if (!(figure >= (json_object_get(record, "probes") ? 0 : MIN_FIGURE) && figure < 1e15))
            return fail(error, -EINVAL, "\"cells[%zu].runs[%zu]\" must be a positive number", index,
                        i);
        if (!run)
            break;
        *run = run_from(figure, record, &experiment->plan, experiment->pool);
        cell->runs[cell->run_count++] = run;
    }
    return 0;
}

static const struct fact *facts_from(json_t *object, struct pool *pool)
{
    struct fact *facts = pool_alloc(pool, (json_object_size(object) + 1) * sizeof(*facts));
    void *at = json_object_iter(object);

    for (struct fact *fact = facts; fact && at; fact++, at = json_object_iter_next(object, at)) {
        const json_t *value = json_object_iter_value(at);

        *fact = (struct fact){json_object_iter_key(at), json_string_value(value),
                              json_number_value(value)};
    }
    return facts;
}

static void read_skipped(struct plan *plan, const json_t *list)
{
    plan->skipped_count = MIN(json_array_size(list), COUNT_OF(plan->skipped));
    for (size_t i = 0; i < plan->skipped_count; i++)
        plan->skipped[i] = (struct skipped){text_at(json_array_get(list, i), "side"),
                                            text_at(json_array_get(list, i), "why"),
                                            text_at(json_array_get(list, i), "where")};
}

static int read_experiment(struct experiment *experiment, json_t *root, struct error *error)
{
    const json_t *cells = json_object_get(root, "cells");
    const json_t *fingerprint = json_object_get(root, "fingerprint");
    const size_t count = json_array_size(cells);
    struct pool *pool = experiment->pool;
    int err = 0;

    if (number_at(root, "schema") != 1)
        return fail(error, -EINVAL, "\"schema\" must be 1");
    if (count == 0 || count > MAX_CELLS)
        return fail(error, -EINVAL, "\"cells\" must be a list of 1 to %d cells", MAX_CELLS);
    *experiment = (struct experiment){
        .pool = pool,
        .plan = {.draft.document = json_object_get(root, "plan"),
                 .groups = pool_alloc(pool, count * sizeof(struct group))},
        .command = text_at(root, "command"),
        .fingerprint = {text_at(fingerprint, "program"), text_at(fingerprint, "plan"),
                        text_at(fingerprint, "kernel")},
        .environment = facts_from(json_object_get(root, "environment"), pool),
        .cells = pool_alloc(pool, count * sizeof(struct cell)),
        .is_complete = !json_is_false(json_object_get(root, "complete")),
        .stalls = count_at(json_object_get(root, "stalls"), "count"),
        .stalled_s = number_at(json_object_get(root, "stalls"), "seconds"),
        .document = root,
    };
    err = pool_check(pool, error);
    read_skipped(&experiment->plan, json_object_get(root, "skipped"));
    for (size_t i = 0; !err && i < count; i++)
        err = add_side(&experiment->plan, json_array_get(cells, i), error);
    if (!err)
        plan_complete(&experiment->plan, pool);
    for (size_t i = 0; !err && i < count; i++)
        err = add_runs(experiment, i, json_array_get(cells, i), error);
    return err ? err : pool_check(pool, error);
}

int results_load(struct experiment *experiment, const char *path, struct error *error)
{
    json_t *root;
    const int err = json_load_object(path, RESULTS_MAX_BYTES, &root, error);

    if (err)
        return err;
    if (!pool_own(experiment->pool, root, release_json))
        return pool_check(experiment->pool, error);
    return fail_in(error, read_experiment(experiment, root, error), "%s", path);
}
