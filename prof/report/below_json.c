/* The "below" object of stats.json, written and read. */
#include "base/clock.h"
#include "base/text.h"
#include "prof/below/split.h"
#include "prof/report/report.h"

#include <string.h>
#include <sys/param.h>
#include <sys/sysmacros.h>

static const char *const owner_keys[BLOCK_OWNERS] = {"own", "unattributed"};
static const char *const stage_keys[BLOCK_STAGES] = {"queue", "device", "completion"};

/* clang-format off */
static json_t *device_counts_json(const struct device_counts *counts)
{
    return json_pack("{sI sI sI sI sI sI sI}",
                     "reads", (json_int_t)counts->reads,
                     "writes", (json_int_t)counts->writes,
                     "read_bytes", (json_int_t)counts->read_bytes,
                     "written_bytes", (json_int_t)counts->written_bytes,
                     "read_ms", (json_int_t)counts->read_ms,
                     "write_ms", (json_int_t)counts->write_ms,
                     "busy_ms", (json_int_t)counts->busy_ms);
}

static json_t *layer_json(const struct stack_layer *layer, const struct device_counts *counts)
{
    return json_pack("{ss ss ss ss si sb so* so*}",
                     "kind", layer_kind_name(layer->kind),
                     "name", layer->name,
                     "role", layer->role,
                     "detail", layer->detail,
                     "depth", (int)layer->depth,
                     "has_queue", layer->has_queue,
                     "device", layer->device
                         ? json_pack("[ii]", (int)major(layer->device), (int)minor(layer->device))
                         : NULL,
                     "device_wide", layer->device && counts ? device_counts_json(counts) : NULL);
}
/* clang-format on */

json_t *stack_json(const struct stack *stack, const struct device_counts *counts)
{
    json_t *layers = json_array();

    for (size_t i = 0; i < stack->count; i++)
        layers = json_with_item(layers, layer_json(&stack->layers[i], counts ? &counts[i] : NULL));
    return layers;
}

static json_t *nfs_json(const struct nfs_counts nfs[NFS_OPS])
{
    json_t *ops = json_object();

    for (size_t op = 0; op < NFS_OPS; op++)
        if (nfs[op].requests)
            ops = json_with(ops, nfs_op_name(op),
                            json_pack("{sI sI sI}", "requests", (json_int_t)nfs[op].requests,
                                      "queue_ms", (json_int_t)nfs[op].queue_ms, "round_trip_ms",
                                      (json_int_t)nfs[op].round_trip_ms));
    return ops;
}

static json_t *traffic_json(const struct block_traffic traffic[BLOCK_OWNERS])
{
    json_t *owners = json_object();

    for (size_t owner = 0; owner < BLOCK_OWNERS; owner++) {
        json_t *sums = json_pack("{sI sI}", "requests", (json_int_t)traffic[owner].requests,
                                 "samples", (json_int_t)traffic[owner].samples);

        for (size_t stage = 0; stage < BLOCK_STAGES; stage++)
            sums =
                json_with(sums, stage_keys[stage], histogram_json(&traffic[owner].stages[stage]));
        owners = json_with(owners, owner_keys[owner], sums);
    }
    return owners;
}

static json_t *split_json(const struct prof_snapshot *snapshot)
{
    const struct backing_split split = backing_split_of(snapshot);
    static const char *const methods[] = {NULL, "counters", "tracepoints"};
    json_t *parts = json_pack("{sb ss?}", "estimated", true, "method", methods[split.method]);

    for (enum backing_part part = 0; part < BACKING_PARTS; part++) {
        char key[32];

        snprintf(key, sizeof(key), "%s_ns", backing_part_name(part));
        parts = json_with(parts, key,
                          split.is_known[part]
                              ? json_integer((json_int_t)(split.part_s[part] * NS_PER_S))
                              : json_null());
    }
    return parts;
}

