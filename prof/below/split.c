#include "prof/below/split.h"

#include "base/clock.h"
#include "prof/verdict/evidence.h"

#include <linux/fuse.h>
#include <math.h>

struct backing_split backing_split_of(const struct prof_snapshot *snapshot)
{
    const struct histogram *stages = snapshot->below.traffic[BLOCK_OWN].stages;
    const double queue_s = (double)stages[BLOCK_QUEUE].sum_ns / NS_PER_S;
    const double device_s = (double)stages[BLOCK_DEVICE].sum_ns / NS_PER_S;
    struct backing_split split = {0};
    struct evidence evidence;
    double wait_s = 0, awaited;

    evidence_gather(snapshot, &evidence);
    for (enum prof_flow flow = 0; flow < PROF_FLOWS; flow++) {
        split.total_s += evidence.flows[flow].backing_s;
        wait_s += fmin(evidence.flows[flow].wait_s, evidence.flows[flow].backing_s);
    }
    /* Requests that overlap, as read-ahead does, take longer together than anyone waits for them.
     */
    awaited = queue_s + device_s > wait_s ? wait_s / (queue_s + device_s) : 1;
    split.part_s[IN_FILESYSTEM] = split.total_s - wait_s;
    split.part_s[IN_QUEUE] = awaited * queue_s;
    split.part_s[IN_DEVICE] = awaited * device_s;
    split.part_s[IN_OTHER_WAIT] = fmax(wait_s - queue_s - device_s, 0);
    return split;
}

struct written_bytes written_bytes_of(const struct prof_snapshot *snapshot)
{
    const struct stack *stack = &snapshot->below.stack;
    const size_t top = stack_top_device(stack);
    struct written_bytes written = {.by_callers = snapshot->ops[FUSE_WRITE].bytes +
                                                  snapshot->ops[FUSE_COPY_FILE_RANGE].bytes};

    for (unsigned op = 0; op < PROF_OPS; op++)
        written.to_source += snapshot->ops[op].tallies[TALLY_WRITTEN_BYTES];
    for (size_t i = top; i < stack->count; i++)
        if (stack->layers[i].depth == stack->layers[top].depth)
            written.to_device += snapshot->below.counters.devices[i].written_bytes;
    return written;
}
