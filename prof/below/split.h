/* Where the backing layer's time went, and what became of the bytes that callers wrote. */
#pragma once

#include "prof/snapshot.h"

/* Estimates, which add up to the time that the daemon spent in calls on the source. */
enum backing_part {
    IN_FILESYSTEM, /* working there, or copying from and to its page cache */
    IN_DM_CRYPT,
    IN_QUEUE, /* these three are the block stages, in their order */
    IN_DEVICE,
    IN_COMPLETION,
    IN_OTHER_WAIT, /* asleep, but not for a block request that is known to be the daemon's */
    BACKING_PARTS,
};

/* Where the time under the filesystem is taken from. */
enum split_method {
    SPLIT_BY_NOTHING,  /* all waiting is "other" */
    SPLIT_BY_COUNTERS, /* the kernel's, for whole devices: the device's part includes its queue */
    SPLIT_BY_TRACING,  /* the daemon's own block requests */
};

struct backing_split {
    enum split_method method;
    double total_s;
    double part_s[BACKING_PARTS];
    bool is_known[BACKING_PARTS]; /* else the part is 0, and its time is in another */
};

const char *backing_part_name(enum backing_part part);

/* dm-crypt's share of all but the filesystem's part; 0 without any. */
double dm_crypt_share_of_waiting(const struct backing_split *split);

/* With a modelled device, no part is known. */
struct backing_split backing_split_of(const struct prof_snapshot *snapshot);

struct written_bytes {
    uint64_t by_callers;
    uint64_t to_source; /* with headers and conversions */
    uint64_t to_device; /* by everyone, to the topmost block devices */
};

struct written_bytes written_bytes_of(const struct prof_snapshot *snapshot);
