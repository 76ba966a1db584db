#include "prof/verdict/evidence.h"

#include <errno.h>
#include <linux/fuse.h>
#include <math.h>
#include <stddef.h>

/* A stall is a backing call that took this long, and this many times the median. */
#define STALL_MIN_NS  2000000
#define STALL_MEDIANS 8

/* clang-format off */
#define FLOW_FIELD(name)            {#name, offsetof(struct flow, name), 0, 1e18, false}
#define MOUNT_FIELD(name, min, max) {#name, offsetof(struct evidence, name), min, max, false}

/* Snapshots from an earlier measfs do not have these. */
#define LATER_FIELD(type, name)     {#name, offsetof(struct type, name), 0, 1e18, true}
/* clang-format on */

static const struct field flow_fields[] = {
    FLOW_FIELD(requests),
    FLOW_FIELD(transfers),
    FLOW_FIELD(sequential),
    FLOW_FIELD(syncs),
    FLOW_FIELD(bytes),
    FLOW_FIELD(backing_bytes),
    FLOW_FIELD(gcm_bytes),
    FLOW_FIELD(xts_bytes),
    FLOW_FIELD(extra_reads),
    FLOW_FIELD(active_s),
    FLOW_FIELD(callers_s),
    FLOW_FIELD(files_s),
    FLOW_FIELD(inside_s),
    FLOW_FIELD(fuse_s),
    FLOW_FIELD(crypto_s),
    FLOW_FIELD(backing_s),
    FLOW_FIELD(daemon_s),
    FLOW_FIELD(extra_s),
    FLOW_FIELD(preempted_s),
    FLOW_FIELD(wait_s),
    FLOW_FIELD(sync_wait_s),
    FLOW_FIELD(stall_s),
    FLOW_FIELD(extra_wait_s),
    FLOW_FIELD(busy_s),
    FLOW_FIELD(extra_busy_s),
    LATER_FIELD(flow, creates),
    LATER_FIELD(flow, opens),
    LATER_FIELD(flow, reader_s),
    LATER_FIELD(flow, reader_cpu_s),
    {0},
};

static const struct field mount_fields[] = {
    MOUNT_FIELD(active_s, 0, 1e18),
    MOUNT_FIELD(cores, 1, 1e6),
    MOUNT_FIELD(direct, 0, 1),
    MOUNT_FIELD(caches_reads, 0, 1),
    MOUNT_FIELD(caches_writes, 0, 1),
    MOUNT_FIELD(device_read_bytes, 0, 1e18),
    MOUNT_FIELD(model_read_mb_s, 0, 1e6),
    MOUNT_FIELD(model_write_mb_s, 0, 1e6),
    MOUNT_FIELD(model_late_share, 0, 1),
    MOUNT_FIELD(gcm_ns_per_byte, 0, 1e6),
    MOUNT_FIELD(xts_ns_per_byte, 0, 1e6),
    MOUNT_FIELD(warm_trip_ns, 0, 1e12),
    LATER_FIELD(evidence, paused_s),
    LATER_FIELD(evidence, pauses),
    LATER_FIELD(evidence, command_s),
    LATER_FIELD(evidence, device_written_bytes),
    LATER_FIELD(evidence, disk_bytes),
    {0},
};

static double seconds(uint64_t ns)
{
    return (double)ns / 1e9;
}

/* From the requests that sampled their CPU time, of which there are some, to all. */
static double scaled_up_s(const struct prof_op_stats *op, enum prof_tally tally)
{
    return seconds(op->tallies[tally]) *
           (double)prof_weight(op->layers[PROF_TOTAL].count, op->bytes) /
           (double)op->tallies[TALLY_SAMPLED_WEIGHT];
}

/* Crypto that overlapped a transfer delayed nobody, so for the cost it is the transfer's time. */
static double transferring_s(const struct prof_op_stats *op)
{
    return seconds(op->layers[PROF_BACKING].sum_ns + op->tallies[TALLY_OVERLAP_NS]);
}

/*
 * Waiting is exact wall time less sampled CPU time: it comes in rare, long stretches, and work does
 * not.
 */
static double waiting_s(const struct prof_snapshot *snapshot, const struct prof_op_stats *op)
{
    const uint64_t *tallies = op->tallies;

    if (snapshot->setup.is_modelled)
        return seconds(tallies[TALLY_MODEL_WAIT_NS]);
    if (!tallies[TALLY_SAMPLED_WEIGHT] ||
        (!tallies[TALLY_SAMPLED_SLEEPS] && !snapshot->below.counters.daemon_read_bytes))
        return 0;
    return fmax(transferring_s(op) - scaled_up_s(op, TALLY_SAMPLED_CPU_NS), 0);
}

