#include "prof/snapshot.h"

#include <sys/param.h>

static const char *const tally_names[PROF_TALLIES] = {
    [TALLY_INSIDE_NS] = "inside_ns",
    [TALLY_ACTIVE_NS] = "active_ns",
    [TALLY_PAUSED_NS] = "paused_ns",
    [TALLY_PAUSES] = "pauses",
    [TALLY_FLOW_ACTIVE_NS] = "flow_active_ns",
    [TALLY_CALLER_NS] = "caller_ns",
    [TALLY_FILE_NS] = "file_ns",
    [TALLY_READER_NS] = "reader_ns",
    [TALLY_READER_CPU_NS] = "reader_cpu_ns",
    [TALLY_SEQUENTIAL] = "sequential",
    [TALLY_SYNCS] = "syncs",
    [TALLY_WRITTEN_BYTES] = "written_bytes",
    [TALLY_GCM_BYTES] = "gcm_bytes",
    [TALLY_XTS_BYTES] = "xts_bytes",
    [TALLY_EXTRA_NS] = "extra_ns",
    [TALLY_EXTRA_READS] = "extra_reads",
    [TALLY_SAMPLED_WEIGHT] = "sampled_weight",
    [TALLY_SAMPLED_CPU_NS] = "sampled_cpu_ns",
    [TALLY_SAMPLED_CRYPTO_NS] = "sampled_crypto_ns",
    [TALLY_SAMPLED_SLEEPS] = "sampled_sleeps",
    [TALLY_MODEL_TRANSFERS] = "model_transfers",
    [TALLY_MODEL_LATE] = "model_late",
    [TALLY_MODEL_WAIT_NS] = "model_wait_ns",
    [TALLY_MODEL_AWAKE_NS] = "model_awake_ns",
    [TALLY_MODEL_EXTRA_WAIT_NS] = "model_extra_wait_ns",
    [TALLY_MODEL_BUSY_NS] = "model_busy_ns",
    [TALLY_MODEL_EXTRA_BUSY_NS] = "model_extra_busy_ns",
    [TALLY_KERNEL_TIMED] = "kernel_timed",
    [TALLY_HELPED_NS] = "helped_ns",
    [TALLY_OVERLAP_NS] = "overlap_ns",
    [TALLY_UNSEEN_OPENS] = "unseen_opens",
};

const char *prof_tally_name(enum prof_tally tally)
{
    return tally_names[tally];
}

static void add_words(uint64_t *into, const uint64_t *from, size_t count)
{
    for (size_t i = 0; i < count; i++)
        into[i] += from[i];
}

void prof_op_stats_merge(struct prof_op_stats *into, const struct prof_op_stats *from)
{
    into->errors += from->errors;
    into->bytes += from->bytes;
    into->backing_bytes += from->backing_bytes;
    add_words(into->tallies, from->tallies, PROF_TALLIES);
    add_words(into->in_flight, from->in_flight, IN_FLIGHT_BUCKETS);
    add_words(into->sizes, from->sizes, HISTOGRAM_BUCKETS);
    for (unsigned layer = 0; layer < PROF_LAYERS; layer++)
        histogram_merge(&into->layers[layer], &from->layers[layer]);
}

void prof_copy_ops(struct prof_op_stats *into, const struct prof_op_stats *from)
{
    for (unsigned op = 0; op < PROF_OPS; op++) {
        if (from && from[op].layers[PROF_TOTAL].count)
            into[op] = from[op];
        else if (into[op].layers[PROF_TOTAL].count)
            into[op] = (struct prof_op_stats){0};
    }
}

void prof_sum_flow(const struct prof_snapshot *snapshot, enum prof_flow flow,
                   struct prof_op_stats *sum)
{
    *sum = (struct prof_op_stats){0};
    for (unsigned op = 0; op < PROF_OPS; op++)
        if (snapshot->ops[op].layers[PROF_TOTAL].count &&
            (flow == PROF_FLOWS || prof_flow_of(op) == flow))
            prof_op_stats_merge(sum, &snapshot->ops[op]);
}

