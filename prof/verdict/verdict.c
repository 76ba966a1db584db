/* The cost of encryption in the run as it happened. Times here are shares of a flow's duration. */
#include "prof/verdict/load.h"

#include <math.h>

/* From the errors on runs that the rules were not tuned on. docs/method.md says which. */
static const struct band band = {0.5, 2, 0.02};

/* The remaining thresholds are rules of thumb. */

/* Waiting for a smaller share of the time is taken for an accident. */
#define NOTICEABLE 0.15

/* A daemon that is less busy than this keeps ahead of a caller for whom the kernel works ahead. */
#define KEEPS_AHEAD_BELOW 0.33

/* A journal writes about this much for a sync or a change of metadata, in nobody's name. */
#define JOURNAL_BYTES 65536

/* Less traffic from others than this does not slow even a hard disk much. */
#define QUIET_BYTES_PER_S 1e6

/* A model with clearly more to do than fits in the run has left writes in its cache. */
#define BACKLOGGED 1.1

/* In format version 1 a GCM write is made twice, the first time as its redo record, and at about
 * the same price. */
#define WRITES_WITH_REDO 2

/* How the device limits a flow. */
struct device_bound {
    bool is_saturated; /* time saved elsewhere would only be spent waiting for it */
    double busy;
    double extra; /* the part of `busy` that plain files would not need */
    double extra_wait;
    double extra_work_s; /* in the source's filesystem, where it could not be timed apart */
    double doubt;        /* waiting that may or may not be due to the format */
};

static struct device_bound modelled_bound(const struct evidence *evidence, enum prof_flow which,
                                          struct load load)
{
    const struct flow *flow = &evidence->flows[which];
    const double mb_s =
        which == FLOW_WRITE ? evidence->model_write_mb_s : evidence->model_read_mb_s;
    const double surplus_s = load.surplus_bytes / BYTES_PER_MB / fmax(mb_s, DEVICE_MIN_MB_S);
    const bool is_waited_for = which == FLOW_READ || evidence->direct > 0;
    struct device_bound bound = {
        .is_saturated = load.busy > SATURATED && load.waiters > NOTICEABLE * load.streams,
        .extra_wait = (flow->extra_wait_s + (is_waited_for ? fmin(surplus_s, flow->wait_s) : 0)) /
                      flow->active_s,
    };

    /* Work that a write cache has taken on, and nobody has waited for, limits nothing yet. */
    if (load.busy <= 1 || bound.is_saturated) {
        bound.busy = fmin(load.busy, 1);
        bound.extra = (flow->extra_busy_s + surplus_s) / flow->active_s / fmax(load.busy, 1);
    }
    return bound;
}

/* Whether the disk moved more for others than for the daemon. */
static bool has_neighbour(const struct evidence *evidence)
{
    const struct flow *flows = evidence->flows;
    const double own = evidence->device_read_bytes + evidence->device_written_bytes +
                       JOURNAL_BYTES * (flows[FLOW_WRITE].syncs + flows[FLOW_OTHER].requests);

    return !evidence_is_modelled(evidence) &&
           evidence->disk_bytes - own > fmax(MOST * own, QUIET_BYTES_PER_S * evidence->active_s);
}

/*
 * A real device shows only in the waiting. If that is for read-ahead or write-back, or comes in
 * rare long stalls, the device went on working while the daemon did, and the daemon caught up with
 * it.
 */
