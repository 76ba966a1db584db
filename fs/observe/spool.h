/* Holds what a mount records until the recording program reads it. Thread-safe. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* It is closed if all but its lock is zero. */
struct spool {
    atomic_bool is_open;           /* changed under the lock */
    _Atomic uint64_t opened_ticks; /* likewise */
    pthread_mutex_t lock;
    const char *heading; /* empty unless the items are lines of text */
    char *bytes;         /* that are yet to be read */
    size_t size;
    size_t taken;
    uint64_t dropped; /* items that found no room, since this was last taken */
};

/* Returns 0, -ENOMEM, or -EBUSY if it is open already. `heading` is the first thing in it. */
int spool_open(struct spool *spool, const char *heading);
void spool_close(struct spool *spool);

/* Adds an item whole, or counts it as dropped. For one that could not be made, pass NULL. */
void spool_put(struct spool *spool, const void *item, size_t size);

/* Adds a line such as "# dropped 7" if any item was, and counts anew. */
void spool_report_drops(struct spool *spool);

/*
 * Takes up to `size` bytes, and of text whole lines if one fits. Never waits: 0 means none
 * for now.
 */
size_t spool_take(struct spool *spool, void *into, size_t size);

/*
 * Two ways to wipe the names that a spool holds, also those that were read already. The first is
 * for text, and counts the unread events as dropped. The second is for items of one size, and
 * zeroes one field in each.
 */
void spool_drop_lines(struct spool *spool);
void spool_blank_field(struct spool *spool, size_t item_size, size_t offset, size_t size);

/* The time from its opening to a reading of the profiler's clock; 0 for an earlier one. */
uint64_t spool_ns_at(const struct spool *spool, uint64_t ticks);
