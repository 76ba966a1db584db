/*
 * Writes results.json. To json_pack(), "*" leaves out a key whose value is NULL and "?" makes it
 * null; json_real() gives NULL for NAN.
 */
#include "base/files.h"
#include "prof/report/report.h"
#include "workloads/json.h"
#include "workloads/results/analysis_json.h"
#include "workloads/results/results.h"

#include <string.h>

/* The formatter would part each key from its value. */
/* clang-format off */

static json_t *texts_json(struct texts texts)
{
    json_t *list = json_array();

    for (size_t i = 0; i < texts.count; i++)
        list = json_with_item(list, json_printable(texts.items[i]));
    return list;
}

static json_t *heat_json(const struct heat *heat)
{
    json_t *bins = json_array();

    for (size_t i = 0; i < heat->bins; i++)
        bins = json_with_item(bins, counts_json(heat->counts[i], heat->buckets));
    return json_pack("{si so}", "first_bucket", (int)heat->first_bucket, "bins", bins);
}

static json_t *mount_view_json(const struct mount_view *mount)
{
    json_t *layers = json_object();

    for (unsigned layer = PROF_FUSE; layer < PROF_LAYERS; layer++)
        layers = json_with(layers, prof_layer_name(layer), json_real(mount->layer_s[layer]));
    return json_pack("{so* so so sf ss ss so}",
                     "predicted_cost", json_real(mount->predicted_cost),
                     "shares", parts_json(mount->shares, 1),
                     "layer_s", layers,
                     "requests", mount->requests,
                     "transport", mount->transport,
                     "gcm_library", mount->gcm_library,
                     "warnings", texts_json(mount->warnings));
}

static json_t *turns_json(const struct run *run)
{
    const struct batch *turns = &run->turns;

    return json_pack("{sI sf s[[ffff]] s[ff]}",
                     "count", (json_int_t)run->rounds,
                     "seconds", run->turn_s,
                     "batches", turns->all.amount, turns->all.seconds,
                         turns->after_itself.amount, turns->after_itself.seconds,
                     "brief", turns->brief.amount, turns->brief.seconds);
}

static json_t *effort_json(const struct effort *effort)
{
    const struct disk_use *disk = &effort->disk;

    return json_pack("{sf sf sf sf sf sf sf so?}",
                     "seconds", effort->seconds,
                     "work", effort->work,
                     "bytes", effort->bytes,
                     "cpu_s", effort->usage.load_cpu_s,
                     "own_code_s", effort->usage.own_code_s,
                     "model_cpu_s", effort->usage.model_cpu_s,
                     "crowded_s", effort->usage.crowded_s,
                     "disk", disk->is_known ? json_pack("{sf sf sf}",
                                                        "read_bytes", disk->read_bytes,
                                                        "written_bytes", disk->written_bytes,
                                                        "busy_s", disk->busy_s)
                                            : NULL);
}

static json_t *measures_json(const struct run *run, const struct plan *plan)
{
    json_t *measures = json_object(), *figures = json_object();

    for (enum measure measure = MEASURE_CPU; measure < MEASURES && measure_name(plan, measure);
         measure++)
        json_object_set_new(measure < MEASURE_FIRST_FIGURE ? measures : figures,
                            measure_name(plan, measure), json_real(run->measures[measure]));
    return json_pack("{so so sf sf sf s{sf sf sb sb}}",
                     "measures", measures, "figures", figures, "rounding", run->rounding,
                     "disk_read_bytes", run->disk_read_bytes,
                     "direct_write_bytes", run->direct_write_bytes,
                     "work",
                         "called_bytes", run->work.called_bytes,
                         "served_bytes", run->work.served_bytes,
                         "all_served", run->work.is_all_served,
                         "untouched", run->work.is_untouched);
}

static json_t *probes_json(const struct run *run)
{
    json_t *list = json_array();

    for (const struct probe *at = run->probes; at < run->probes + run->probe_count; at++)
        list = json_with_item(list, json_pack("{sf sf sf sf}",
                                              "rate", at->rate, "operations", at->operations,
                                              "p99_ns", at->p99_ns, "excess", at->excess));
    return list;
}

