/* The same work on another device or with another cipher. Times here are sums in seconds. */
#include "base/clock.h"
#include "prof/verdict/load.h"

#include <math.h>

/* From the errors on the tuning set of tests/checks/estimate_cases.py. */
static const struct band bands[REGIMES] = {
    [ONE_CALLER] = {0.5, 2, 0.04},
    [MANY_CALLERS] = {0.45, 2.3, 0.035},
    [AHEAD_OF_CALLER] = {0.7, 1.6, 0.02},
    [DEVICE_SATURATED] = {0.7, 2, 0.03},
};

/*
 * The evidence has no offsets, so random accesses are assumed to range over 1 GB of a disk. Two
 * random places lie a third of their range apart on average.
 */
#define MEAN_SEEK_BYTES (1e9 / 3)

/*
 * A small request that comes after a long wait finds the cipher's code and tables out of the cache.
 * Two rules of thumb say what is small, and how much slower than in its test at mount a warm cipher
 * may be.
 */
#define SMALL_BYTES   32768
#define WARM_SLOWDOWN 2

/* At best, a request takes this many empty round trips, and its bytes are copied twice. */
#define WARM_TRIPS       1.5
#define COPY_NS_PER_BYTE 0.4

/* The most that reading before each write has been seen to cost, rounded up. */
#define COST_OF_OVERWRITES 0.9

/* What a flow asks of a device. */
struct demand {
    double busy_s;
    double latency_s; /* what its callers have to wait even if the device is idle */
};

/* On average, the platter has half a turn to go after the seek. */
static double positioning_s(const struct device_profile *device)
{
    return device_seek_s(device, MEAN_SEEK_BYTES) + device_revolution_s(device) / 2;
}

static void add_reads(struct demand *demand, const struct device_profile *device, double accesses,
                      double random_bytes, double streamed_bytes)
{
    const double access_s = accesses * (device->read_latency_us / US_PER_S + positioning_s(device));
    const double random_s = device_transfer_s(device, false, random_bytes);

    demand->busy_s += fmax((access_s + random_s) / device->channels, random_s) +
                      device_transfer_s(device, false, streamed_bytes);
    demand->latency_s += access_s + random_s;
}

static void add_writes(struct demand *demand, const struct device_profile *device, bool direct,
                       const struct flow *flow, double accesses, double bytes)
{
    const double moving_s = device_transfer_s(device, true, bytes);
    const double flush_s = flow->syncs * device->flush_us / US_PER_S;
    const double busy_s = fmax(moving_s + accesses * positioning_s(device),
                               device->write_iops > 0 ? accesses / device->write_iops : 0);

    demand->busy_s += busy_s + flush_s;
    demand->latency_s += flush_s;
    if (direct)
        demand->latency_s += flow->transfers * device->write_latency_us / US_PER_S +
                             (device->rpm > 0 ? 0 : moving_s);
}

/* `misses` is the share of the format's reads that no cache serves. */
static struct demand demand_of(const struct evidence *evidence, enum prof_flow which,
                               struct load load, const struct device_profile *device,
                               bool encrypted, double misses)
{
    const struct flow *flow = &evidence->flows[which];
    const double bytes = flow->bytes + (encrypted ? load.surplus_bytes : 0);
    struct demand demand = {0};

    if (which == FLOW_READ)
        add_reads(&demand, device, load.random_transfers, bytes * (1 - load.sequential),
                  bytes * load.sequential);
    else if (which == FLOW_WRITE)
        add_writes(&demand, device, evidence->direct > 0, flow, load.random_transfers, bytes);
    if (encrypted) {
        const double reads = misses * fmin(flow->extra_reads,
                                           which == FLOW_OTHER ? flow->requests : flow->transfers);

        /* In a sequential run the device reads those pages ahead. */
        add_reads(&demand, device, reads * (1 - load.sequential),
                  reads * (1 - load.sequential) * PAGE_BYTES,
                  reads * load.sequential * flow->bytes / fmax(flow->transfers, 1));
    }
    return demand;
}

