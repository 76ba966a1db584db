/*
 * The memory that the daemon shares with its program on the block layer's tracepoints. The program
 * counts every request to the source's disks, and follows some of them from when they are made,
 * through the queue, until the device has completed them.
 */
#pragma once

#include <linux/types.h>

#define BLOCK_DISKS    32
#define BLOCK_FOLLOWED 16

/* A request is followed if it comes this long after the one before, and otherwise one in so many.
 */
#define BLOCK_QUIET_NS 500000
#define BLOCK_PERIOD   8

/* The divided buckets of prof/histogram.h, which a program in the kernel cannot include. */
#define BLOCK_FIRST_BUCKET 5
#define BLOCK_BUCKETS      32
#define BLOCK_SUB_BUCKETS  20

enum block_owner {
    BLOCK_OWN,          /* made by one of the daemon's threads */
    BLOCK_UNATTRIBUTED, /* made by any other thread, also one of the kernel's that works for us */
    BLOCK_OWNERS,
};

enum block_stage {
    BLOCK_QUEUE,  /* until the request is issued to the driver */
    BLOCK_DEVICE, /* from then until it is complete */
    BLOCK_STAGES,
};

enum block_phase {
    BLOCK_FREE,
    BLOCK_CLAIMED, /* its members are being written */
    BLOCK_QUEUED,
    BLOCK_ISSUED,
};

struct block_followed {
    __u64 phase;
    __u64 sector;
    __u32 sectors; /* 0 for a flush */
    __u32 disk;
    __u32 owner;
    __u32 weight; /* how many requests it stands for */
    __u64 made_at;
    __u64 issued_at;
};

/* A sample counts as often as its weight says. */
struct block_times {
    __u64 sum_ns;
    __u64 counts[BLOCK_BUCKETS * BLOCK_SUB_BUCKETS];
};

struct block_sums {
    __u64 requests;
    __u64 samples;
    __u64 unfollowed; /* the weight of samples that found no room, which the next one takes on */
    struct block_times stages[BLOCK_STAGES];
};

struct block_state {
    /* The daemon's part. It is known by its process id within its namespace. */
    __u32 enabled;
    __u32 process;
    __u64 namespace_device;
    __u64 namespace_inode;
    __u32 disks[BLOCK_DISKS]; /* up to the first 0 */

    __u64 last_made_at;
    struct block_followed followed[BLOCK_FOLLOWED];
    struct block_sums sums[BLOCK_OWNERS];
};

/* The start of the records of block_getrq, block_rq_issue and block_rq_complete. */
struct block_event {
    __u64 common;
    __u32 disk;
    __u32 padding;
    __u64 sector;
    __u32 sectors;
};
