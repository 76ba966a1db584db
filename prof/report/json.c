/* stats.json. Keys may be added; none may be renamed or dropped. */
#include "prof/report/report.h"

#include <errno.h>
#include <string.h>

#define SCHEMA     1
#define DUMP_FLAGS (JSON_COMPACT | JSON_REAL_PRECISION(12))

static json_t *tallies_json(const struct prof_op_stats *op)
{
    json_t *tallies = json_object();

    for (enum prof_tally tally = 0; tally < PROF_TALLIES; tally++)
        if (op->tallies[tally])
            tallies = json_with(tallies, prof_tally_name(tally),
                                json_integer((json_int_t)op->tallies[tally]));
    return tallies;
}

static json_t *op_json(const struct prof_op_stats *op)
{
    json_t *layers = json_object();

    for (unsigned layer = 0; layer < PROF_LAYERS; layer++)
        layers = json_with(layers, prof_layer_name(layer), histogram_json(&op->layers[layer]));
    /* clang-format off */
    return json_pack("{sI sI sI sI sI sI so so so so}",
                     "count", (json_int_t)op->layers[PROF_TOTAL].count,
                     "errors", (json_int_t)op->errors,
                     "bytes", (json_int_t)op->bytes,
                     "backing_bytes", (json_int_t)op->backing_bytes,
                     "parallel_crypto_ns", (json_int_t)op->tallies[TALLY_HELPED_NS],
                     "passed_through", (json_int_t)op->tallies[TALLY_UNSEEN_OPENS],
                     "size_buckets", counts_json(op->sizes, HISTOGRAM_BUCKETS),
                     "in_flight_buckets", counts_json(op->in_flight, IN_FLIGHT_BUCKETS),
                     "tallies", tallies_json(op),
                     "layers", layers);
    /* clang-format on */
}

/* The members of `object` as text, to be freed. Frees `object`. Either is NULL without memory. */
static char *members_text(json_t *object)
{
    char *text = object ? json_dumps(object, DUMP_FLAGS | JSON_EMBED) : NULL;

    json_decref(object);
    return text;
}

static int write_ops(const struct prof_snapshot *snapshot, FILE *out)
{
    /* Most operations never run, and spelling out the zeros of each would be most of the work. */
    char *zeros = members_text(op_json(&(struct prof_op_stats){0}));
    const char *separator = "";
    bool has_memory = zeros;

    for (unsigned op = 0; has_memory && op < PROF_OPS; op++) {
        const struct prof_op_stats *stats = &snapshot->ops[op];
        char *text;

        if (!prof_op_name(op))
            continue;
        text = stats->layers[PROF_TOTAL].count ? members_text(op_json(stats)) : strdup(zeros);
        has_memory = text;
        if (text)
            fprintf(out, "%s\"%s\":{%s}", separator, prof_op_name(op), text);
        separator = ",";
        free(text);
    }
    free(zeros);
    return has_memory ? 0 : -ENOMEM;
}

const char *transport_name(const struct prof_snapshot *snapshot)
{
    return snapshot->transport.uses_kernel ? "kernel" : "calibrated";
}

json_t *device_json(const struct prof_setup *setup)
{
    if (!setup->is_modelled)
        return json_pack("{ss sb}", "name", "source", "modelled", false);
    return json_pack("{ss sb so}", "name", setup->device.name, "modelled", true, "profile",
                     device_profile_json(&setup->device));
}

