/* The kernel's counters for what lies under a source. Any user may read them. */
#pragma once

#include "prof/below/stack.h"

#include <stdint.h>

#define NFS_OPS 28

/* For all users of a block device. A request's time includes its wait in the queue. */
struct device_counts {
    uint64_t reads;
    uint64_t writes;
    uint64_t read_bytes;
    uint64_t written_bytes;
    uint64_t read_ms;
    uint64_t write_ms;
    uint64_t busy_ms; /* with at least one request under way */
};

/* For all users of an NFS mount on this machine. */
struct nfs_counts {
    uint64_t requests;
    uint64_t queue_ms;      /* until a request was sent */
    uint64_t round_trip_ms; /* from then until its reply */
};

/* Nothing but uint64_t, which adding and subtracting rely on. */
struct below_counters {
    uint64_t daemon_read_bytes;    /* from any block device, by this process */
    uint64_t daemon_written_bytes; /* these count as soon as they are in the page cache */
    uint64_t disk_bytes;           /* read and written by everyone on the topmost block device */
    struct device_counts devices[STACK_LAYERS]; /* in the order of the stack */
    struct nfs_counts nfs[NFS_OPS];
};

/* Where the counters for one directory are. */
struct counter_source {
    const char *system;       /* as for stack_discover() */
    char nfs_point[PATH_MAX]; /* as /proc spells it; empty unless the directory is on NFS */
    struct stack stack;
};

void counter_source_find(struct counter_source *source, const char *system, const char *directory);

/*
 * Brings `last`, the kernel's own figures, up to date, and adds what they have grown by to `sum`
 * unless that is NULL. The kernel's times wrap after 2^32 ms, so call it more often than that.
 */
void counters_advance(const struct counter_source *source, struct below_counters *last,
                      struct below_counters *sum);

/* No counter goes below 0. */
void counters_subtract(struct below_counters *counters, const struct below_counters *earlier);

/* As the protocol has it, in capitals. The last is "other", for all that have no place. */
const char *nfs_op_name(size_t op);
