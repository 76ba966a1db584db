/*
 * Writes results.json. To json_pack(), "*" leaves out a key whose value is NULL and "?" makes it
 * null; json_real() gives NULL for NAN.
 */
#include "prof/report/report.h"
#include "workloads/bench/results.h"
#include "workloads/files.h"

/* The formatter would part each key from its value. */
/* clang-format off */

static json_t *texts_json(struct texts texts)
{
    json_t *list = json_array();

    for (size_t i = 0; i < texts.count; i++)
        list = json_with_item(list, json_string(texts.items[i]));
    return list;
}

static json_t *heat_json(const struct heat *heat)
{
    json_t *bins = json_array();

    for (size_t i = 0; i < heat->bins; i++)
        bins = json_with_item(bins, counts_json(heat->counts[i], heat->buckets));
    return json_pack("{si so}", "first_bucket", (int)heat->first_bucket, "bins", bins);
}

/* Steals both objects, and yields the first with the keys of the second. */
static json_t *joined(json_t *object, json_t *more)
{
    if (json_object_update_new(object, more) == 0)
        return object;
    json_decref(object);
    return NULL;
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

static json_t *slices_json(const struct run *run)
{
    json_t *batches = json_array();

    for (const struct batch *batch = run->batches; batch < run->batches + run->batch_count; batch++)
        batches = json_with_item(batches, json_pack("[ffff]", batch->all.amount, batch->all.seconds,
                                 batch->after_itself.amount, batch->after_itself.seconds));
    return json_pack("{sI sf sf so}", "count", (json_int_t)run->slices, "seconds", run->slice_s,
                     "bytes_per_s", run->bytes_per_s, "batches", batches);
}

static json_t *run_json(const struct run *run, bool is_native)
{
    json_t *timeline = json_array(), *record;

    for (size_t i = 0; i < run->bins; i++)
        timeline = json_with_item(timeline, json_real(run->timeline[i]));
    record = json_pack("{sf so ss sb sf so sf sf so s{sI sI sI sI so so} so*}",
                       "seconds", run->seconds,
                       "slices", slices_json(run),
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
    if (!is_native)
        record = joined(record, mount_view_json(&run->mount));
    return json_with(record, "directory", json_string(run->directory));
}

static json_t *unless_zero(uint64_t number)
{
    return number ? json_integer((json_int_t)number) : NULL;
}

static json_t *cell_json(const struct cell *cell)
{
    const struct target *target = &cell->target;
    json_t *figures = json_array(), *records = json_array();

    for (size_t i = 0; i < cell->run_count; i++) {
        figures = json_with_item(figures, json_real(cell->runs[i]->figure));
        records = json_with_item(records, run_json(cell->runs[i], cell_is(cell, "native")));
    }
    return json_pack("{ss ss so so ss ss ss ss s{so* so* so* ss* so* ss} ss sb ss so*}",
                     "variant", cell->variant,
                     "cipher", cell->cipher,
                     "runs", figures,
                     "trials", records,
                     "workload", cell->workload,
                     "label", cell->label,
                     "argument", cell->argument,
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
                         target->is_modelled ? target->device : target->directory,
                     "profile", target->is_modelled ? device_profile_json(&target->profile) : NULL);
}

static json_t *cells_json(const struct experiment *experiment)
{
    json_t *cells = json_array();

    for (const struct cell *cell = experiment->cells; cell->workload; cell++)
        cells = json_with_item(cells, cell_json(cell));
    return cells;
}

static json_t *experiment_json(const struct experiment *experiment)
{
    json_t *environment = json_object();

    for (const struct fact *fact = experiment->environment; fact->name; fact++)
        environment = json_with(environment, fact->name, fact->text ? json_string(fact->text)
                                                         : json_integer((json_int_t)fact->number));
    return json_pack("{si sb sO s{ss ss ss} so so ss}",
                     "schema", 1,
                     "complete", experiment->is_complete,
                     "plan", experiment->plan.document,
                     "fingerprint",
                         "program", experiment->fingerprint.program,
                         "plan", experiment->fingerprint.plan,
                         "kernel", experiment->fingerprint.kernel,
                     "environment", environment,
                     "cells", cells_json(experiment),
                     "command", experiment->command);
}

static json_t *mean_json(const struct cell *cell)
{
    const struct interval ci95 = cell->ci95;

    return json_pack("{so? so? sb}",
                     "mean", cell->run_count ? json_real(cell->sample.mean) : NULL,
                     "ci95", cell->run_count > 1 ? json_pack("[ff]", ci95.low, ci95.high) : NULL,
                     "precise", cell->is_precise);
}

static json_t *comparison_json(const struct cell *cell)
{
    const struct comparison *comparison = &cell->comparison;
    const bool encrypts = cell_is(cell, "encrypted");

    return json_pack("{ss ss ss sb ss ss ss sf s[ff] sI so? ss* so* sf sf so? sf sb}",
                     "workload", cell->workload,
                     "label", label_of(cell),
                     "target", cell->target.name,
                     "modelled", cell->target.is_modelled,
                     "variant", cell->variant,
                     "cipher", cell->cipher,
                     "baseline", cell->baseline->variant,
                     "cost", comparison->cost,
                     "ci95", comparison->ci95.low, comparison->ci95.high,
                     "pairs", (json_int_t)comparison->pairs,
                     "cost_without_carry_over",
                         comparison->has_carry_over ? json_real(comparison->cost_alone) : NULL,
                     "crypto", encrypts ? exposure_name(exposure_between(comparison->ci95.low,
                                                        comparison->ci95.high)) : NULL,
                     "parts", encrypts ? parts_json(comparison->shares, comparison->cost) : NULL,
                     "ratio", comparison->ratio,
                     "p", comparison->p,
                     "predicted_cost", json_real(comparison->predicted_cost),
                     "p_adjusted", comparison->p_adjusted,
                     "significant", comparison->is_significant);
}

/* clang-format on */

static json_t *with_analysis(json_t *root, const struct experiment *experiment)
{
    json_t *cells = json_object_get(root, "cells");
    json_t *comparisons = json_array(), *overheads = json_array();
    int failed = 0;

    for (size_t i = 0; i < experiment->cell_count; i++) {
        const struct cell *cell = &experiment->cells[i];

        failed |= json_object_update_new(json_array_get(cells, i), mean_json(cell));
        if (cell->baseline)
            failed |= json_array_append_new(cell_is(cell, "plain") ? overheads : comparisons,
                                            comparison_json(cell));
    }
    root = joined(root, json_pack("{so so}", "comparisons", comparisons, "overheads", overheads));
    return failed ? joined(root, NULL) : root;
}

int results_write(const struct experiment *experiment, FILE *out)
{
    const size_t flags = JSON_COMPACT | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(12);
    /* What was loaded keeps the keys that this program does not read. */
    json_t *root =
        experiment->document ? json_incref(experiment->document) : experiment_json(experiment);
    int err;

    if (experiment->cells[0].group)
        root = with_analysis(root, experiment);
    err = json_dumpf(root, out, flags) != 0 || fputc('\n', out) < 0 ? -EIO : 0;
    json_decref(root);
    return err;
}

void results_spell_plan(const struct experiment *experiment,
                        int (*take)(const char *bytes, size_t size, void *context), void *context)
{
    json_t *cells = cells_json(experiment);

    json_dump_callback(experiment->plan.document, take, context, JSON_SORT_KEYS);
    json_dump_callback(cells, take, context, JSON_SORT_KEYS);
    json_decref(cells);
}

int results_save(const struct experiment *experiment, int dir_fd, const char *name,
                 int (*write)(const struct experiment *, FILE *))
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
