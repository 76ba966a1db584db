#include "prof/snapshot.h"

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

void prof_sum_flow(const struct prof_snapshot *snapshot, enum prof_flow flow,
                   struct prof_op_stats *sum)
{
    *sum = (struct prof_op_stats){0};
    for (unsigned op = 0; op < PROF_OPS; op++)
        if (snapshot->ops[op].layers[PROF_TOTAL].count &&
            (flow == PROF_FLOWS || prof_flow_of(op) == flow))
            prof_op_stats_merge(sum, &snapshot->ops[op]);
}