static json_t *run_json(const struct run *run, const struct plan *plan, bool is_mounted)
{
    json_t *timeline = json_array(), *record;

    for (size_t i = 0; i < run->bins; i++)
        timeline = json_with_item(timeline, json_real(run->timeline[i]));
    record = json_pack("{sf so ss sb sf so sf sf so s{sI sI sI sI so so} so*}",
                       "seconds", run->seconds,
                       "slices", turns_json(run),
                       "phase", run->phase,
                       "settled", !run->never_settled,
                       "bin_s", run->bin_s,
                       "timeline", timeline,
                       "transient_from_s", run->transient_from_s,
                       "steady_from_s", run->steady_from_s,
                       "disturbed", texts_json(run->disturbances),
                       "latency",
                           "count", (json_int_t)run->latency.count,
                           "sum_ns", (json_int_t)run->latency.sum_ns,
                           "min_ns", (json_int_t)run->latency.min_ns,
                           "max_ns", (json_int_t)run->latency.max_ns,
                           "buckets", counts_json(run->latency.buckets, HISTOGRAM_BUCKETS),
                           "sub_buckets", sub_buckets_json(&run->latency),
                       "heat", run->heat ? heat_json(run->heat) : NULL);
    record = json_joined(record, measures_json(run, plan));
    record = json_with(record, "effort", effort_json(&run->effort));
    if (run->probe_count)
        record = json_with(record, "probes", probes_json(run));
    if (is_mounted)
        record = json_joined(record, mount_view_json(&run->mount));
    return json_with(record, "directory", json_printable(run->directory));
}

static json_t *unless_zero(uint64_t number)
{
    return number ? json_integer((json_int_t)number) : NULL;
}

static const char *unless_empty(const char *text)
{
    return *text ? text : NULL;
}

/* What all cells of a group have in common. */
static json_t *group_json(const struct group *group)
{
    const struct parameters *set = &group->parameters;
    const struct target *target = &group->target;

    return json_pack("{ss sb sb so so s{so* so* so* ss* so* ss so* so*} so* ss sb sb so*}",
                     "workload", group->name,
                     "is_command", group->workload->is_command,
                     "sets_its_pace", group->sets_its_pace,
                     "label", json_printable(group->label),
                     "unit", json_string(group->unit),
                     "parameters",
                         "block_size", unless_zero(set->block_size),
                         "threads", unless_zero(set->threads),
                         "queue_depth", unless_zero(set->queue_depth),
                         "sync", unless_empty(syncing_name(set->sync)),
                         "size", unless_zero(set->size),
                         "cache", caching_name(set->cache),
                         "rate", unless_zero(set->rate),
                         "p99_ns", unless_zero(set->objective_ns),
                     "wanted_size", unless_zero(group->wanted_size),
                     "target", target->name,
                     "modelled", target->is_modelled,
                     "in_memory", target->is_memory,
                     "profile", target->is_modelled ? device_profile_json(&target->profile) : NULL);
}

static json_t *cell_json(const struct experiment *experiment, const struct group *group,
                         const struct side *side)
{
    const struct cell *cell = cell_of(experiment, side);
    const bool is_modelled = group->target.is_modelled;
    const bool names_baseline = side->role == SIDE_SCHEME || side->role == SIDE_IMAGE;
    json_t *figures = json_array(), *records = json_array();

    for (size_t i = 0; i < cell->run_count; i++) {
        figures = json_with_item(figures, json_real(cell->runs[i]->figure));
        records = json_with_item(records,
                                 run_json(cell->runs[i], &experiment->plan, side->scheme->observe));
    }
    return json_joined(
        json_pack("{ss ss ss* ss* ss* ss* sb sb sb so so so so}",
                  "variant", side->name,
                  "cipher", side->cipher,
                  "baseline", names_baseline ? side->baselines[0] : NULL,
                  "setup", unless_empty(side->setup),
                  "filesystem", unless_empty(side->filesystem),
                  "requires", unless_empty(side->condition),
                  "needs_other_filesystem", side->needs_other_filesystem,
                  "in_place", side->works_in_place,
                  "model_below", side->has_model_below,
                  "runs", figures,
                  "trials", records,
                  "argument", json_printable(*side->command ? side->command : group->argument),
                  is_modelled ? "device" : "directory",
                      json_printable(is_modelled ? group->target.device : side->directory)),
        group_json(group));
}

static json_t *cells_json(const struct experiment *experiment)
{
    const struct plan *plan = &experiment->plan;
    json_t *cells = json_array();

    for (const struct group *group = plan->groups; group < plan->groups + plan->group_count;
         group++)
        for (size_t i = 0; i < group->side_count; i++)
            cells = json_with_item(cells, cell_json(experiment, group, &group->sides[i]));
    return cells;
}

static json_t *draft_json(const struct experiment *experiment)
{
    json_t *document = experiment->plan.draft.document, *draft = json_object(), *values;
    const char *key;

    json_object_foreach(document, key, values)
        draft = json_with(draft, key, strcmp(key, "note") == 0 ? json_incref(values)
                          : texts_json(texts_at(document, key, experiment->pool)));
    return draft;
}