static double stalled_s(const struct histogram *backing)
{
    const double limit =
        fmax(STALL_MIN_NS, STALL_MEDIANS * (double)histogram_percentile(backing, 0.5));
    double stalled = 0, all = 0;

    for (unsigned i = 0; i < HISTOGRAM_BUCKETS; i++) {
        const double typical_ns = ldexp(1.5, (int)i);

        all += typical_ns * (double)backing->buckets[i];
        stalled += typical_ns >= limit ? typical_ns * (double)backing->buckets[i] : 0;
    }
    return all > 0 ? seconds(backing->sum_ns) * stalled / all : 0;
}

static void gather_flow(const struct prof_snapshot *snapshot, enum prof_flow which,
                        struct flow *flow)
{
    const struct prof_op_stats *data = &snapshot->ops[which == FLOW_READ ? FUSE_READ : FUSE_WRITE];
    struct prof_op_stats sum;

    prof_sum_flow(snapshot, which, &sum);
    *flow = (struct flow){
        .requests = (double)sum.layers[PROF_TOTAL].count,
        .sequential = (double)sum.tallies[TALLY_SEQUENTIAL],
        .bytes = (double)sum.bytes,
        .backing_bytes = (double)sum.backing_bytes,
        .gcm_bytes = (double)sum.tallies[TALLY_GCM_BYTES],
        .xts_bytes = (double)sum.tallies[TALLY_XTS_BYTES],
        .extra_reads = (double)sum.tallies[TALLY_EXTRA_READS],
        .active_s = seconds(sum.tallies[TALLY_FLOW_ACTIVE_NS]),
        .callers_s = seconds(sum.tallies[TALLY_CALLER_NS]),
        .files_s = seconds(sum.tallies[TALLY_FILE_NS]),
        .inside_s = seconds(sum.tallies[TALLY_INSIDE_NS]),
        .reader_s = seconds(sum.tallies[TALLY_READER_NS]),
        .reader_cpu_s = seconds(sum.tallies[TALLY_READER_CPU_NS]),
        .fuse_s = seconds(sum.layers[PROF_FUSE].sum_ns),
        .crypto_s = fmax(
            seconds(sum.layers[PROF_CRYPTO].sum_ns) - seconds(sum.tallies[TALLY_OVERLAP_NS]), 0),
        .backing_s = transferring_s(&sum),
        .daemon_s = seconds(sum.layers[PROF_DAEMON].sum_ns),
        .extra_s = seconds(sum.tallies[TALLY_EXTRA_NS]),
        .extra_wait_s = seconds(sum.tallies[TALLY_MODEL_EXTRA_WAIT_NS]),
        .busy_s = seconds(sum.tallies[TALLY_MODEL_BUSY_NS]),
        .extra_busy_s = seconds(sum.tallies[TALLY_MODEL_EXTRA_BUSY_NS]),
    };
    for (unsigned op = 0; op < PROF_OPS; op++)
        if (prof_flow_of(op) == which)
            flow->wait_s += waiting_s(snapshot, &snapshot->ops[op]);
    if (which != FLOW_OTHER && data->tallies[TALLY_SAMPLED_CRYPTO_NS])
        flow->preempted_s = fmax(flow->crypto_s - scaled_up_s(data, TALLY_SAMPLED_CRYPTO_NS), 0);
    if (which == FLOW_WRITE) {
        /* A write with O_DSYNC has its sync in it, and a directory's empties the device's cache
         * too. */
        flow->syncs =
            (double)(snapshot->ops[FUSE_FSYNC].layers[PROF_TOTAL].count +
                     data->tallies[TALLY_SYNCS] +
                     (flow->bytes > 0 ? snapshot->ops[FUSE_FSYNCDIR].tallies[TALLY_SYNCS] : 0));
        flow->sync_wait_s = waiting_s(snapshot, &snapshot->ops[FUSE_FSYNC]);
    }
    if (which == FLOW_OTHER) {
        flow->creates = (double)snapshot->ops[FUSE_CREATE].layers[PROF_TOTAL].count;
        flow->opens = (double)snapshot->ops[FUSE_OPEN].layers[PROF_TOTAL].count;
    } else {
        flow->transfers = (double)data->layers[PROF_TOTAL].count;
        flow->stall_s = fmin(stalled_s(&data->layers[PROF_BACKING]), waiting_s(snapshot, data));
    }
    /* On a real device, extra calls are taken to wait for as much of their time as the others. */
    if (!snapshot->setup.is_modelled && flow->extra_reads > 0 && flow->wait_s > flow->sync_wait_s)
        flow->extra_wait_s =
            flow->extra_s * fmin((flow->wait_s - flow->sync_wait_s) / flow->backing_s, 1);
}

