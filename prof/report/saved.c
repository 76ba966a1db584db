#include "prof/report/saved.h"

#include "base/text.h"
#include "prof/report/report.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* Keys have been added over time, so any may be absent. */
static const char *word_at(const json_t *object, const char *key)
{
    return string_at(object, key) ? string_at(object, key) : "?";
}

static int read_op(const json_t *object, const char *name, struct prof_op_stats *op,
                   struct error *error)
{
    const json_t *layers = json_object_get(object, "layers");

    op->errors = count_at(object, "errors");
    op->bytes = count_at(object, "bytes");
    op->backing_bytes = count_at(object, "backing_bytes");
    for (enum prof_tally tally = 0; tally < PROF_TALLIES; tally++)
        op->tallies[tally] = count_at(json_object_get(object, "tallies"), prof_tally_name(tally));
    counts_from_json(json_object_get(object, "size_buckets"), op->sizes, HISTOGRAM_BUCKETS);
    counts_from_json(json_object_get(object, "in_flight_buckets"), op->in_flight,
                     IN_FLIGHT_BUCKETS);
    for (enum prof_layer layer = 0; layer < PROF_LAYERS; layer++)
        if (!histogram_from_json(&op->layers[layer],
                                 json_object_get(layers, prof_layer_name(layer))))
            return fail(error, -EINVAL,
                        "\"ops.%s.layers.%s\" must have %d buckets that add up to its count", name,
                        prof_layer_name(layer), HISTOGRAM_BUCKETS);
    return 0;
}

static struct transport_summary read_transport(const json_t *root)
{
    const json_t *detail = json_object_get(root, "transport_detail");
    const json_t *calibrated = json_object_get(detail, "calibrated");
    const json_t *sampled = json_object_get(detail, "sampled");

    return (struct transport_summary){
        .uses_kernel = strcmp(word_at(root, "transport"), "kernel") == 0,
        .round_trip = {.warm_ns = count_at(calibrated, "warm_ns"),
                       .cold_ns = count_at(calibrated, "cold_ns"),
                       .ns_per_byte = number_at(calibrated, "ns_per_byte"),
                       .syscall_ns = count_at(calibrated, "syscall_ns")},
        .samples = count_at(sampled, "samples"),
        .request_ns = count_at(sampled, "request_ns"),
        .reply_ns = count_at(sampled, "reply_ns"),
        .wake_ns = count_at(sampled, "wake_ns"),
    };
}

static struct trial_outcome read_trial(const json_t *object)
{
    const json_t *ci95 = json_object_get(object, "ci95");
    struct trial_outcome trial = {.ended_at = (int64_t)count_at(object, "ended_at"),
                                  .cost = number_at(object, "cost"),
                                  .low = json_number_value(json_array_get(ci95, 0)),
                                  .high = json_number_value(json_array_get(ci95, 1)),
                                  .modelled_cost = number_at(object, "modelled_cost")};
    const char *cipher = word_at(object, "cipher");

    memcpy(trial.cipher, cipher, text_fitting(cipher, sizeof(trial.cipher) - 1));
    return trial;
}

static int read_setup(const json_t *root, const struct evidence *evidence, struct prof_setup *setup,
                      struct error *error)
{
    const json_t *key = json_object_get(root, "key"), *device = json_object_get(root, "device");

    *setup = (struct prof_setup){
        .source = word_at(root, "source"),
        .mountpoint = word_at(root, "mountpoint"),
        .cache = word_at(root, "cache"),
        .cipher = word_at(root, "cipher"),
        .io = word_at(root, "io"),
        .gcm_library = string_at(root, "gcm_library"),
        .io_note = string_at(root, "io_note"),
        .intake = string_at(root, "intake") ? string_at(root, "intake") : "device",
        .intake_note = string_at(root, "intake_note"),
        .transport_note = string_at(json_object_get(root, "transport_detail"), "note"),
        .backing_direct = evidence->direct > 0,
        .passthrough = flag_at(root, "passthrough"),
        .poll_us = (unsigned)count_at(root, "poll_us"),
        .caches_reads = evidence->caches_reads > 0,
        .caches_writes = evidence->caches_writes > 0,
        .key_state = word_at(key, "state"),
        .key_note = word_at(key, "note"),
        .authentication_failures = count_at(root, "authentication_failures"),
        .is_modelled = flag_at(device, "modelled"),
        .machine = {.cores = (unsigned)evidence->cores,
                    .gcm_ns_per_byte = evidence->gcm_ns_per_byte,
                    .xts_ns_per_byte = evidence->xts_ns_per_byte,
                    .probe_ns = number_at(root, "probe_ns")},
    };
    if (!setup->is_modelled)
        return 0;
    return device_profile_from_json(&setup->device, json_object_get(device, "profile"), error);
}

static int read_snapshot(const json_t *root, struct saved_snapshot *saved, struct error *error)
{
    const json_t *ops = json_object_get(root, "ops"), *clock = json_object_get(root, "clock");
    struct prof_snapshot *snapshot = &saved->snapshot;
    int err = evidence_from_json(&saved->evidence, root, error);

    if (!err && !json_is_object(ops))
        err = fail(error, -EINVAL, "\"ops\" is missing");
    if (!err)
        err = read_setup(root, &saved->evidence, &snapshot->setup, error);
    for (unsigned op = 0; !err && op < PROF_OPS; op++) {
        const char *name = prof_op_name(op);

        if (name && json_object_get(ops, name))
            err = read_op(json_object_get(ops, name), name, &snapshot->ops[op], error);
    }
    snapshot->clock = (struct prof_clock){.uses_tsc = strcmp(word_at(clock, "source"), "tsc") == 0,
                                          .hz = count_at(clock, "hz"),
                                          .note = string_at(clock, "note")};
    snapshot->transport = read_transport(root);
    snapshot->trial = read_trial(json_object_get(root, "trial"));
    snapshot->enabled = flag_at(root, "profile");
    snapshot->epoch = count_at(root, "epoch");
    snapshot->elapsed_s = number_at(root, "elapsed_s");
    below_from_json(&snapshot->below, json_object_get(root, "below"));
    snapshot->below.counters.daemon_read_bytes = (uint64_t)saved->evidence.device_read_bytes;
    snapshot->below.counters.daemon_written_bytes = (uint64_t)saved->evidence.device_written_bytes;
    snapshot->below.counters.disk_bytes = (uint64_t)saved->evidence.disk_bytes;
    return err;
}

void saved_snapshot_free(struct saved_snapshot *saved)
{
    if (saved)
        json_decref(saved->root);
    free(saved);
}

int saved_snapshot_load(struct saved_snapshot **out, const char *path, struct error *error)
{
    struct saved_snapshot *saved = calloc(1, sizeof(*saved));
    int err;

    *out = NULL;
    if (!saved)
        return fail(error, -ENOMEM, "out of memory");
    err = json_load_object(path, JSON_FILE_MAX_BYTES, &saved->root, error);
    if (!err)
        err = fail_in(error, read_snapshot(saved->root, saved, error), "%s", path);
    if (err)
        saved_snapshot_free(saved);
    else
        *out = saved;
    return err;
}
