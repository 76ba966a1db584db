#include "prof/below/split.h"

#include "base/clock.h"
#include "prof/verdict/evidence.h"

#include <linux/fuse.h>
#include <math.h>

/* Whether each block request had a call of its own, which waited for it from start to end. */
static bool were_all_awaited(const struct evidence *evidence, uint64_t block_requests)
{
    double calls = 0;

    for (enum prof_flow flow = 0; flow < PROF_FLOWS; flow++)
        calls += evidence->flows[flow].requests + evidence->flows[flow].extra_reads;
    return evidence->direct > 0 && (double)block_requests <= calls;
}

struct backing_split backing_split_of(const struct prof_snapshot *snapshot)
{
    const struct block_traffic *own = &snapshot->below.traffic[BLOCK_OWN];
    struct backing_split split = {0};
    struct evidence evidence;
    double wait_s = 0, block_s = 0;

    evidence_gather(snapshot, &evidence);
    for (enum prof_flow flow = 0; flow < PROF_FLOWS; flow++) {
        split.total_s += evidence.flows[flow].backing_s;
        wait_s += fmin(evidence.flows[flow].wait_s, evidence.flows[flow].backing_s);
    }
    for (size_t stage = 0; stage < BLOCK_STAGES; stage++)
        block_s += (double)own->stages[stage].sum_ns / NS_PER_S;
    /* The waiting comes from few samples of CPU time, so what is known to be part of it goes first.
     */
    if (were_all_awaited(&evidence, own->requests))
        wait_s = fmax(wait_s, fmin(block_s, split.total_s));
    /* Requests that overlap, as read-ahead does, take longer together than anyone waits for them.
     */
    for (size_t stage = 0; stage < BLOCK_STAGES; stage++)
        split.part_s[IN_QUEUE + stage] = (block_s > wait_s ? wait_s / block_s : 1) *
                                         (double)own->stages[stage].sum_ns / NS_PER_S;
    split.part_s[IN_FILESYSTEM] = split.total_s - wait_s;
    split.part_s[IN_OTHER_WAIT] = fmax(wait_s - block_s, 0);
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
