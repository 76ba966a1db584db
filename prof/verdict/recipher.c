/* The evidence as a run would have left it with another cipher, or with one at all. */
#include "base/clock.h"
#include "prof/verdict/load.h"

#include <math.h>

/* These only keep an unmeasured cipher, or evidence at odds with itself, from giving times of 0. */
#define MIN_NS_PER_BYTE 1e-6
#define MIN_STRETCH     0.01

/*
 * The ciphers' speeds are measured at mount on one page in the CPU's cache. In real requests they
 * take this much longer, and each request adds as much as so many of GCM's pages.
 */
#define COLD_SLOWDOWN     1.5
#define PAGES_PER_REQUEST 2

/* From this size on, helper threads make up for that slowdown. */
#define HELPED_BYTES 524288

/* Deriving a file's key takes as long as GCM takes for so many pages. */
#define PAGES_PER_KEY 10

/* The calls that a header adds to making a file, in units of one metadata request's own calls. */
#define CALLS_PER_CREATE 3

/* How many of a flow's transfers are too small to replace whole groups of GCM's pages. */
static double small_transfers(const struct flow *flow)
{
    return flow->bytes < GCM_GROUP_BYTES * flow->transfers ? flow->transfers : 0;
}

/* How many writes would have to read the pages at their ends. In a sequence, those are at hand. */
static double rewrites(const struct flow *flow, enum prof_flow which)
{
    return which == FLOW_WRITE ? fmax(small_transfers(flow) - flow->sequential, 0) : 0;
}

static double page_s(const struct evidence *evidence, bool is_gcm)
{
    return fmax(is_gcm ? evidence->gcm_ns_per_byte : evidence->xts_ns_per_byte, MIN_NS_PER_BYTE) *
           PAGE_BYTES / NS_PER_S;
}

/* What a cipher would take for all of a flow's content. */
static double cipher_s(const struct evidence *evidence, const struct flow *flow,
                       enum prof_flow which, bool is_gcm)
{
    const double pages =
        flow->bytes / PAGE_BYTES + (is_gcm ? small_transfers(flow) + 2 * rewrites(flow, which) : 0);
    const bool is_helped = evidence->cores > 1 && flow->bytes >= HELPED_BYTES * flow->transfers;

    return (is_helped ? 1 : COLD_SLOWDOWN) *
           (pages * page_s(evidence, is_gcm) +
            PAGES_PER_REQUEST * flow->transfers * page_s(evidence, true));
}

static void add_headers(const struct evidence *evidence, struct flow *flow)
{
    const double call_s = fmax(flow->backing_s - flow->wait_s, 0) / fmax(flow->requests, 1);

    flow->crypto_s = (flow->creates + flow->opens) * PAGES_PER_KEY * page_s(evidence, true);
    flow->extra_s += CALLS_PER_CREATE * flow->creates * call_s;
    flow->backing_s += CALLS_PER_CREATE * flow->creates * call_s;
    flow->extra_reads += flow->opens;
}

static void remove_rewrites(struct flow *flow)
{
    flow->backing_s = fmax(flow->backing_s - flow->extra_s, 0);
    flow->wait_s = fmax(flow->wait_s - flow->extra_wait_s, 0);
    flow->busy_s = fmax(flow->busy_s - flow->extra_busy_s, 0);
    flow->extra_s = flow->extra_wait_s = flow->extra_busy_s = flow->extra_reads = 0;
    flow->backing_bytes = flow->bytes;
}

/* Reading the pages at a write's ends is taken to cost as much as the write. */
static void add_rewrites(const struct evidence *evidence, struct flow *flow, enum prof_flow which,
                         double added_share)
{
    const double reads = added_share * rewrites(flow, which),
                 share = reads / fmax(flow->transfers, 1);
    const double wait_s = evidence->direct * share * fmax(flow->wait_s - flow->sync_wait_s, 0);
    const double extra_s = share * fmax(flow->backing_s - flow->wait_s, 0) + wait_s;

    flow->backing_bytes +=
        added_share * (small_transfers(flow) * PAGE_BYTES + flow->bytes * GCM_OVERHEAD) +
        reads * 2 * PAGE_BYTES;
    flow->extra_reads += reads;
    flow->extra_s += extra_s;
    flow->backing_s += extra_s;
    flow->extra_wait_s += wait_s;
    flow->wait_s += wait_s;
}