/* The time that the work takes at least, by each of three limits. */
struct limits {
    double cpu_s;
    double streams_s;
    double device_s;
};

/* The real call to the source is part of a transfer's latency, not in addition to it. */
static struct limits limits_of(double work_s, double calls_s, struct demand demand, double streams,
                               double cores)
{
    return (struct limits){work_s / cores, (work_s + fmax(demand.latency_s - calls_s, 0)) / streams,
                           demand.busy_s};
}

static double duration_s(struct limits limits)
{
    return fmax(fmax(fmax(limits.cpu_s, limits.streams_s), limits.device_s), INSTANT_S);
}

static bool was_cold(const struct flow *flow, struct load load)
{
    return load.waiters > MOST * load.streams && flow->bytes < flow->transfers * SMALL_BYTES;
}

/* What crypto would take with warm caches. */
static double warm_crypto_s(const struct evidence *evidence, const struct flow *flow,
                            struct load load)
{
    const double best_ns =
        flow->gcm_bytes * evidence->gcm_ns_per_byte + flow->xts_bytes * evidence->xts_ns_per_byte;

    return was_cold(flow, load) && best_ns > 0
               ? fmin(flow->crypto_s, WARM_SLOWDOWN * best_ns / NS_PER_S)
               : flow->crypto_s;
}

/* The CPU's part of a flow, summed over its streams. */
struct effort {
    double work_s;
    double calls_s; /* the part of that in the source's filesystem */
    double saved_s; /* the part that plain files would not need */
};

struct prospect {
    struct demand demand;
    struct limits limits;
    double seconds;
    double cost;
};

static struct prospect prospect_of(const struct evidence *evidence, enum prof_flow which,
                                   const struct device_profile *device, struct effort effort,
                                   double misses)
{
    const struct load load = load_of(evidence, which);
    const struct limits plain = limits_of(fmax(effort.work_s - effort.saved_s, 0), effort.calls_s,
                                          demand_of(evidence, which, load, device, false, 0),
                                          load.streams, evidence->cores);
    struct prospect prospect = {.demand = demand_of(evidence, which, load, device, true, misses)};

    prospect.limits =
        limits_of(effort.work_s, effort.calls_s, prospect.demand, load.streams, evidence->cores);
    prospect.seconds = duration_s(prospect.limits);
    prospect.cost = 1 - duration_s(plain) / prospect.seconds;
    return prospect;
}

static struct effort effort_of(const struct evidence *evidence, const struct flow *flow,
                               struct load load, double crypto_s)
{
    const double calls_s = fmax(flow->backing_s - flow->wait_s, 0);
    const double own_s = fmin(fmax(flow->callers_s, flow->inside_s), load.streams * flow->active_s);
    /* Read-ahead is on its way while others wait, so its transport is not part of the first. */
    const double work_s = fmax(own_s - flow->wait_s - (flow->crypto_s - crypto_s),
                               crypto_s + calls_s + flow->daemon_s + flow->fuse_s);

    return (struct effort){fmin(work_s, evidence->cores * flow->active_s), calls_s,
                           saved_work_s(flow, crypto_s)};
}

/* The least that the work could take without the long waits between its requests. */
static struct effort warmed(const struct evidence *evidence, const struct flow *flow,
                            struct load load, struct effort effort, double crypto_s)
{
    const double least_s = crypto_s + (flow->requests * WARM_TRIPS * evidence->warm_trip_ns +
                                       flow->bytes * COPY_NS_PER_BYTE) /
                                          NS_PER_S;

    return was_cold(flow, load) && least_s < effort.work_s
               ? (struct effort){least_s, 0, saved_work_s(flow, crypto_s)}
               : effort;
}

