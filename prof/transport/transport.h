/*
 * The FUSE layer's time. The daemon sees only its own receiving and replying; the rest comes from
 * the kernel's samples, or from a calibration. docs/method.md has the rules.
 */
#pragma once

#include "prof/activity.h"
#include "prof/transport/sampler_state.h"

/* What a caller sees of a request, less what the daemon does. */
struct round_trip {
    uint64_t warm_ns; /* one request right after another */
    uint64_t cold_ns; /* after a pause, in which both sides fell asleep */
    double ns_per_byte;
    uint64_t syscall_ns; /* the part that even the kernel's samples do not cover */
};

struct transport_summary {
    bool uses_kernel;
    struct round_trip round_trip; /* all 0 if calibration failed */
    uint64_t samples;
    uint64_t request_ns; /* means of the samples; see struct sampler_state */
    uint64_t reply_ns;
    uint64_t wake_ns;
};

/* Set before the first request that counts. */
struct transport {
    struct round_trip round_trip;
    struct sampler_state *_Atomic kernel; /* may be NULL */
};

/* Call as the reply begins, at `now`. Gives the kernel our part if it is following this request. */
void transport_replying(const struct transport *transport, const struct prof_span *span,
                        uint64_t now);

/* The whole FUSE layer of an answered request, of which the daemon timed `timed_ns`. */
uint64_t transport_estimate(const struct transport *transport, struct prof_span *span,
                            struct pace pace, uint64_t timed_ns);

void transport_set_enabled(struct transport *transport, bool enabled);
void transport_reset(struct transport *transport);
struct transport_summary transport_summarize(const struct transport *transport);
