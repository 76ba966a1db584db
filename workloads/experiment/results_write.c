/*
 * Writes results.json. To json_pack(), "*" leaves out a key whose value is NULL and "?" makes it
 * null; json_real() gives NULL for NAN.
 */
#include "base/files.h"
#include "prof/report/report.h"
#include "workloads/experiment/document.h"
#include "workloads/experiment/results.h"
#include "workloads/experiment/stopping.h"
#include "workloads/report/words.h"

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
    const struct work all = run->turns.all, after_itself = run->turns.after_itself;

    return json_pack("{sI sf s[[ffff]]}", "count", (json_int_t)run->rounds, "seconds", run->turn_s,
                     "batches", all.amount, all.seconds, after_itself.amount, after_itself.seconds);
}

static json_t *measures_json(const struct run *run, const struct plan *plan)
{
    json_t *measures = json_object(), *figures = json_object();

    for (enum measure measure = MEASURE_CPU; measure < MEASURES && measure_name(plan, measure);
         measure++)
        json_object_set_new(measure < MEASURE_FIRST_FIGURE ? measures : figures,
                            measure_name(plan, measure), json_real(run->measures[measure]));
    return json_pack("{so so sf s{sf sf sb sb}}",
                     "measures", measures, "figures", figures, "rounding", run->rounding,
                     "work",
                         "called_bytes", run->work.called_bytes,
                         "served_bytes", run->work.served_bytes,
                         "all_served", run->work.is_all_served,
                         "untouched", run->work.is_untouched);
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
    if (is_mounted)
        record = json_joined(record, mount_view_json(&run->mount));
    return json_with(record, "directory", json_printable(run->directory));
}

static json_t *unless_zero(uint64_t number)
{
    return number ? json_integer((json_int_t)number) : NULL;
}

static json_t *cell_json(const struct cell *cell, const struct plan *plan)
{
    const struct target *target = &cell->target;
    json_t *figures = json_array(), *records = json_array();

    for (size_t i = 0; i < cell->run_count; i++) {
        figures = json_with_item(figures, json_real(cell->runs[i]->figure));
        records = json_with_item(records, run_json(cell->runs[i], plan, cell->scheme->observe));
    }
    return json_pack("{ss ss sb so so ss so so ss s{so* so* so* ss* so* ss} ss sb so so*}",
                     "variant", cell->variant,
                     "cipher", cell->cipher,
                     "in_place", cell->works_in_place,
                     "runs", figures,
                     "trials", records,
                     "workload", cell->workload,
                     "label", json_printable(cell->label),
                     "argument", json_printable(cell->argument),
                     "unit", cell->unit,
                     "parameters",
                         "block_size", unless_zero(cell->parameters.block_size),
                         "threads", unless_zero(cell->parameters.threads),
                         "queue_depth", unless_zero(cell->parameters.queue_depth),
                         "sync", *cell->parameters.sync ? cell->parameters.sync : NULL,
                         "size", unless_zero(cell->parameters.size),
                         "cache", cell->parameters.cache,
                     "target", target->name,
                     "modelled", target->is_modelled,
                     target->is_modelled ? "device" : "directory",
                         json_printable(target->is_modelled ? target->device : target->directory),
                     "profile", target->is_modelled ? device_profile_json(&target->profile) : NULL);
}

static json_t *cells_json(const struct experiment *experiment)
{
    json_t *cells = json_array();

    for (const struct cell *cell = experiment->cells; cell->workload; cell++)
        cells = json_with_item(cells, cell_json(cell, &experiment->plan));
    return cells;
}

static json_t *plan_json(const struct experiment *experiment)
{
    json_t *plan = json_object(), *values;
    const char *key;

    json_object_foreach((json_t *)experiment->plan.document, key, values)
        plan = json_with(plan, key, strcmp(key, "note") == 0 ? json_incref(values)
                         : texts_json(plan_values(&experiment->plan, key, experiment->pool)));
    return plan;
}

/* Sums up the cell's runs. */
static json_t *side_json(const struct cell *cell)
{
    struct evidence evidence = {0};
    struct stack stack;
    double seconds = 0;

    for (size_t i = 0; i < cell->run_count; i++) {
        evidence_add(&evidence, &cell->runs[i]->mount.evidence);
        seconds += cell->runs[i]->seconds;
    }
    evidence.command_s = seconds;
    stack_discover(&stack, "", cell->runs[0]->directory);
    return json_pack("{ss so ss ss ss sf sf so so*}",
                     "workload", cell->workload,
                     "label", json_printable(cell->label),
                     "side", cell->variant,
                     "cache", cell->parameters.cache,
                     "unit", cell->unit,
                     "throughput", cell->throughput,
                     "seconds", seconds,
                     "stack", stack_json(&stack, NULL),
                     "stats", cell->scheme->observe
                         ? json_pack("{si so}", "schema", 1, "evidence", evidence_json(&evidence))
                         : NULL);
}

