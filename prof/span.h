/*
 * The span of the request that this thread is serving. The request loop opens and closes it; the
 * code below charges its time to a layer. With no open span, as in the offline commands or with
 * profiling off, charging reads no clock.
 */
#pragma once

#include "prof/clock.h"
#include "prof/names.h"

/* What the request loop knows of a request before it is served. */
struct prof_request {
    unsigned op;
    uint32_t pid;
    uint64_t unique;
    uint64_t node;
    uint64_t offset; /* of a read or write */
    uint32_t size;
    bool is_awaited; /* its sender does nothing until the reply, as opposed to reading ahead */
    bool woke_us;    /* it found the daemon asleep */
};

/* Sums that explain the layers' times. docs/verdict.md says how they are used. */
enum prof_tally {
    TALLY_INSIDE_NS,      /* between receiving and replying */
    TALLY_ACTIVE_NS,      /* wall time, counted once for the mount */
    TALLY_FLOW_ACTIVE_NS, /* once for each flow */
    TALLY_CALLER_NS,      /* once for each caller */
    TALLY_FILE_NS,        /* once for each file */
    TALLY_SEQUENTIAL,
    TALLY_GCM_BYTES,
    TALLY_XTS_BYTES,
    TALLY_EXTRA_NS, /* work that only the encrypted format needs, crypto aside */
    TALLY_EXTRA_READS,
    TALLY_SAMPLED_WEIGHT, /* see prof_weight() */
    TALLY_SAMPLED_CPU_NS, /* in the backing layer */
    TALLY_SAMPLED_CRYPTO_NS,
    TALLY_SAMPLED_SLEEPS,
    TALLY_MODEL_TRANSFERS,
    TALLY_MODEL_LATE, /* transfers for which the store below took longer than the model */
    TALLY_MODEL_WAIT_NS,
    TALLY_MODEL_EXTRA_WAIT_NS,
    TALLY_MODEL_BUSY_NS,
    TALLY_MODEL_EXTRA_BUSY_NS,
    TALLY_KERNEL_TIMED, /* requests whose FUSE layer came from the kernel's samples */
    TALLY_HELPED_NS,    /* crypto on other cores, which is in no layer */
    TALLY_UNSEEN_OPENS, /* of files that the kernel reads and writes by itself */
    PROF_TALLIES,
};

struct prof_span {
    bool open;
    bool failed;
    bool samples_cpu; /* of its backing calls and crypto */
    bool in_extra;
    struct prof_request request;
    unsigned entered; /* one bit per layer */
    uint64_t epoch;   /* of the recorder, when the request arrived */
    uint64_t started;
    uint64_t received;
    uint64_t ticks[PROF_LAYERS];
    uint64_t bytes;
    uint64_t backing_bytes;
    uint64_t tallies[PROF_TALLIES];
};

extern _Thread_local struct prof_span prof_span;

/* Starts an interval for prof_leave(). Intervals must not nest. */
static inline uint64_t prof_enter(void)
{
    return prof_span.open ? prof_ticks() : 0;
}

static inline void prof_leave(enum prof_layer layer, uint64_t entered_at)
{
    if (!prof_span.open)
        return;
    prof_span.ticks[layer] += prof_ticks_since(entered_at);
    prof_span.entered |= 1U << layer;
}

/* Only in a request that samples CPU time: adds what this thread uses between the two calls. */
void prof_cpu_sample_begin(void);
void prof_cpu_sample_end(enum prof_layer layer);

/*
 * As prof_enter() and prof_leave(), where working has to be told from waiting or being preempted.
 */
static inline uint64_t prof_enter_sampled(void)
{
    if (prof_span.samples_cpu)
        prof_cpu_sample_begin();
    return prof_enter();
}

static inline void prof_leave_sampled(enum prof_layer layer, uint64_t entered_at)
{
    prof_leave(layer, entered_at);
    if (prof_span.samples_cpu)
        prof_cpu_sample_end(layer);
}

/* Starts work that a plain file would not need, for prof_end_extra(). These may nest. */
static inline uint64_t prof_begin_extra(void)
{
    if (!prof_span.open || prof_span.in_extra)
        return 0;
    prof_span.in_extra = true;
    return prof_ticks() - prof_span.ticks[PROF_CRYPTO];
}

static inline void prof_end_extra(uint64_t mark)
{
    if (!mark)
        return;
    prof_span.in_extra = false;
    prof_span.tallies[TALLY_EXTRA_NS] +=
        prof_ticks_to_ns(prof_ticks_since(mark + prof_span.ticks[PROF_CRYPTO]));
}

/* CPU time is taken to grow with this, to scale the samples up to all requests. */
static inline uint64_t prof_weight(uint64_t requests, uint64_t bytes)
{
    return requests * 4096 + bytes;
}

/* Keeps the current request out of the statistics. */
static inline void prof_discard(void)
{
    prof_span.open = prof_span.samples_cpu = false;
}
