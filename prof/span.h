/*
 * The span of a request: what is measured while it is served. The recorder opens and closes it, and
 * the account fills it in between.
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
    bool is_copied_unseen; /* the daemon's timers miss the kernel's copying of its data */
};

/* Sums that explain the layers' times. docs/method.md says how they are used. */
enum prof_tally {
    TALLY_INSIDE_NS, /* between receiving and replying */
    TALLY_ACTIVE_NS, /* wall time, counted once for the mount */
    TALLY_PAUSED_NS, /* gaps that may be idleness, or a caller that computes; see activity.h */
    TALLY_PAUSES,
    TALLY_FLOW_ACTIVE_NS, /* once for each flow */
    TALLY_CALLER_NS,      /* once for each caller */
    TALLY_FILE_NS,        /* once for each file */
    TALLY_READER_NS,      /* for which callers that the kernel reads ahead for were watched */
    TALLY_READER_CPU_NS,  /* the part of that in which they ran */
    TALLY_SEQUENTIAL,
    TALLY_SYNCS,         /* in the source, whichever request asked for them */
    TALLY_WRITTEN_BYTES, /* to the source, for any purpose */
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
    TALLY_MODEL_AWAKE_NS, /* CPU time that the end of those waits took */
    TALLY_MODEL_EXTRA_WAIT_NS,
    TALLY_MODEL_BUSY_NS,
    TALLY_MODEL_EXTRA_BUSY_NS,
    TALLY_KERNEL_TIMED, /* requests whose FUSE layer came from the kernel's samples */
    TALLY_HELPED_NS,    /* crypto on other cores */
    TALLY_OVERLAP_NS,   /* the part of that during a transfer, which is charged to crypto */
    TALLY_UNSEEN_OPENS, /* of files that the kernel reads and writes by itself */
    PROF_TALLIES,
};

/* What calls on the source, and the copying around them, are for. */
enum purpose {
    FOR_CONTENT,    /* what the caller asked for */
    FOR_BLOCK_REST, /* the rest of a block that is being rewritten */
    FOR_PAGE_REST,  /* the rest of a page, which O_DIRECT moves whole */
    FOR_HEADER,
    FOR_CONVERSION,
    FOR_STATE, /* keys, redo records, and the notes of conversions */
};

#define MAX_STRETCHES 24

/* When a request was in which layer, for a timeline. The time between stretches is the daemon's. */
struct stretch_log {
    unsigned count; /* of all, also those for which there was no room */
    struct stretch {
        enum prof_layer layer;
        uint64_t from; /* in ticks */
        uint64_t ticks;
    } stretches[MAX_STRETCHES];
};

struct prof_span {
    struct prof_shard *shard;
    bool open;
    bool failed;
    bool samples_cpu; /* of its backing calls and crypto */
    bool in_extra;
    enum purpose purpose; /* kept also while the span is not open */
    struct prof_request request;
    unsigned entered; /* one bit per layer */
    uint64_t epoch;   /* of the recorder, when the request arrived */
    uint64_t started;
    uint64_t received;
    uint64_t ticks[PROF_LAYERS];
    uint64_t bytes;
    uint64_t backing_bytes;
    uint64_t tallies[PROF_TALLIES];
    struct stretch_log *log;       /* NULL unless a timeline is being recorded */
    _Atomic uint64_t helped_ticks; /* the one member that other threads write */

    /* The readings at the start of the present interval. */
    struct {
        uint64_t ticks;
        uint64_t helped_ticks;
        uint64_t cpu_ns;
        long sleeps;
    } interval;
};

/* For the account and the recorder. */
static inline void prof_charge(struct prof_span *span, enum prof_layer layer, uint64_t ticks)
{
    span->ticks[layer] += ticks;
    span->entered |= 1U << layer;
}

static inline void prof_log_stretch(struct prof_span *span, struct stretch stretch)
{
    if (span->log && span->log->count++ < MAX_STRETCHES)
        span->log->stretches[span->log->count - 1] = stretch;
}

static inline void prof_charge_stretch(struct prof_span *span, enum prof_layer layer, uint64_t from,
                                       uint64_t ticks)
{
    prof_charge(span, layer, ticks);
    prof_log_stretch(span, (struct stretch){layer, from, ticks});
}

/* CPU time is taken to grow with this, to scale the samples up to all requests. */
static inline uint64_t prof_weight(uint64_t requests, uint64_t bytes)
{
    return requests * 4096 + bytes;
}

/* Keeps the request out of the statistics. */
static inline void prof_discard(struct prof_span *span)
{
    span->open = span->samples_cpu = false;
}