/* What is said of a timed plan as a whole. Such a plan is never resumed, so it has all of this. */
static json_t *summary_json(const struct experiment *experiment)
{
    const struct cell *encrypted = NULL;
    json_t *sides = json_array();

    for (const struct cell *cell = experiment->cells; cell->workload; cell++) {
        if (cell->run_count)
            sides = json_with_item(sides, side_json(cell));
        if (cell->run_count && *cell->cipher && !encrypted)
            encrypted = cell;
    }
    if (!encrypted)
        return json_pack("{so}", "sides", sides);
    return json_pack("{ss ss s{ss sb} so}",
                     "cipher", encrypted->cipher,
                     "gcm_library", encrypted->runs[0]->mount.gcm_library,
                     "device",
                         "name", encrypted->target.is_modelled ? encrypted->target.name : "source",
                         "modelled", encrypted->target.is_modelled,
                     "sides", sides);
}

static json_t *experiment_json(const struct experiment *experiment)
{
    json_t *environment = json_object(), *root;

    for (const struct fact *fact = experiment->environment; fact->name; fact++)
        environment = json_with(environment, fact->name, fact->text ? json_string(fact->text)
                                                         : json_integer((json_int_t)fact->number));
    root = json_pack("{si sb s{sI sf} so s{ss ss ss} so so so}",
                     "schema", 1,
                     "complete", experiment->is_complete,
                     "stalls", "count", (json_int_t)experiment->stalls,
                         "seconds", experiment->stalled_s,
                     "plan", plan_json(experiment),
                     "fingerprint",
                         "program", experiment->fingerprint.program,
                         "plan", experiment->fingerprint.plan,
                         "kernel", experiment->fingerprint.kernel,
                     "environment", environment,
                     "cells", cells_json(experiment),
                     "command", json_printable(experiment->command));
    return experiment->plan.is_timed ? json_joined(root, summary_json(experiment)) : root;
}

static json_t *mean_json(const struct cell *cell)
{
    const struct interval ci95 = cell->ci95;

    return json_pack("{so? so? sb}",
                     "mean", cell->run_count ? json_real(cell->sample.mean) : NULL,
                     "ci95", cell->run_count > 1 ? json_pack("[ff]", ci95.low, ci95.high) : NULL,
                     "precise", cell->is_precise);
}

json_t *paired_cost_json(const struct paired_cost *paired, const double *shares)
{
    const struct interval ci95 = paired->ci95;

    return json_pack("{so? so? sb so? ss* so*}",
                     "cost", json_real(paired->cost),
                     "ci95", json_pack("[ff]", ci95.low, ci95.high),
                     "carry_over", paired->has_carry_over,
                     "cost_without_carry_over",
                         paired->has_carry_over ? json_real(paired->cost_alone) : NULL,
                     "crypto", shares ? exposure_name(exposure_between(ci95.low, ci95.high)) : NULL,
                     "parts", shares ? parts_json(shares, paired->cost) : NULL);
}

static json_t *ratios_json(const struct comparison *comparison, const struct plan *plan)
{
    json_t *ratios = json_object(), *figures = json_object();

    for (enum measure measure = 0; measure < MEASURES; measure++) {
        const struct ratio ratio = comparison->ratios[measure];

        if (ratio.value > 0)
            json_object_set_new(measure < MEASURE_FIRST_FIGURE ? ratios : figures,
                                measure_name(plan, measure),
                                json_pack("{sf s[ff]}", "ratio", ratio.value,
                                          "ci95", ratio.ci95.low, ratio.ci95.high));
    }
    if (json_object_size(figures))
        json_object_set(ratios, "figures", figures);
    json_decref(figures);
    return ratios;
}

