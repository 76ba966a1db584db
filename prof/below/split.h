/* Where the backing layer's time went, and what became of the bytes that callers wrote. */
#pragma once

#include "prof/snapshot.h"

/* Estimates, which add up to the time that the daemon spent in calls on the source. */
enum backing_part {
    IN_FILESYSTEM, /* working there, or copying from and to its page cache */
    IN_QUEUE,      /* these three are the block stages, and are 0 without the block tracepoints */
    IN_DEVICE,
    IN_COMPLETION,
    IN_OTHER_WAIT, /* asleep, but not for a block request that is known to be the daemon's */
    BACKING_PARTS,
};

struct backing_split {
    double total_s;
    double part_s[BACKING_PARTS];
};

/* For a mount without a modelled device. */
struct backing_split backing_split_of(const struct prof_snapshot *snapshot);

struct written_bytes {
    uint64_t by_callers;
    uint64_t to_source; /* with headers and conversions */
    uint64_t to_device; /* by everyone, to the topmost block devices */
};

struct written_bytes written_bytes_of(const struct prof_snapshot *snapshot);
