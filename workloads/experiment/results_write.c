/*
 * Writes results.json. To json_pack(), "*" leaves out a key whose value is NULL and "?" makes it
 * null; json_real() gives NULL for NAN.
 */
#include "base/files.h"
#include "prof/report/report.h"
#include "workloads/experiment/document.h"
#include "workloads/experiment/results.h"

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
    return json_pack("{ss ss ss* ss* sb so so ss so so ss s{so* so* so* ss* so* ss} ss sb so so*}",
                     "variant", cell->variant,
                     "cipher", cell->cipher,
                     "baseline", *cell->baseline ? cell->baseline : NULL,
                     "setup", *cell->setup ? cell->setup : NULL,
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

static json_t *skipped_json(const struct experiment *experiment)
{
    json_t *list = json_array();

    for (size_t i = 0; i < experiment->skipped_count; i++)
        list = json_with_item(list, json_pack("{ss so}", "side", experiment->skipped[i].side,
                                              "why", json_printable(experiment->skipped[i].why)));
    return list;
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
    if (experiment->plan.schemes.count)
        root = json_with(root, "skipped", skipped_json(experiment));
    return experiment->plan.is_timed ? json_joined(root, summary_json(experiment)) : root;
}

/* clang-format on */

/* Takes over `root`. */
static int dump_root(json_t *root, bool is_brief, FILE *out)
{
    const size_t flags =
        (is_brief ? JSON_INDENT(2) : JSON_COMPACT) | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(12);
    const int err = json_dumpf(root, out, flags) != 0 || fputc('\n', out) < 0 ? -EIO : 0;

    json_decref(root);
    return err;
}

static int dump(const struct experiment *experiment, bool is_brief, FILE *out)
{
    /* What was loaded keeps the keys that this program does not read. */
    json_t *root =
        experiment->document ? json_incref(experiment->document) : experiment_json(experiment);

    if (experiment->cells[0].group)
        root = json_with_analysis(root, experiment);
    if (is_brief) {
        json_object_del(root, "cells");
        json_object_del(root, "plan");
        json_object_del(root, "fingerprint");
    }
    return dump_root(root, is_brief, out);
}

int results_write(const struct experiment *experiment, FILE *out)
{
    return dump(experiment, false, out);
}

int results_write_briefly(const struct experiment *experiment, FILE *out)
{
    return dump(experiment, true, out);
}

int results_write_skipped(const struct experiment *experiment, FILE *out)
{
    return dump_root(
        json_pack("{si s[] so}", "schema", 1, "comparisons", "skipped", skipped_json(experiment)),
        true, out);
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