json_t *below_json(const struct prof_snapshot *snapshot)
{
    const struct below *below = &snapshot->below;
    const struct written_bytes written = written_bytes_of(snapshot);
    const bool has_device = stack_top_device(&below->stack) < below->stack.count;

    /* clang-format off */
    return json_pack("{so sb so so? ss? so? s{sI sI so?}}",
                     "stack", stack_json(&below->stack, below->counters.devices),
                     "stack_cut_short", below->stack.is_cut_short,
                     "nfs", nfs_json(below->counters.nfs),
                     "block", below->is_traced ? traffic_json(below->traffic) : NULL,
                     "block_note", below->is_traced ? NULL : below->note,
                     "split", snapshot->setup.is_modelled ? NULL : split_json(snapshot),
                     "written",
                         "caller_bytes", (json_int_t)written.by_callers,
                         "source_bytes", (json_int_t)written.to_source,
                         "device_bytes",
                             has_device ? json_integer((json_int_t)written.to_device) : NULL);
    /* clang-format on */
}

static void copy_text(char *into, size_t size, const json_t *object, const char *key)
{
    const char *text = string_at(object, key) ? string_at(object, key) : "";

    snprintf(into, size, "%.*s", (int)text_fitting(text, size - 1), text);
}

static void read_layer(const json_t *object, struct stack_layer *layer,
                       struct device_counts *counts)
{
    const json_t *wide = json_object_get(object, "device_wide");
    const char *kind = string_at(object, "kind");
    int major = 0, minor = 0;

    json_unpack(json_object_get(object, "device"), "[ii]", &major, &minor);
    *layer = (struct stack_layer){.depth = (unsigned)MIN(count_at(object, "depth"), STACK_LAYERS),
                                  .device = makedev((unsigned)major, (unsigned)minor),
                                  .has_queue = flag_at(object, "has_queue")};
    while (kind && layer->kind < LAYER_DISK && strcmp(kind, layer_kind_name(layer->kind)) != 0)
        layer->kind++;
    copy_text(layer->name, sizeof(layer->name), object, "name");
    copy_text(layer->role, sizeof(layer->role), object, "role");
    copy_text(layer->detail, sizeof(layer->detail), object, "detail");
    *counts = (struct device_counts){count_at(wide, "reads"),      count_at(wide, "writes"),
                                     count_at(wide, "read_bytes"), count_at(wide, "written_bytes"),
                                     count_at(wide, "read_ms"),    count_at(wide, "write_ms"),
                                     count_at(wide, "busy_ms")};
}

void below_from_json(struct below *below, const json_t *object)
{
    const json_t *layers = json_object_get(object, "stack");
    const json_t *block = json_object_get(object, "block");

    below->stack.count = MIN(json_array_size(layers), STACK_LAYERS);
    below->stack.is_cut_short = flag_at(object, "stack_cut_short");
    for (size_t i = 0; i < below->stack.count; i++)
        read_layer(json_array_get(layers, i), &below->stack.layers[i], &below->counters.devices[i]);
    for (size_t op = 0; op < NFS_OPS; op++) {
        const json_t *counts = json_object_get(json_object_get(object, "nfs"), nfs_op_name(op));

        below->counters.nfs[op] =
            (struct nfs_counts){count_at(counts, "requests"), count_at(counts, "queue_ms"),
                                count_at(counts, "round_trip_ms")};
    }
    below->is_traced = json_is_object(block);
    copy_text(below->note, sizeof(below->note), object, "block_note");
    for (size_t owner = 0; owner < BLOCK_OWNERS; owner++) {
        const json_t *sums = json_object_get(block, owner_keys[owner]);
        struct block_traffic *traffic = &below->traffic[owner];

        traffic->requests = count_at(sums, "requests");
        traffic->samples = count_at(sums, "samples");
        for (size_t stage = 0; stage < BLOCK_STAGES; stage++)
            if (!histogram_from_json(&traffic->stages[stage],
                                     json_object_get(sums, stage_keys[stage])))
                traffic->stages[stage] = (struct histogram){0};
    }
}
