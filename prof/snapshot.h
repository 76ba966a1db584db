/* The statistics at one moment, with all that is needed to interpret them. */
#pragma once

#include "prof/below/below.h"
#include "prof/histogram.h"
#include "prof/span.h"
#include "prof/transport/transport.h"
#include "prof/verdict/device.h"

/* Bucket i counts requests that found [2^i, 2^(i+1)) in the daemon, themselves included. */
#define IN_FLIGHT_BUCKETS 12

/* Nothing but uint64_t, which the recorder relies on. */
struct prof_op_stats {
    uint64_t errors;
    uint64_t bytes;
    uint64_t backing_bytes;
    uint64_t tallies[PROF_TALLIES];
    uint64_t in_flight[IN_FLIGHT_BUCKETS];
    uint64_t sizes[HISTOGRAM_BUCKETS];    /* of reads and writes as requested, in bytes */
    struct histogram layers[PROF_LAYERS]; /* the count of PROF_TOTAL is the operation's */
};

/* What the mount measured of this machine as it started. */
struct prof_machine {
    unsigned cores;
    double gcm_ns_per_byte;
    double xts_ns_per_byte;
    double probe_ns; /* what recording one request costs the daemon */
};

/* How the mount is set up. Strings are valid UTF-8 without control characters. */
struct prof_setup {
    const char *source;
    const char *mountpoint;
    const char *cache;
    const char *cipher;
    const char *gcm_library; /* NULL in the snapshot of an older measfs */
    const char *io;
    const char *io_note; /* why io=auto chose that engine, or NULL */
    const char *intake;
    const char *intake_note;    /* why intake=auto chose that one, or NULL */
    const char *transport_note; /* why the kernel is not sampled, or NULL */
    bool backing_direct;
    bool passthrough;
    unsigned poll_us;
    bool caches_reads; /* above measfs */
    bool caches_writes;
    const char *key_state;
    const char *key_note; /* for people: how the source is unlocked and what to back up */
    uint64_t authentication_failures; /* since the mount, with or without profiling */
    bool is_modelled;
    struct device_profile device;
    struct prof_machine machine;
};

/* What the latest trial since the last reset measured. The costs are shares of throughput. */
struct trial_outcome {
    int64_t ended_at; /* in seconds since 1970; 0 if there was none */
    char cipher[16];
    double cost;
    double low; /* of the 95% interval */
    double high;
    double modelled_cost; /* the part of `cost` that was not measured */
};

struct prof_snapshot {
    struct prof_setup setup;
    struct prof_clock clock;
    struct transport_summary transport;
    bool enabled;
    uint64_t epoch;   /* grows with each reset, and from mount to mount */
    double elapsed_s; /* with profiling on, since the last reset */
    struct below below;
    struct trial_outcome trial;
    double command_s; /* how long the caller is known to have been at work; else 0 */
    struct prof_op_stats ops[PROF_OPS]; /* last, for recent.c */
};

void prof_op_stats_merge(struct prof_op_stats *into, const struct prof_op_stats *from);

/*
 * Replaces PROF_OPS operations; with NULL, by zeros. It touches only those that ran, so that the
 * others take no memory. For the same reason, a snapshot has to begin as zeros, as from calloc().
 */
void prof_copy_ops(struct prof_op_stats *into, const struct prof_op_stats *from);

/* The sum of the operations of one flow; of all, for PROF_FLOWS. */
void prof_sum_flow(const struct prof_snapshot *snapshot, enum prof_flow flow,
                   struct prof_op_stats *sum);

/* Leaves what happened after `earlier`. Returns false, and all, if a reset lies between them. */
bool prof_snapshot_subtract(struct prof_snapshot *snapshot, const struct prof_snapshot *earlier);

/* Lists the operations that ran, most time first, and returns how many there are. */
unsigned prof_rank_ops(const struct prof_snapshot *snapshot, unsigned ranked[PROF_OPS]);

/* A layer's time for each request, also those that did not enter it; 0 without requests. */
double prof_mean_ns(const struct prof_op_stats *op, enum prof_layer layer);

/* A layer's part of the total time, from 0 to 1. */
double prof_share(const struct prof_op_stats *op, enum prof_layer layer);

const char *prof_tally_name(enum prof_tally tally);
