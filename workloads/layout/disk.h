/*
 * What the disk under a directory does. Whether data came from a cache is told from this, because
 * a filesystem may accept O_DIRECT, or a request to drop its pages, and do nothing about it.
 */
#pragma once

#include "prof/below/counters.h"

/* By all who use the disk. */
struct disk_use {
    bool is_known; /* not for storage behind a network or another program */
    double read_bytes, written_bytes;
    double busy_s; /* with requests under way, or with something waiting for them */
};

struct disk_watch {
    struct counter_source source;
    struct below_counters counters;
    double read_bytes, written_bytes, io_wait_s; /* of the machine, at the last look */
};

/* `directory` is absolute and resolved. */
void disk_watch_begin(struct disk_watch *watch, const char *directory);

/* What the disk has done since the last call. */
struct disk_use disk_watch_take(struct disk_watch *watch);

struct disk_use disk_use_plus(struct disk_use a, struct disk_use b);