void evidence_gather(const struct prof_snapshot *snapshot, struct evidence *evidence)
{
    const struct prof_setup *setup = &snapshot->setup;
    struct prof_op_stats all;

    prof_sum_flow(snapshot, PROF_FLOWS, &all);
    *evidence = (struct evidence){
        .active_s = seconds(all.tallies[TALLY_ACTIVE_NS]),
        .paused_s = seconds(all.tallies[TALLY_PAUSED_NS]),
        .pauses = (double)all.tallies[TALLY_PAUSES],
        .command_s = snapshot->command_s,
        .cores = fmax(setup->machine.cores, 1),
        .direct = setup->backing_direct,
        .caches_reads = setup->caches_reads,
        .caches_writes = setup->caches_writes,
        .device_read_bytes = (double)snapshot->below.counters.daemon_read_bytes,
        .device_written_bytes = (double)snapshot->below.counters.daemon_written_bytes,
        .disk_bytes = (double)snapshot->below.counters.disk_bytes,
        .model_read_mb_s = setup->is_modelled ? setup->device.read_mb_s : 0,
        .model_write_mb_s = setup->is_modelled ? setup->device.write_mb_s : 0,
        .model_late_share = (double)all.tallies[TALLY_MODEL_LATE] /
                            fmax((double)all.tallies[TALLY_MODEL_TRANSFERS], 1),
        .gcm_ns_per_byte = setup->machine.gcm_ns_per_byte,
        .xts_ns_per_byte = setup->machine.xts_ns_per_byte,
        .warm_trip_ns = (double)snapshot->transport.round_trip.warm_ns,
    };
    for (enum prof_flow flow = 0; flow < PROF_FLOWS; flow++)
        gather_flow(snapshot, flow, &evidence->flows[flow]);
}

void evidence_add(struct evidence *sum, const struct evidence *more)
{
    const struct evidence earlier = *sum;

    *sum = *more;
    for (size_t flow = 0; flow < PROF_FLOWS; flow++)
        for (const struct field *field = flow_fields; field->name; field++)
            *(double *)((char *)&sum->flows[flow] + field->offset) +=
                *(const double *)((const char *)&earlier.flows[flow] + field->offset);
    sum->active_s += earlier.active_s;
    sum->paused_s += earlier.paused_s;
    sum->pauses += earlier.pauses;
    sum->command_s += earlier.command_s;
    sum->device_read_bytes += earlier.device_read_bytes;
    sum->device_written_bytes += earlier.device_written_bytes;
    sum->disk_bytes += earlier.disk_bytes;
    if (sum->active_s > 0)
        sum->model_late_share +=
            (earlier.model_late_share - more->model_late_share) * earlier.active_s / sum->active_s;
}

json_t *evidence_json(const struct evidence *evidence)
{
    json_t *object = fields_to_json(mount_fields, evidence);

    for (enum prof_flow flow = 0; flow < PROF_FLOWS; flow++)
        object = json_with(object, prof_flow_name(flow),
                           fields_to_json(flow_fields, &evidence->flows[flow]));
    return object;
}

int evidence_from_json(struct evidence *evidence, const json_t *root, struct error *error)
{
    const json_t *object = json_object_get(root, "evidence");
    int err = 0;

    if (json_integer_value(json_object_get(root, "schema")) != 1)
        err = fail(error, -EINVAL, "\"schema\" must be 1, as in a mount's .measfs/stats.json");
    if (!err && !json_is_object(object))
        err = fail(error, -EINVAL, "\"evidence\" is missing");
    if (!err)
        err = fields_from_json(mount_fields, evidence, object, "evidence.", error);
    for (enum prof_flow flow = 0; !err && flow < PROF_FLOWS; flow++) {
        char prefix[32];

        snprintf(prefix, sizeof(prefix), "evidence.%s.", prof_flow_name(flow));
        err = fields_from_json(flow_fields, &evidence->flows[flow],
                               json_object_get(object, prof_flow_name(flow)), prefix, error);
    }
    return err;
}