static struct device_bound real_bound(const struct evidence *evidence, enum prof_flow which,
                                      struct load load)
{
    const struct flow *flow = &evidence->flows[which];
    const bool direct = evidence->direct > 0;
    /* Even for plain files, a device moves at least a page for each random transfer. */
    const double plain = fmax(flow->bytes, load.random_transfers * PAGE_BYTES);
    const double moved = direct ? flow->backing_bytes : plain + load.surplus_bytes;
    const double surplus = moved > plain && flow->crypto_s > 0 ? 1 - plain / moved : 0;
    const double transfer_wait = (flow->wait_s - flow->sync_wait_s) / flow->active_s;
    /*
     * To change part of a page that it does not have, the kernel reads it first. That is for format
     * version 1. With version 2 measfs makes those reads itself, and they are timed as extra work.
     */
    const double unasked_bytes =
        evidence->device_read_bytes - evidence->flows[FLOW_READ].backing_bytes;
    const bool waits_to_write = which == FLOW_WRITE && !direct && load.gcm > 0 && unasked_bytes > 0;
    const bool reads_to_write = waits_to_write && flow->extra_reads < MOST * flow->transfers;
    const bool works_ahead =
        !direct && !waits_to_write && (which == FLOW_WRITE || load.sequential > MOST);
    const double elastic = works_ahead ? transfer_wait : flow->stall_s / flow->active_s;
    struct device_bound bound = {
        .is_saturated = !waits_to_write && elastic > NOTICEABLE * load.streams,
        .extra_wait = (flow->extra_wait_s + surplus * flow->sync_wait_s) / flow->active_s +
                      (reads_to_write ? transfer_wait * load.gcm : 0),
        .doubt = surplus * transfer_wait / load.streams,
    };

    /* Such a read takes CPU time too: what the writes themselves do not account for. */
    if (reads_to_write)
        bound.extra_work_s =
            fmin(unasked_bytes / flow->bytes, 1) * load.gcm *
            fmax(flow->backing_s - flow->wait_s - WRITES_WITH_REDO * flow->extra_s, 0);
    /* With a neighbour, the waiting says nothing about the bytes that the format adds. */
    bound.is_saturated &= !has_neighbour(evidence);
    if (bound.is_saturated) {
        bound.busy = 1;
        bound.extra = surplus;
        bound.doubt = surplus;
    }
    return bound;
}

static enum prof_layer bottleneck_of(const struct flow *flow, struct device_bound bound)
{
    const double served = flow->fuse_s + flow->crypto_s + flow->backing_s + flow->daemon_s;
    const double parts[] = {flow->callers_s - served, flow->fuse_s, flow->crypto_s, flow->backing_s,
                            flow->daemon_s};

    return bound.is_saturated ? PROF_BACKING : largest_part(parts);
}

/* `waits` is the share of the format's waiting that plain files would really be spared. */
static double cost_of(struct device_bound bound, double cpu, double waiting, double waits,
                      struct load load)
{
    const double serial = cpu + waits * bound.extra_wait / load.streams;
    const double cost = bound.is_saturated ? fmax(serial, waits * bound.extra) : serial;

    /* Plain files would still need the device, and the CPU. */
    return fmin(fmin(cost, 1 - (bound.busy - waits * bound.extra)), cpu + waiting);
}

static struct finding judge_flow(const struct evidence *evidence, enum prof_flow which)
{
    const struct flow *flow = &evidence->flows[which];
    const struct load load = load_of(evidence, which);
    const struct device_bound bound = evidence_is_modelled(evidence)
                                          ? modelled_bound(evidence, which, load)
                                          : real_bound(evidence, which, load);
    /* Streams that queue for a core are not working in parallel. */
    const double parallel = fmin(load.streams, evidence->cores + load.waiters);
    /* Time off the CPU is that of other streams, or of a neighbour. */
    const double on_cpu = flow->crypto_s > 0 ? fmax(1 - flow->preempted_s / flow->crypto_s, 0) : 1;
    const double per_second = on_cpu / flow->active_s / parallel;
    const double cpu =
        per_second *
        fmax(flow->crypto_s + flow->extra_s + bound.extra_work_s - flow->extra_wait_s, 0);
    const double waiting = flow->wait_s / flow->active_s / load.streams;
    const bool is_metadata = which == FLOW_OTHER;
    const double cost =
        cost_of(bound, cpu, waiting, is_metadata ? lone_header_reads(evidence) : 1, load);
    struct finding finding = {
        .cost = cost,
        .low = cost_of(bound, cpu, waiting, !is_metadata, load) -
               (bound.is_saturated ? bound.doubt : 0),
        .high = cost_of(bound, cpu, waiting, 1, load) + (bound.is_saturated ? 0 : bound.doubt),
        .bottleneck = bottleneck_of(flow, bound),
        .device_busy = evidence_is_modelled(evidence) ? fmin(load.busy, 1) : fmin(load.waiters, 1),
        .waits_for_device = flow->wait_s > MOST * flow->backing_s,
        .seconds = flow->active_s,
    };

