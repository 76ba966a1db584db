/* stats.json. Keys may be added; none may be renamed or dropped. */
#include "prof/snapshot.h"

#include <errno.h>
#include <jansson.h>

#define SCHEMA 1

/* Steals `value`. On failure, frees the object and returns NULL, which json_pack() passes up. */
static json_t *with_member(json_t *object, const char *key, json_t *value)
{
    if (json_object_set_new(object, key, value) == 0)
        return object;
    json_decref(object);
    return NULL;
}

static json_t *histogram_json(const struct histogram *histogram)
{
    json_t *buckets = json_array();

    for (unsigned i = 0; i < HISTOGRAM_BUCKETS; i++) {
        if (json_array_append_new(buckets, json_integer((json_int_t)histogram->buckets[i])) != 0) {
            json_decref(buckets);
            return NULL;
        }
    }
    /* clang-format off */
    return json_pack("{sI sI sI sI sI sI so}",
                     "count", (json_int_t)histogram->count,
                     "sum_ns", (json_int_t)histogram->sum_ns,
                     "min_ns", (json_int_t)histogram->min_ns,
                     "max_ns", (json_int_t)histogram->max_ns,
                     "p50_ns", (json_int_t)histogram_percentile(histogram, 0.50),
                     "p99_ns", (json_int_t)histogram_percentile(histogram, 0.99),
                     "buckets", buckets);
    /* clang-format on */
}

static json_t *op_json(const struct prof_op_stats *op)
{
    json_t *layers = json_object();

    for (unsigned layer = 0; layer < PROF_LAYERS; layer++)
        layers = with_member(layers, prof_layer_name(layer), histogram_json(&op->layers[layer]));
    /* clang-format off */
    return json_pack("{sI sI sI sI so}",
                     "count", (json_int_t)op->layers[PROF_TOTAL].count,
                     "errors", (json_int_t)op->errors,
                     "bytes", (json_int_t)op->bytes,
                     "backing_bytes", (json_int_t)op->backing_bytes,
                     "layers", layers);
    /* clang-format on */
}

static json_t *ops_json(const struct prof_snapshot *snapshot)
{
    json_t *ops = json_object();

    for (unsigned op = 0; op < PROF_OPS; op++)
        if (prof_op_name(op))
            ops = with_member(ops, prof_op_name(op), op_json(&snapshot->ops[op]));
    return ops;
}

int prof_write_json(const struct prof_snapshot *snapshot, FILE *out)
{
    const struct prof_setup *setup = &snapshot->setup;
    /* clang-format off */
    json_t *root = json_pack(
        "{si sf sb s{ss sI ss?} ss ss ss ss ss? sb ss sI s{ss ss} ss so}",
        "schema", SCHEMA,
        "elapsed_s", snapshot->elapsed_s,
        "profile", snapshot->enabled,
        "clock",
            "source", snapshot->clock.uses_tsc ? "tsc" : "monotonic",
            "hz", (json_int_t)snapshot->clock.hz,
            "note", snapshot->clock.note,
        "source", setup->source,
        "cache", setup->cache,
        "cipher", setup->cipher,
        "io", setup->io,
        "io_note", setup->io_note,
        "backing_direct", setup->backing_direct,
        "transport", "calibrated",
        "round_trip_ns", (json_int_t)snapshot->round_trip_ns,
        "key",
            "state", setup->key_state,
            "note", setup->key_note,
        "percentiles", "estimated within a log2 bucket",
        "ops", ops_json(snapshot));
    /* clang-format on */
    int failed;

    if (!root)
        return -ENOMEM;
    failed = json_dumpf(root, out, JSON_COMPACT | JSON_REAL_PRECISION(12)) || fputc('\n', out) < 0;
    json_decref(root);
    return failed ? -EIO : 0;
}
