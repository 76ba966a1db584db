/*
 * The memory that the daemon shares with its program on the block layer's tracepoints. The program
 * counts every request to the source's disks, and follows some of them from when they are made,
 * through the queue, until the device has completed them.
 */
#pragma once

#include <linux/types.h>

#define BLOCK_DISKS    32
#define BLOCK_FOLLOWED 16
#define BLOCK_CORES    256 /* further ones share a place, and may lose a sample */

/*
 * Every request is followed while that takes at most half of the places, and while they come no
 * faster than this on average. Beyond that, one in BLOCK_PERIOD is.
 */
#define BLOCK_SPACING_NS 40000
#define BLOCK_BURST_NS   1000000
#define BLOCK_PERIOD     8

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
    BLOCK_QUEUE,      /* until the request is issued to the driver */
    BLOCK_DEVICE,     /* from then until it is complete */
    BLOCK_COMPLETION, /* handing the result up and waking the waiter; seen since Linux 6.5 */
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

/* The followed request that a core has last completed, until the core is done with it. */
struct block_completing {
    __u64 since; /* 0 if there is none */
    __u64 sector;
    __u32 disk;
    __u32 owner;
    __u64 weight;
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

    __u64 booked_until; /* moves on by BLOCK_SPACING_NS with each request that is surely followed */
    struct block_followed followed[BLOCK_FOLLOWED];
    struct block_completing completing[BLOCK_CORES];
    struct block_sums sums[BLOCK_OWNERS];
};

/* The start of the records of all four events. */
struct block_event {
    __u64 common;
    __u32 disk;
    __u32 padding;
    __u64 sector;
    __u32 sectors;
};