    /* Where the device sets the pace, its extra work is what is left once the cipher is hidden. */
    finding.shares[PART_FORMAT] = within_bounds(fmax(
        1 - per_second * flow->crypto_s / fmax(cpu + bound.extra_wait / load.streams, INSTANT_S),
        bound.is_saturated ? bound.extra / fmax(cost, INSTANT_S) : 0));
    finding.shares[PART_CIPHER] = 1 - finding.shares[PART_FORMAT];
    if (overlaps_caller(evidence, which, load)) {
        finding.cost *= fmin(load.serving / KEEPS_AHEAD_BELOW, 1);
        finding.low *= load.serving < KEEPS_AHEAD_BELOW ? 0 : MOST;
    } else if (!bound.is_saturated && flow->crypto_s > 0) {
        add_untimed(&finding, flow, load, cpu);
    }
    /* A device that is often waited for may have read ahead during much of the cipher's work. */
    if (which == FLOW_READ && load.sequential > MOST &&
        fmax(waiting, bound.busy - MOST) > NOTICEABLE)
        finding.low = fmin(finding.low, bound.extra);
    return finding;
}

static void add_warnings(const struct evidence *evidence, struct verdict *verdict)
{
    const struct flow *reads = &evidence->flows[FLOW_READ], *writes = &evidence->flows[FLOW_WRITE];
    const bool is_modelled = evidence_is_modelled(evidence);
    const char **next = verdict->warnings;

    if (evidence_shows_source(evidence))
        *next++ =
            "The source was often slower than the modelled device, so the run partly shows the "
            "source. The fastest source is tmpfs, and even that can be slower than NVMe.";
    if (has_neighbour(evidence))
        *next++ = "Other programs kept the same disk busy, so the waiting is theirs too. It is not "
                  "counted as a cost of encryption.";
    if (!is_modelled && evidence->device_read_bytes < MOST * reads->backing_bytes &&
        reads->wait_s < MOST * reads->backing_s)
        *next++ = "Most reads came from memory (the page cache or tmpfs), not from a device. To "
                  "measure one, use backing_direct or device=.";
    if (writes->bytes > 0 && writes->wait_s < NOTICEABLE * writes->active_s &&
        (!is_modelled || writes->busy_s > BACKLOGGED * writes->active_s))
        *next = "Writes went to memory (the page cache or tmpfs) and hardly waited for a device. "
                "To measure one, use fsync or backing_direct.";
}

void verdict_judge_flows(const struct evidence *evidence, struct verdict *verdict)
{
    *verdict = (struct verdict){0};
    for (enum prof_flow flow = 0; flow < PROF_FLOWS; flow++)
        if (evidence->flows[flow].active_s > 0)
            verdict->flows[flow] = judge_flow(evidence, flow);
    add_warnings(evidence, verdict);
}

void verdict_of_run(const struct evidence *evidence, struct verdict *verdict)
{
    verdict_judge_flows(evidence, verdict);
    verdict_conclude(evidence, band, verdict);
}

void verdict_of_snapshot(const struct prof_snapshot *snapshot, struct verdict *verdict)
{
    struct evidence evidence;

    evidence_gather(snapshot, &evidence);
    verdict_of_run(&evidence, verdict);
}
