#include "prof/below/split.h"

#include "base/clock.h"
#include "prof/verdict/evidence.h"

#include <linux/fuse.h>
#include <math.h>
#include <string.h>

#define MS_PER_S 1e3

/* A device moves a little more than the daemon asks for, such as the filesystem's own blocks. */
#define OWN_TRAFFIC_MARGIN 1.1

/* The kernel's XTS, even with shorter keys and wider instructions, takes this much of our time. */
#define LEAST_KERNEL_CIPHER 0.25

/* A part of dm-crypt's time that is smaller than this may be missing from it. */
#define NEGLIGIBLE_SHARE 0.05

enum direction {
    READING,
    WRITING,
    DIRECTIONS,
};

/* The requests of some devices in one direction, by the kernel's counters. */
struct traffic {
    double requests;
    double bytes;
    double seconds;
};

const char *backing_part_name(enum backing_part part)
{
    static const char *const names[BACKING_PARTS] = {"filesystem", "dm_crypt",   "queue",
                                                     "device",     "completion", "other_wait"};

    return names[part];
}

static void add_traffic(struct traffic *sum, const struct device_counts *counts,
                        enum direction direction)
{
    sum->requests += (double)(direction == READING ? counts->reads : counts->writes);
    sum->bytes += (double)(direction == READING ? counts->read_bytes : counts->written_bytes);
    sum->seconds += (double)(direction == READING ? counts->read_ms : counts->write_ms) / MS_PER_S;
}

/* Of the devices directly under a layer. */
static struct traffic traffic_under(const struct below *below, size_t layer,
                                    enum direction direction)
{
    const struct stack_layer *layers = below->stack.layers;
    struct traffic sum = {0};

    for (size_t i = layer + 1; i < below->stack.count && layers[i].depth > layers[layer].depth; i++)
        if (layers[i].depth == layers[layer].depth + 1)
            add_traffic(&sum, &below->counters.devices[i], direction);
    return sum;
}

/*
 * A request spends as long in dm-crypt as it takes longer there than in the device directly below.
 * Means are compared and not sums, because that device may merge requests or split them. Other
 * volumes may share the mapping, so the source's device gets no more than its proportion.
 */
static double dm_crypt_s(const struct below *below, enum direction direction)
{
    struct traffic mappings = {0};
    double own_s = 0;

    for (size_t i = 0; i < below->stack.count; i++) {
        const struct traffic lower = traffic_under(below, i, direction);
        struct traffic mapping = {0};

        if (strcmp(below->stack.layers[i].role, ROLE_DM_CRYPT) != 0)
            continue;
        add_traffic(&mapping, &below->counters.devices[i], direction);
        mappings.seconds += mapping.seconds;
        if (lower.requests > 0)
            own_s += fmax(mapping.seconds - mapping.requests * lower.seconds / lower.requests, 0);
    }
    return own_s > 0
               ? own_s * fmin(traffic_under(below, 0, direction).seconds / mappings.seconds, 1)
               : 0;
}

/*
 * For writes that were all awaited: the part of the device's time in which the daemon was running.
 * Linux 6.12 dates a write from the start of its batch, before the writer has encrypted it.
 */
static double device_s_while_running(const struct below *below, const struct evidence *evidence)
{
    const double device_s = traffic_under(below, 0, WRITING).seconds - dm_crypt_s(below, WRITING);

    return fmax(device_s - evidence->flows[FLOW_WRITE].wait_s - evidence->flows[FLOW_OTHER].wait_s,
                0);
}

/*
 * Without its work queues, dm-crypt may run the cipher while the clock of the device below runs.
 * Only the table tells, and it can hold a key. So this asks whether the counters leave enough time.
 * `missing_s` is what is already known to be counted in the wrong place.
 */
static bool counters_miss_the_cipher(const struct prof_snapshot *snapshot, double missing_s)
{
    const double least_s_per_byte =
        LEAST_KERNEL_CIPHER * snapshot->setup.machine.xts_ns_per_byte / NS_PER_S;
    double found_s = 0;

    for (enum direction direction = 0; direction < DIRECTIONS; direction++) {
        const double crypt_s = dm_crypt_s(&snapshot->below, direction);
        const double bytes = traffic_under(&snapshot->below, 0, direction).bytes;

        found_s += crypt_s;
        missing_s += fmax(bytes * least_s_per_byte - crypt_s, 0);
    }
    return missing_s > NEGLIGIBLE_SHARE * found_s;
}

/* Returns how many requests that was. */
static double take_counters(const struct below *below, struct backing_split *split)
{
    double requests = 0;

    for (enum direction direction = 0; direction < DIRECTIONS; direction++) {
        const struct traffic top = traffic_under(below, 0, direction);
        const double crypt_s = dm_crypt_s(below, direction);

        split->part_s[IN_DM_CRYPT] += crypt_s;
        split->part_s[IN_DEVICE] += top.seconds - crypt_s;
        requests += top.requests;
    }
    return requests;
}

