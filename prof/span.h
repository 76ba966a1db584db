/*
 * The span of the request that this thread is serving. The request loop opens and closes it; the
 * code below charges its time to a layer. With no open span, as in the offline commands or with
 * profiling off, charging reads no clock.
 */
#pragma once

#include "prof/clock.h"
#include "prof/names.h"

struct prof_span {
    bool open;
    bool failed;
    unsigned op;
    unsigned entered; /* one bit per layer */
    uint64_t epoch;   /* of the recorder, when the request arrived */
    uint64_t started;
    uint64_t ticks[PROF_LAYERS];
    uint64_t bytes;
    uint64_t backing_bytes;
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

/* Keeps the current request out of the statistics. */
static inline void prof_discard(void)
{
    prof_span.open = false;
}