static void swap_cipher(const struct evidence *evidence, struct flow *flow, enum prof_flow which,
                        bool to_gcm, bool was_plain)
{
    const double bytes = was_plain ? flow->bytes : flow->gcm_bytes + flow->xts_bytes;
    const double new_s = cipher_s(evidence, flow, which, to_gcm);
    double scale;

    if (bytes <= (to_gcm ? flow->gcm_bytes : flow->xts_bytes))
        return;
    scale = was_plain ? 0
                      : bytes * new_s /
                            fmax(flow->gcm_bytes * cipher_s(evidence, flow, which, true) +
                                     flow->xts_bytes * cipher_s(evidence, flow, which, false),
                                 INSTANT_S);
    flow->crypto_s = was_plain ? new_s : flow->crypto_s * scale;
    if (to_gcm)
        add_rewrites(evidence, flow, which,
                     fmin((bytes - flow->gcm_bytes) / fmax(flow->bytes, 1), 1));
    else
        remove_rewrites(flow);
    flow->gcm_bytes = to_gcm ? bytes : 0;
    flow->xts_bytes = to_gcm ? 0 : bytes;
}

/* The flow takes longer by the work that it has gained. Returns by how much, as wall time. */
static double stretch(struct flow *flow, double change_s)
{
    const double factor =
        fmax(1 + change_s / fmax(fmax(flow->callers_s, flow->inside_s), INSTANT_S), MIN_STRETCH);
    const double before_s = flow->active_s;

    /* A reader that computes waits only for the work that does not fit into the daemon's rests. */
    flow->reader_s *=
        1 + (factor - 1) * within_bounds(1 - (flow->callers_s - flow->inside_s - flow->fuse_s) /
                                                 fmax(change_s, INSTANT_S));
    flow->inside_s = fmax(flow->inside_s + change_s, 0);
    flow->callers_s *= factor;
    flow->files_s *= factor;
    flow->active_s *= factor;
    return flow->active_s - before_s;
}

static bool evidence_is_plain(const struct evidence *evidence)
{
    const struct flow *flows = evidence->flows;

    return flows[FLOW_READ].crypto_s + flows[FLOW_WRITE].crypto_s + flows[FLOW_OTHER].crypto_s <= 0;
}

void evidence_set_active(struct evidence *evidence, double active_s)
{
    if (evidence->command_s > 0)
        evidence->command_s = fmax(evidence->command_s - evidence->active_s, 0) + active_s;
    evidence->active_s = active_s;
}

void evidence_recipher(struct evidence *evidence, bool to_gcm)
{
    const bool was_plain = evidence_is_plain(evidence);
    double added_s = 0;

    for (enum prof_flow which = 0; which < PROF_FLOWS; which++) {
        struct flow *flow = &evidence->flows[which];
        const double before_s = flow->crypto_s + flow->extra_s;

        if (which != FLOW_OTHER)
            swap_cipher(evidence, flow, which, to_gcm, was_plain);
        else if (was_plain)
            add_headers(evidence, flow);
        added_s += stretch(flow, flow->crypto_s + flow->extra_s - before_s);
    }
    evidence_set_active(evidence,
                        fmax(evidence->active_s + added_s, MIN_STRETCH * evidence->active_s));
}

/* How much longer a plain flow would wait if the device had to move GCM's larger form of it. */
static double surplus_wait_s(const struct evidence *evidence, enum prof_flow which)
{
    const struct flow *flow = &evidence->flows[which];
    const struct load load = load_of(evidence, which);
    const double surplus =
        flow->bytes * GCM_OVERHEAD +
        (which == FLOW_WRITE ? fmin(load.random_transfers, small_transfers(flow)) * PAGE_BYTES : 0);
    const double in_proportion_s = flow->wait_s * surplus / fmax(flow->bytes, 1) / load.streams;
    const double mb_s =
        which == FLOW_WRITE ? evidence->model_write_mb_s : evidence->model_read_mb_s;
    const double waits =
        which == FLOW_WRITE && evidence->direct <= 0 ? flow->syncs : flow->transfers;

    /* Few bytes for each wait mean that it is for a seek or a flush, which does not grow. */
    if (!evidence_is_modelled(evidence))
        return flow->bytes >= MOST * GCM_GROUP_BYTES * waits ? in_proportion_s : 0;
    return fmin(surplus / BYTES_PER_MB / fmax(mb_s, DEVICE_MIN_MB_S),
                load.busy > SATURATED ? flow->active_s : in_proportion_s);
}

double verdict_surplus_cost(const struct evidence *evidence)
{
    const double added_s =
        surplus_wait_s(evidence, FLOW_READ) + surplus_wait_s(evidence, FLOW_WRITE);

    return added_s / fmax(fmax(evidence->command_s, evidence->active_s) + added_s, INSTANT_S);
}