static void subtract_words(uint64_t *from, const uint64_t *earlier, size_t count)
{
    for (size_t i = 0; i < count; i++)
        from[i] -= MIN(from[i], earlier[i]);
}

static void subtract_op(struct prof_op_stats *op, const struct prof_op_stats *earlier)
{
    subtract_words(&op->errors, &earlier->errors, 1);
    subtract_words(&op->bytes, &earlier->bytes, 1);
    subtract_words(&op->backing_bytes, &earlier->backing_bytes, 1);
    subtract_words(op->tallies, earlier->tallies, PROF_TALLIES);
    subtract_words(op->in_flight, earlier->in_flight, IN_FLIGHT_BUCKETS);
    subtract_words(op->sizes, earlier->sizes, HISTOGRAM_BUCKETS);
    for (unsigned layer = 0; layer < PROF_LAYERS; layer++)
        histogram_subtract(&op->layers[layer], &earlier->layers[layer]);
}

/* The mean of the samples that were added to `earlier` ones. */
static uint64_t later_mean(uint64_t mean, uint64_t samples, uint64_t earlier_mean, uint64_t earlier)
{
    const uint64_t sum = mean * samples;

    return samples > earlier ? (sum - MIN(sum, earlier_mean * earlier)) / (samples - earlier) : 0;
}

static void subtract_transport(struct transport_summary *now, const struct transport_summary *then)
{
    now->request_ns = later_mean(now->request_ns, now->samples, then->request_ns, then->samples);
    now->reply_ns = later_mean(now->reply_ns, now->samples, then->reply_ns, then->samples);
    now->wake_ns = later_mean(now->wake_ns, now->samples, then->wake_ns, then->samples);
    subtract_words(&now->samples, &then->samples, 1);
}

bool prof_snapshot_subtract(struct prof_snapshot *snapshot, const struct prof_snapshot *earlier)
{
    if (snapshot->epoch != earlier->epoch)
        return false;
    snapshot->elapsed_s = MAX(snapshot->elapsed_s - earlier->elapsed_s, 0);
    if (snapshot->trial.ended_at == earlier->trial.ended_at)
        snapshot->trial = (struct trial_outcome){0};
    below_subtract(&snapshot->below, &earlier->below);
    subtract_transport(&snapshot->transport, &earlier->transport);
    for (unsigned op = 0; op < PROF_OPS; op++)
        if (earlier->ops[op].layers[PROF_TOTAL].count)
            subtract_op(&snapshot->ops[op], &earlier->ops[op]);
    return true;
}

static uint64_t total_ns(const struct prof_snapshot *snapshot, unsigned op)
{
    return snapshot->ops[op].layers[PROF_TOTAL].sum_ns;
}

unsigned prof_rank_ops(const struct prof_snapshot *snapshot, unsigned ranked[PROF_OPS])
{
    unsigned count = 0;

    for (unsigned op = 0; op < PROF_OPS; op++) {
        unsigned place = count;

        if (snapshot->ops[op].layers[PROF_TOTAL].count == 0)
            continue;
        for (; place > 0 && total_ns(snapshot, ranked[place - 1]) < total_ns(snapshot, op); place--)
            ranked[place] = ranked[place - 1];
        ranked[place] = op;
        count++;
    }
    return count;
}

double prof_mean_ns(const struct prof_op_stats *op, enum prof_layer layer)
{
    return (double)op->layers[layer].sum_ns / (double)MAX(op->layers[PROF_TOTAL].count, 1U);
}

double prof_share(const struct prof_op_stats *op, enum prof_layer layer)
{
    return (double)op->layers[layer].sum_ns / (double)MAX(op->layers[PROF_TOTAL].sum_ns, 1U);
}