static json_t *transport_json(const struct prof_snapshot *snapshot)
{
    const struct transport_summary *transport = &snapshot->transport;
    struct prof_op_stats all;

    prof_sum_flow(snapshot, PROF_FLOWS, &all);
    /* clang-format off */
    return json_pack("{ss? s{sI sI sf sI} s{sI sI sI sI sI}}",
                     "note", snapshot->setup.transport_note,
                     "calibrated",
                         "warm_ns", (json_int_t)transport->round_trip.warm_ns,
                         "cold_ns", (json_int_t)transport->round_trip.cold_ns,
                         "ns_per_byte", transport->round_trip.ns_per_byte,
                         "syscall_ns", (json_int_t)transport->round_trip.syscall_ns,
                     "sampled",
                         "samples", (json_int_t)transport->samples,
                         "requests_covered", (json_int_t)all.tallies[TALLY_KERNEL_TIMED],
                         "request_ns", (json_int_t)transport->request_ns,
                         "reply_ns", (json_int_t)transport->reply_ns,
                         "wake_ns", (json_int_t)transport->wake_ns);
    /* clang-format on */
}

int write_json(json_t *root, FILE *out)
{
    int failed;

    if (!root)
        return -ENOMEM;
    failed = json_dumpf(root, out, DUMP_FLAGS) || fputc('\n', out) < 0;
    json_decref(root);
    return failed ? -EIO : 0;
}

static json_t *trial_json(const struct trial_outcome *trial)
{
    if (!trial->ended_at)
        return json_null();
    /* clang-format off */
    return json_pack("{sI ss ss sf s[ff] sf}",
                     "ended_at", (json_int_t)trial->ended_at,
                     "cipher", trial->cipher,
                     "crypto", exposure_name(exposure_between(trial->low, trial->high)),
                     "cost", trial->cost,
                     "ci95", trial->low, trial->high,
                     "modelled_cost", trial->modelled_cost);
    /* clang-format on */
}

static json_t *all_but_ops_json(const struct prof_snapshot *snapshot)
{
    const struct prof_setup *setup = &snapshot->setup;
    struct evidence evidence;
    struct verdict verdict;

    evidence_gather(snapshot, &evidence);
    verdict_of_run(&evidence, &verdict);
    /* clang-format off */
    return json_pack(
        "{si sf sI sb s{ss sI ss?} ss ss ss ss ss? ss ss? ss ss? sb sb si ss so so sf s{ss ss}"
        " sI ss so so so so}",
        "schema", SCHEMA,
        "elapsed_s", snapshot->elapsed_s,
        "epoch", (json_int_t)snapshot->epoch,
        "profile", snapshot->enabled,
        "clock",
            "source", snapshot->clock.uses_tsc ? "tsc" : "monotonic",
            "hz", (json_int_t)snapshot->clock.hz,
            "note", snapshot->clock.note,
        "source", setup->source,
        "mountpoint", setup->mountpoint,
        "cache", setup->cache,
        "cipher", setup->cipher,
        "gcm_library", setup->gcm_library,
        "io", setup->io,
        "io_note", setup->io_note,
        "intake", setup->intake,
        "intake_note", setup->intake_note,
        "backing_direct", setup->backing_direct,
        "passthrough", setup->passthrough,
        "poll_us", (int)setup->poll_us,
        "transport", transport_name(snapshot),
        "transport_detail", transport_json(snapshot),
        "device", device_json(setup),
        "probe_ns", setup->machine.probe_ns,
        "key",
            "state", setup->key_state,
            "note", setup->key_note,
        "authentication_failures", (json_int_t)setup->authentication_failures,
        "percentiles", "estimated within 2.5%",
        "trial", trial_json(&snapshot->trial),
        "verdict", verdict_json(&verdict),
        "evidence", evidence_json(&evidence),
        "below", below_json(snapshot));
    /* clang-format on */
}

int prof_write_json(const struct prof_snapshot *snapshot, json_t *more, FILE *out)
{
    json_t *root = all_but_ops_json(snapshot);
    const bool is_whole = !more || json_object_update(root, more) == 0;
    char *head = members_text(root);
    int err;

    if (!is_whole) {
        free(head);
        return -ENOMEM;
    }
    if (!head)
        return -ENOMEM;
    fprintf(out, "{%s,\"ops\":{", head);
    free(head);
    err = write_ops(snapshot, out);
    fputs("}}\n", out);
    return !err && ferror(out) ? -EIO : err;
}