static json_t *comparison_json(const struct comparison *comparison, const struct plan *plan)
{
    const struct cell *cell = comparison->side;
    json_t *row = json_joined(
        json_pack("{ss so ss sb ss ss ss ss ss sf sf sI sI sf so? sf so? sf sb ss*}",
                  "workload", cell->workload,
                  "label", json_printable(label_of(cell)),
                  "target", cell->target.name,
                  "modelled", cell->target.is_modelled,
                  "variant", cell->variant,
                  "side", cell->variant,
                  "cipher", cell->cipher,
                  "baseline", comparison->baseline->variant,
                  "unit", cell->unit,
                  "baseline_throughput", comparison->baseline->throughput,
                  "throughput", cell->throughput,
                  "pairs", (json_int_t)comparison->pairs,
                  "layouts", (json_int_t)layouts_of(cell),
                  "slice_s", cell->runs[cell->run_count - 1]->turn_s,
                  "ratio", json_real(1 - comparison->paired.cost),
                  "p", comparison->paired.p,
                  "predicted_cost", json_real(comparison->predicted_cost),
                  "p_adjusted", comparison->p_adjusted,
                  "significant", comparison->is_significant,
                  "no_verdict", comparison->doubt ? doubt_words(comparison).text : NULL),
        paired_cost_json(&comparison->paired,
                         comparison->prices_encryption ? comparison->shares : NULL));

    return json_joined(row, ratios_json(comparison, plan));
}

/* clang-format on */

static json_t *with_analysis(json_t *root, const struct experiment *experiment)
{
    static const char *const gate_names[] = {
        [GATE_UNDER] = "under", [GATE_UNDECIDED] = "undecided", [GATE_OVER] = "over"};
    json_t *cells = json_object_get(root, "cells");
    json_t *comparisons = json_array(), *overheads = json_array();
    int failed = 0;

    for (size_t i = 0; i < experiment->cell_count; i++)
        failed |=
            json_object_update_new(json_array_get(cells, i), mean_json(&experiment->cells[i]));
    for (size_t i = 0; i < experiment->comparison_count; i++)
        failed |=
            json_array_append_new(i < experiment->cost_count ? comparisons : overheads,
                                  comparison_json(experiment->comparisons[i], &experiment->plan));
    root =
        json_joined(root, json_pack("{so so}", "comparisons", comparisons, "overheads", overheads));
    if (experiment->plan.has_gate)
        root = json_with(root, "gate", json_string(gate_names[gate_of(experiment)]));
    return failed ? json_joined(root, NULL) : root;
}

static int dump(const struct experiment *experiment, bool is_brief, FILE *out)
{
    const size_t flags =
        (is_brief ? JSON_INDENT(2) : JSON_COMPACT) | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(12);
    /* What was loaded keeps the keys that this program does not read. */
    json_t *root =
        experiment->document ? json_incref(experiment->document) : experiment_json(experiment);
    int err;

    if (experiment->cells[0].group)
        root = with_analysis(root, experiment);
    if (is_brief) {
        json_object_del(root, "cells");
        json_object_del(root, "plan");
        json_object_del(root, "fingerprint");
    }
    err = json_dumpf(root, out, flags) != 0 || fputc('\n', out) < 0 ? -EIO : 0;
    json_decref(root);
    return err;
}

int results_write(const struct experiment *experiment, FILE *out)
{
    return dump(experiment, false, out);
}

int results_write_briefly(const struct experiment *experiment, FILE *out)
{
    return dump(experiment, true, out);
}

void results_spell_plan(const struct experiment *experiment,
                        int (*take)(const char *bytes, size_t size, void *context), void *context)
{
    json_t *plan = plan_json(experiment), *cells = cells_json(experiment);

    json_dump_callback(plan, take, context, JSON_SORT_KEYS);
    json_dump_callback(cells, take, context, JSON_SORT_KEYS);
    json_decref(plan);
    json_decref(cells);
}

int results_save(const struct experiment *experiment, int dir_fd, const char *name,
                 results_writer *write)
{
    char partial[NAME_MAX];
    FILE *out;
    int fd, err;

    snprintf(partial, sizeof(partial), ".%s.partial", name);
    fd = openat(dir_fd, partial, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0666);
    if (fd < 0)
        return -errno;
    out = fdopen(fd, "w");
    err = out ? write(experiment, out) : close_after(fd, -ENOMEM);
    if (!err && (fflush(out) != 0 || ferror(out) || fsync(fd) != 0 ||
                 renameat(dir_fd, partial, dir_fd, name) != 0))
        err = errno ? -errno : -EIO;
    if (out)
        fclose(out);
    if (err)
        unlinkat(dir_fd, partial, 0);
    return err;
}
