/*
 * The one account of where a request's time goes. Storage code says what it is about to do, and
 * what for. This module alone decides which layer pays, and what is extra: work that a plain file
 * would not have needed. While a span is not open, as with profiling off, it reads no clock.
 */
#pragma once

#include "prof/span.h"

/* What account_leave() needs to return to the purpose before. */
struct account_scope {
    enum purpose outer;
    uint64_t extra_from; /* 0 unless the extra work began with this scope */
};

/* Says what the calls and transfers until account_leave() are for. Scopes may nest. */
struct account_scope account_enter(struct prof_span *span, enum purpose purpose);
void account_leave(struct prof_span *span, struct account_scope scope);

/* Whether the present purpose is a file of measfs's own, which a modelled device does not hold. */
bool account_is_bookkeeping(const struct prof_span *span);

/* Whether it is a header, which a modelled device treats apart from content. */
bool account_is_for_header(const struct prof_span *span);

/* Starts an interval, which one of the next three ends. Intervals must not nest. */
void account_start(struct prof_span *span);

/* The interval was spent in a call on the source. */
void account_backing(struct prof_span *span);

/* What a batch of transfers did, and what the modelled device made of it, if there is one. */
struct transfer_report {
    uint64_t bytes;
    uint64_t written_bytes; /* of those */
    bool has_read;
    bool has_synced;
    bool took_device_time;
    bool was_late; /* the source took longer than the model */
    uint64_t waited_ns;
    uint64_t awake_ns; /* the CPU time that this waiting took */
    uint64_t busy_ns;
};

void account_transfers(struct prof_span *span, const struct transfer_report *report);

/* The source took these bytes by another way than a transfer, such as a copy within it. */
void account_written(struct prof_span *span, uint64_t bytes);

enum cipher {
    NO_CIPHER, /* the interval stays the daemon's own */
    AES_GCM,
    AES_XTS,
    AES_SIV, /* for names, which count as no bytes of content */
};

/* The interval was spent on a cipher or its keys, and got `bytes` of content through. */
void account_cipher(struct prof_span *span, enum cipher cipher, uint64_t bytes);

/* From another thread, which has been encrypting for this request since `started`, in ticks. */
void account_help(struct prof_span *span, uint64_t started);

/* The request opened a file that the kernel will read and write by itself. */
void account_passed_through(struct prof_span *span);

/* For the recorder: the span's time so far by layer, all of it measured in the daemon. */
void account_layers(const struct prof_span *span, uint64_t layer_ns[PROF_LAYERS]);