static double take_traces(const struct below *below, struct backing_split *split)
{
    const struct block_traffic *own = &below->traffic[BLOCK_OWN];

    for (size_t stage = 0; stage < BLOCK_STAGES; stage++)
        split->part_s[IN_QUEUE + stage] = (double)own->stages[stage].sum_ns / NS_PER_S;
    return (double)own->requests;
}

/*
 * Tracing needs a queue right under the filesystem. A mapping or a RAID in between hands requests
 * to the kernel's threads, after which they no longer look like the daemon's. Some drivers count no
 * time, and then the counters would say that waiting for them took none.
 */
static enum split_method method_for(const struct below *below, double wait_s)
{
    const struct stack *stack = &below->stack;
    size_t top = stack_top_device(stack);

    if (top == stack->count)
        return SPLIT_BY_NOTHING;
    top += stack->layers[top].kind == LAYER_PARTITION && top + 1 < stack->count;
    if (below->is_traced && stack->layers[top].has_queue && !stack_has_role(stack, ROLE_DM_CRYPT))
        return SPLIT_BY_TRACING;
    return wait_s > 0 && traffic_under(below, 0, READING).seconds +
                                 traffic_under(below, 0, WRITING).seconds <=
                             0
               ? SPLIT_BY_NOTHING
               : SPLIT_BY_COUNTERS;
}

/* Whether each block request had a call of its own, which waited for it from start to end. */
static bool were_all_awaited(const struct evidence *evidence, enum split_method method,
                             double block_requests)
{
    const double own_bytes = evidence->device_read_bytes + evidence->device_written_bytes;
    double calls = 0;

    for (enum prof_flow flow = 0; flow < PROF_FLOWS; flow++)
        calls += evidence->flows[flow].requests + evidence->flows[flow].extra_reads;
    return evidence->direct > 0 && block_requests <= calls &&
           (method == SPLIT_BY_TRACING || evidence->disk_bytes <= OWN_TRAFFIC_MARGIN * own_bytes);
}

struct backing_split backing_split_of(const struct prof_snapshot *snapshot)
{
    const struct below *below = &snapshot->below;
    struct backing_split split = {0};
    struct evidence evidence;
    double wait_s = 0, block_s = 0, misplaced_s = 0, requests;

    if (snapshot->setup.is_modelled)
        return split;
    evidence_gather(snapshot, &evidence);
    for (enum prof_flow flow = 0; flow < PROF_FLOWS; flow++) {
        split.total_s += evidence.flows[flow].backing_s;
        wait_s += fmin(evidence.flows[flow].wait_s, evidence.flows[flow].backing_s);
    }
    split.method = method_for(below, wait_s);
    requests = (split.method == SPLIT_BY_TRACING ? take_traces : take_counters)(below, &split);
    for (enum backing_part part = IN_DM_CRYPT; part <= IN_COMPLETION; part++)
        block_s += split.part_s[part];
    /* The waiting comes from few samples, so what is known to be part of it goes first. */
    if (were_all_awaited(&evidence, split.method, requests)) {
        wait_s = fmax(wait_s, fmin(block_s, split.total_s));
        misplaced_s = device_s_while_running(below, &evidence);
    }
    /* Requests that overlap, as read-ahead does, take longer together than anyone waits. */
    for (enum backing_part part = IN_DM_CRYPT; block_s > wait_s && part <= IN_COMPLETION; part++)
        split.part_s[part] *= wait_s / block_s;
    split.part_s[IN_FILESYSTEM] = split.total_s - wait_s;
    split.part_s[IN_OTHER_WAIT] = fmax(wait_s - block_s, 0);

    split.is_known[IN_FILESYSTEM] = split.is_known[IN_OTHER_WAIT] = true;
    split.is_known[IN_QUEUE] = split.is_known[IN_COMPLETION] = split.method == SPLIT_BY_TRACING;
    split.is_known[IN_DEVICE] = split.method != SPLIT_BY_NOTHING;
    split.is_known[IN_DM_CRYPT] = split.is_known[IN_DEVICE] &&
                                  stack_has_role(&below->stack, ROLE_DM_CRYPT) &&
                                  !counters_miss_the_cipher(snapshot, misplaced_s);
    if (!split.is_known[IN_DM_CRYPT]) {
        split.part_s[IN_DEVICE] += split.part_s[IN_DM_CRYPT];
        split.part_s[IN_DM_CRYPT] = 0;
    }
    return split;
}

double dm_crypt_share_of_waiting(const struct backing_split *split)
{
    const double wait_s = split->total_s - split->part_s[IN_FILESYSTEM];

    return wait_s > 0 ? fmin(split->part_s[IN_DM_CRYPT] / wait_s, 1) : 0;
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