/* Sums up the row's runs. */
static json_t *side_json(const struct row *row)
{
    const struct cell *cell = row->cell;
    struct evidence evidence = {0};
    struct stack stack;
    double seconds = 0;

    for (size_t i = 0; i < cell->run_count; i++) {
        evidence_add(&evidence, &cell->runs[i]->mount.evidence);
        seconds += cell->runs[i]->seconds;
    }
    evidence.command_s = seconds;
    stack_discover(&stack, "", cell->runs[0]->directory);
    return json_pack("{ss so ss ss ss ss sf sf so so*}",
                     "workload", row->group->name,
                     "label", json_printable(row->group->label),
                     "target", row->group->target.name,
                     "side", row->side->name,
                     "cache", caching_name(row->group->parameters.cache),
                     "unit", row->group->unit,
                     "throughput", row->throughput,
                     "seconds", seconds,
                     "stack", stack_json(&stack, NULL),
                     "stats", row->side->scheme->observe
                         ? json_pack("{si so}", "schema", 1, "evidence", evidence_json(&evidence))
                         : NULL);
}

/* It needs what a run does not save, so only an experiment that is never resumed has it. */
static json_t *summary_json(const struct analysis *analysis)
{
    const struct row *encrypted = NULL;
    const struct target *target;
    json_t *sides = json_array();

    for (const struct row *row = analysis->rows; row < analysis->rows + analysis->row_count;
         row++) {
        if (row->cell->run_count)
            sides = json_with_item(sides, side_json(row));
        if (row->cell->run_count && *row->side->cipher && !encrypted)
            encrypted = row;
    }
    if (!encrypted)
        return json_pack("{so}", "sides", sides);
    target = &encrypted->group->target;
    return json_pack("{ss ss s{ss sb} so}",
                     "cipher", encrypted->side->cipher,
                     "gcm_library", encrypted->cell->runs[0]->mount.gcm_library,
                     "device",
                         "name", target->is_modelled ? target->name : "source",
                         "modelled", target->is_modelled,
                     "sides", sides);
}

static json_t *skipped_json(const struct plan *plan)
{
    json_t *list = json_array();

    for (size_t i = 0; i < plan->skipped_count; i++)
        list = json_with_item(list, json_pack("{ss ss* so}", "side", plan->skipped[i].side,
                                              "where", unless_empty(plan->skipped[i].where),
                                              "why", json_printable(plan->skipped[i].why)));
    return list;
}

static json_t *experiment_json(const struct analysis *analysis)
{
    const struct experiment *experiment = analysis->experiment;
    json_t *environment = json_object(), *root;

    for (const struct fact *fact = experiment->environment; fact->name; fact++)
        environment = json_with(environment, fact->name, fact->text ? json_printable(fact->text)
                                                         : json_integer((json_int_t)fact->number));
    root = json_pack("{si sb s{sI sf} so s{ss ss ss} so so so so}",
                     "schema", 1,
                     "complete", experiment->is_complete,
                     "stalls", "count", (json_int_t)experiment->stalls,
                         "seconds", experiment->stalled_s,
                     "plan", draft_json(experiment),
                     "fingerprint",
                         "program", experiment->fingerprint.program,
                         "plan", experiment->fingerprint.plan,
                         "kernel", experiment->fingerprint.kernel,
                     "environment", environment,
                     "cells", cells_json(experiment),
                     "command", json_printable(experiment->command),
                     "skipped", skipped_json(analysis->plan));
    return analysis->plan->budget.has_long_runs ? root : json_joined(root, summary_json(analysis));
}

/* clang-format on */

static int dump(const struct analysis *analysis, bool is_brief, FILE *out)
{
    /* What was loaded keeps the keys that this program does not read. */
    json_t *loaded = analysis->experiment->document;
    json_t *root =
        json_with_analysis(loaded ? json_incref(loaded) : experiment_json(analysis), analysis);

    if (is_brief) {
        json_object_del(root, "cells");
        json_object_del(root, "plan");
        json_object_del(root, "fingerprint");
    }
    return results_dump(root, is_brief, out);
}

int results_write(const struct analysis *analysis, FILE *out)
{
    return dump(analysis, false, out);
}

int results_write_briefly(const struct analysis *analysis, FILE *out)
{
    return dump(analysis, true, out);
}

int results_write_skipped(const struct plan *plan, FILE *out)
{
    return results_dump(
        json_pack("{si s[] so}", "schema", 1, "comparisons", "skipped", skipped_json(plan)), true,
        out);
}

void results_spell_plan(const struct experiment *experiment,
                        int (*take)(const char *bytes, size_t size, void *context), void *context)
{
    json_t *plan = draft_json(experiment), *cells = cells_json(experiment);

    json_dump_callback(plan, take, context, JSON_SORT_KEYS);
    json_dump_callback(cells, take, context, JSON_SORT_KEYS);
    json_decref(plan);
    json_decref(cells);
}
