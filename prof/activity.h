/*
 * How requests overlap, which no single thread can know: how long the mount, each caller and each
 * file were at work. Unlike the histograms this is shared, at a few atomic exchanges per request.
 */
#pragma once

#include "prof/span.h"

#include <stdatomic.h>

/*
 * A shorter gap between two requests is part of the work, and one longer than the second limit is
 * idleness. In between it is a pause, which could be either: a compiler makes them, and a person.
 */
#define ACTIVITY_IDLE_NS  UINT64_C(20000000)
#define ACTIVITY_PAUSE_NS UINT64_C(3000000000)

#define ACTIVITY_SLOTS 128

/* One caller or file. Those that share a slot displace each other, and then count as new. */
struct activity_slot {
    _Alignas(64) _Atomic uint64_t key;
    _Atomic uint64_t replied_at;
    _Atomic uint64_t
        detail; /* a caller's last request, a file's next offset, a reader's CPU time */
};

struct activity {
    _Alignas(64) atomic_uint in_flight;
    _Atomic uint64_t replied_at;
    _Atomic uint64_t flow_replied_at[PROF_FLOWS];
    struct activity_slot callers[ACTIVITY_SLOTS];
    struct activity_slot files[ACTIVITY_SLOTS];
    struct activity_slot readers[ACTIVITY_SLOTS]; /* as of the last look at each */
};

/* What the caller's previous request says about this one. */
struct pace {
    uint64_t gap_ns; /* from the start of that reply until this had been received; 0 if unknown */
    bool is_repeat;  /* that request was of the same kind and size */
};

/* Call as the reply begins, at `now`. Adds to the span's tallies. */
struct pace activity_note(struct activity *activity, struct prof_span *span, uint64_t now);

/*
 * Call after the reply. If the request was read-ahead, its caller may have run meanwhile, and then
 * was not delayed by it. Now and then this asks the kernel for that caller's CPU time.
 */
void activity_watch_reader(struct activity *activity, struct prof_span *span);

/* Forgets the past, so that no time before a reset or without profiling is counted later. */
void activity_reset(struct activity *activity);
