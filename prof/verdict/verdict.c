/* The cost of encryption in the run as it happened. Times here are shares of a flow's duration. */
#include "prof/verdict/load.h"

#include <math.h>

/* From the errors on the tuning set of tests/checks/estimate_cases.py. */
static const struct band bands[REGIMES] = {
    [ONE_CALLER] = {0.75, 1.55, 0.03},
    [MANY_CALLERS] = {0.75, 1.6, 0.03},
    [AHEAD_OF_CALLER] = {0.6, 1.3, 0.025},
    [DEVICE_SATURATED] = {0.8, 1.3, 0.035},
};

/* Fitted to the same set. limit_to_callers_wait() explains it. The rest are rules of thumb. */
#define AHEAD_SHARE 0.8

/* Waiting for a smaller share of the time is taken for an accident. */
#define NOTICEABLE 0.15

/* A journal writes about this much for a sync or a change of metadata, in nobody's name. */
#define JOURNAL_BYTES 65536

/* Less traffic from others than this does not slow even a hard disk much. */
#define QUIET_BYTES_PER_S 1e6

/* A model with clearly more to do than fits in the run has left writes in its cache. */
#define BACKLOGGED 1.1

/* How the device limits a flow. */
struct device_bound {
    bool is_saturated; /* time saved elsewhere would only be spent waiting for it */
    double busy;
    double extra; /* the part of `busy` that plain files would not need */
    double extra_wait;
    double doubt; /* the part of `extra` that a device limited by operations would not feel */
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
 * A real device shows only in the waiting. If that comes in rare long stalls, or most of the time
 * goes to waiting for read-ahead or write-back, the device went on working while the daemon did.
 * Less waiting proves nothing: read-ahead that falls behind leaves a fast device idle.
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
    const bool works_ahead = !direct && (which == FLOW_WRITE || load.sequential > MOST);
    struct device_bound bound = {
        .is_saturated = flow->stall_s / flow->active_s > NOTICEABLE * load.streams ||
                        (works_ahead &&
                         transfer_wait - flow->extra_wait_s / flow->active_s > MOST * load.streams),
        .extra_wait = (flow->extra_wait_s + surplus * flow->sync_wait_s) / flow->active_s,
    };

    /* With a neighbour, the waiting says nothing about the bytes that the format adds. */
    bound.is_saturated &= !has_neighbour(evidence);
    bound.busy = bound.is_saturated;
    bound.extra = bound.doubt = bound.is_saturated ? surplus : 0;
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

/*
 * A caller that computes while the kernel works ahead for it can gain only the time in which it
 * waits, and with plain files it would still wait for some of that.
 */
static void limit_to_callers_wait(struct finding *finding, const struct flow *flow)
{
    const double waiting = within_bounds(1 - flow->reader_cpu_s / fmax(flow->reader_s, INSTANT_S));

    finding->cost = AHEAD_SHARE * fmin(finding->cost, waiting);
    /* The kernel does not say for whom it writes back. */
    finding->low = flow->reader_cpu_s > 0 ? fmin(finding->low, finding->cost) : 0;
    finding->high = fmin(finding->high, waiting);
}

static struct finding judge_flow(const struct evidence *evidence, enum prof_flow which)
{
    const struct flow *flow = &evidence->flows[which];
    const struct load load = load_of(evidence, which);
    const struct device_bound bound = evidence_is_modelled(evidence)
                                          ? modelled_bound(evidence, which, load)
                                          : real_bound(evidence, which, load);
    /* Streams that queue for a core are not working in parallel. */
    const double per_second =
        1 / flow->active_s / fmin(load.streams, evidence->cores + load.waiters);
    const double cpu = per_second * saved_work_s(flow, flow->crypto_s);
    const double waiting = flow->wait_s / flow->active_s / load.streams;
    const bool is_metadata = which == FLOW_OTHER;
    const double cost =
        cost_of(bound, cpu, waiting, is_metadata ? lone_header_reads(evidence) : 1, load);
    struct finding finding = {
        .cost = cost,
        .low = cost_of(bound, cpu, waiting, !is_metadata, load) - bound.doubt,
        .high = cost_of(bound, cpu, waiting, 1, load),
        .regime = regime_of(evidence, which, load, bound.is_saturated),
        .bottleneck = bottleneck_of(flow, bound),
        .device_busy = evidence_is_modelled(evidence) ? fmin(load.busy, 1) : fmin(load.waiters, 1),
        /* The source's calls run during a model's time, and so shorten the wait for it. */
        .waits_for_device = flow->wait_s > MOST * flow->backing_s ||
                            (evidence_is_modelled(evidence) && bound.is_saturated),
        .seconds = flow->active_s,
    };

    /* Where the device sets the pace, its extra work is what is left once the cipher is hidden. */
    finding.shares[PART_FORMAT] =
        within_bounds(fmax(1 - (cpu - per_second * saved_work_s(flow, 0)) /
                                   fmax(cpu + bound.extra_wait / load.streams, INSTANT_S),
                           bound.is_saturated ? bound.extra / fmax(cost, INSTANT_S) : 0));
    finding.shares[PART_CIPHER] = 1 - finding.shares[PART_FORMAT];
    if (finding.regime == AHEAD_OF_CALLER)
        limit_to_callers_wait(&finding, flow);
    /* A device that is often waited for may have read ahead during much of the cipher's work. */
    if (which == FLOW_READ && load.sequential > MOST &&
        waiting > (evidence->direct > 0 ? MOST : NOTICEABLE))
        finding.low = fmin(finding.low, bound.extra);
    return finding;
}

static void add_warnings(const struct evidence *evidence, struct verdict *verdict)
{
    const struct flow *reads = &evidence->flows[FLOW_READ], *writes = &evidence->flows[FLOW_WRITE];
    const bool is_modelled = evidence_is_modelled(evidence);
    const char **next = verdict->warnings;

    if (evidence_shows_source(evidence))
        *next++ = "The source was often slower than the modelled device, so the run partly shows "
                  "the source. Even tmpfs can be slower than NVMe.";
    if (has_neighbour(evidence))
        *next++ = "Other programs kept the same disk busy. The waiting for that is not counted as "
                  "a cost of encryption.";
    if (!is_modelled && evidence->device_read_bytes < MOST * reads->backing_bytes &&
        reads->wait_s < MOST * reads->backing_s)
        *next++ = "Most reads came from memory (the page cache or tmpfs). To measure a disk, mount "
                  "with backing_direct or device=.";
    if (writes->bytes > 0 && writes->wait_s < NOTICEABLE * writes->active_s &&
        (!is_modelled || writes->busy_s > BACKLOGGED * writes->active_s))
        *next = "Writes went to memory (the page cache or tmpfs) and hardly waited. To measure a "
                "disk, use fsync or mount with backing_direct.";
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
    verdict_conclude(evidence, bands, verdict);
}

void verdict_of_snapshot(const struct prof_snapshot *snapshot, struct verdict *verdict)
{
    struct evidence evidence;

    evidence_gather(snapshot, &evidence);
    verdict_of_run(&evidence, verdict);
}