static struct finding predict_flow(const struct evidence *evidence, enum prof_flow which,
                                   const struct device_profile *device)
{
    const struct flow *flow = &evidence->flows[which];
    const struct load load = load_of(evidence, which);
    const double crypto_s = warm_crypto_s(evidence, flow, load);
    const struct effort effort = effort_of(evidence, flow, load, crypto_s);
    const bool is_metadata = which == FLOW_OTHER;
    const struct prospect likely =
        prospect_of(evidence, which, device, effort, is_metadata ? lone_header_reads(evidence) : 1);
    const double calls_s = effort.calls_s, seconds = likely.seconds;
    const double parts[] = {effort.work_s - flow->fuse_s - crypto_s - calls_s - flow->daemon_s,
                            flow->fuse_s, crypto_s, fmax(calls_s, likely.demand.latency_s),
                            flow->daemon_s};
    const bool is_device_bound = likely.limits.device_s >= seconds;
    struct finding finding = {
        .cost = likely.cost,
        /* Whatever goes through the page cache may be found there. */
        .low =
            prospect_of(evidence, which, device, effort, is_metadata ? 0 : MOST * evidence->direct)
                .cost,
        .high = fmax(
            prospect_of(evidence, which, device, effort, 1).cost,
            prospect_of(evidence, which, device, warmed(evidence, flow, load, effort, crypto_s), 1)
                .cost),
        .regime = regime_of(evidence, which, load, is_device_bound),
        .bottleneck = is_device_bound ? PROF_BACKING : largest_part(parts),
        .device_busy = likely.limits.device_s / seconds,
        .waits_for_device = is_device_bound || calls_s < MOST * likely.demand.latency_s,
        .seconds = seconds,
    };

    finding.shares[PART_CIPHER] =
        is_device_bound ? 0
                        : within_bounds((effort.saved_s - saved_work_s(flow, 0)) / load.streams /
                                        fmax(seconds * likely.cost, INSTANT_S));
    finding.shares[PART_FORMAT] = 1 - finding.shares[PART_CIPHER];
    if (finding.regime == AHEAD_OF_CALLER)
        finding.low *= MOST;
    return finding;
}

/*
 * A small write in a sequence costs GCM little if it appends. If it overwrites what no cache holds,
 * it first waits for a read, which cost 86% on a hard disk. Only a run with GCM shows which of the
 * two it is. A model has to be waited for even if a slow source hid that during the run.
 */
static void allow_for_overwrites(const struct evidence *as_run, bool is_modelled,
                                 enum cipher_choice cipher, struct verdict *verdict)
{
    const struct flow *writes = &as_run->flows[FLOW_WRITE];
    struct finding *finding = &verdict->flows[FLOW_WRITE];
    const char **warning = verdict->warnings;

    if (cipher != CIPHER_GCM || finding->bottleneck != PROF_BACKING ||
        !(is_modelled || finding->waits_for_device) || writes->gcm_bytes > MOST * writes->bytes ||
        writes->sequential <= MOST * writes->transfers ||
        writes->bytes >= GCM_GROUP_BYTES * writes->transfers)
        return;
    finding->high = fmax(finding->high, COST_OF_OVERWRITES);
    while (*warning)
        warning++;
    if (warning < verdict->warnings + MAX_WARNINGS)
        *warning = "The run has small writes in order, and does not show whether they append or "
                   "overwrite. With GCM, appends cost little and overwrites cost much.";
}

void verdict_predict(const struct evidence *evidence, const struct device_profile *device,
                     enum cipher_choice cipher, struct verdict *verdict)
{
    struct evidence changed = *evidence;
    double active_s = 0;

    if (cipher != CIPHER_AS_RUN)
        evidence_recipher(&changed, cipher == CIPHER_GCM);
    if (!device) {
        verdict_judge_flows(&changed, verdict);
        allow_for_overwrites(evidence, evidence_is_modelled(evidence), cipher, verdict);
        verdict_conclude(&changed, bands, verdict);
        return;
    }
    *verdict = (struct verdict){0};
    for (enum prof_flow flow = 0; flow < PROF_FLOWS; flow++) {
        active_s += changed.flows[flow].active_s;
        if (changed.flows[flow].active_s > 0)
            verdict->flows[flow] = predict_flow(&changed, flow, device);
    }
    allow_for_overwrites(evidence, true, cipher, verdict);
    /* Here each flow's time is its own, with none of the others' in it. */
    evidence_set_active(&changed, active_s);
    verdict_conclude(&changed, bands, verdict);
}
