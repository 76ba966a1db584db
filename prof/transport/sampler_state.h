/*
 * The memory that the daemon shares with its program in the kernel. The program follows one request
 * at a time, from the kernel's queue until its caller runs again, and keeps only sums and the
 * latest few results.
 */
#pragma once

#include <linux/types.h>

/* By operation; reads and writes by size instead. */
#define SAMPLER_CLASSES 96
#define SAMPLER_RECENT  16

/* After a reset this many requests are all sampled; then one in SAMPLER_PERIOD, on average. */
#define SAMPLER_EAGER  64
#define SAMPLER_PERIOD 32

enum sampler_phase {
    SAMPLER_FREE,
    SAMPLER_SENT,
    SAMPLER_ANSWERING, /* the daemon has filled in its part */
    SAMPLER_ENDED,     /* and the caller is yet to run */
};

struct sampler_class {
    __u64 count;
    __u64 recent_ns[SAMPLER_RECENT]; /* the whole FUSE layer */
};

/* The padding keeps what every request reads apart from what every request writes. */
struct sampler_state {
    __u64 phase;
    __u64 unique;
    __u32 connection;
    __u32 enabled;
    __u32 sender;
    __u32 sender_is_off_cpu;
    __u64 sender_task;
    __u64 sent_at; /* CLOCK_MONOTONIC, like all times here */
    __u64 ended_at;
    __u64 padding;

    __s64 countdown;
    __u64 more_padding[7];

    /* The daemon's part. */
    __u64 received_at;
    __u64 replying_at;
    __u32 class;
    __u32 is_awaited;

    __u64 samples;
    __u64 request_ns; /* sums: until the daemon had the request, */
    __u64 reply_ns;   /* until the kernel had the reply, */
    __u64 wake_ns;    /* and until the caller ran */
    struct sampler_class classes[SAMPLER_CLASSES];
};

/* The start of the records of fuse_request_send and fuse_request_end. */
struct sampler_event {
    __u64 common;
    __u32 connection;
    __u32 padding;
    __u64 unique;
};
