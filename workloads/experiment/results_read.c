/* Reads results.json. Only a cell's names and figures have to be there. */
#include "base/files.h"
#include "workloads/experiment/document.h"
#include "workloads/experiment/results.h"

#include "base/text.h"
#include "prof/report/report.h"
#include "prof/report/saved.h"

#include <math.h>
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
    read_turns(&run, json_object_get(record, "slices"));
    for (enum cost_part part = 0; part < COST_PARTS; part++)
        run.mount.shares[part] = number_at(json_object_get(record, "shares"), cost_part_name(part));
    for (unsigned layer = PROF_FUSE; layer < PROF_LAYERS; layer++)
        run.mount.layer_s[layer] =
            number_at(json_object_get(record, "layer_s"), prof_layer_name(layer));
    return run;
}

/* Leaves out what only running needs, since that always comes from a plan. */
static struct cell cell_from(const json_t *object)
{
    const json_t *parameters = json_object_get(object, "parameters");

    return (struct cell){
        .workload = text_at(object, "workload"),
        .label = text_at(object, "label"),
        .unit = text_at(object, "unit"),
        .parameters = {count_at(parameters, "block_size"), count_at(parameters, "threads"),
                       count_at(parameters, "queue_depth"), count_at(parameters, "size"),
                       text_at(parameters, "sync"), text_at(parameters, "cache")},
        .target.name = text_at(object, "target"),
        .target.is_modelled = flag_at(object, "modelled"),
        .target.directory = text_at(object, "directory"),
        .variant = text_at(object, "variant"),
        .cipher = text_at(object, "cipher"),
        .baseline = text_at(object, "baseline"),
        .setup = text_at(object, "setup"),
        .works_in_place = flag_at(object, "in_place"),
    };
}

static int add_cell(struct experiment *experiment, const json_t *object, struct error *error)
{
    static const char *const names[] = {"workload", "target", "variant", "unit"};
    const json_t *figures = json_object_get(object, "runs");
    const size_t index = experiment->cell_count++;
    struct cell *cell = &experiment->cells[index];

    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (!string_at(object, names[i]))
            return fail(error, -EINVAL, "\"cells[%zu].%s\" is missing", index, names[i]);
    if (!json_is_array(figures) || json_array_size(figures) > MAX_RUNS)
        return fail(error, -EINVAL, "\"cells[%zu].runs\" must be a list of up to %d numbers", index,
                    MAX_RUNS);
    *cell = cell_from(object);
    for (size_t i = 0; i < json_array_size(figures); i++) {
        const double figure = json_number_value(json_array_get(figures, i));
        struct run *run = pool_alloc(experiment->pool, sizeof(*run));

        if (!(figure >= MIN_FIGURE && figure < 1e15))
            return fail(error, -EINVAL, "\"cells[%zu].runs[%zu]\" must be a positive number", index,
                        i);
        if (!run)
            break;
        *run = run_from(figure, json_array_get(json_object_get(object, "trials"), i),
                        &experiment->plan, experiment->pool);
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

static void read_skipped(struct experiment *experiment, const json_t *list)
{
    experiment->skipped_count = MIN(json_array_size(list), COUNT_OF(experiment->skipped));
    for (size_t i = 0; i < experiment->skipped_count; i++)
        experiment->skipped[i] = (struct skipped){text_at(json_array_get(list, i), "side"),
                                                  text_at(json_array_get(list, i), "why")};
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
        .plan = plan_from_document(json_object_get(root, "plan"), pool),
        .command = text_at(root, "command"),
        .fingerprint = {text_at(fingerprint, "program"), text_at(fingerprint, "plan"),
                        text_at(fingerprint, "kernel")},
        .environment = facts_from(json_object_get(root, "environment"), pool),
        .cells = pool_alloc(pool, (count + 1) * sizeof(struct cell)),
        .is_complete = !json_is_false(json_object_get(root, "complete")),
        .stalls = count_at(json_object_get(root, "stalls"), "count"),
        .stalled_s = number_at(json_object_get(root, "stalls"), "seconds"),
        .document = root,
    };
    read_skipped(experiment, json_object_get(root, "skipped"));
    for (size_t i = 0; !err && experiment->cells && i < count; i++)
        err = add_cell(experiment, json_array_get(cells, i), error);
    return err ? err : pool_check(pool, error);
}

int results_load(struct experiment *experiment, const char *path, struct error *error)
{
    json_t *root;
    const int err = json_load_object(path, RESULTS_MAX_BYTES, &root, error);

    if (err)
        return err;
    if (!pool_own(experiment->pool, root, document_release))
        return pool_check(experiment->pool, error);
    return fail_in(error, read_experiment(experiment, root, error), "%s", path);
}
