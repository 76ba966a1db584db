/* How many bytes the daemon moves to and from real devices, and how many its disk moves in all. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

struct disk_use {
    uint64_t read_bytes; /* by this process; what it writes counts once it is in the page cache */
    uint64_t written_bytes;
    uint64_t all_bytes; /* by everyone; 0 for a filesystem that names no block device */
};

/* Since some time in the past. */
struct disk_use disk_use_now(dev_t device);

struct disk_use disk_use_plus(struct disk_use a, struct disk_use b);

/* No member goes below 0. */
struct disk_use disk_use_minus(struct disk_use a, struct disk_use b);
