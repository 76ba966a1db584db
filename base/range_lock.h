/* A readers-writer lock over ranges of numbers. Overlapping claims are granted in arrival order. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>

#define RANGE_END UINT64_MAX

/* Belongs to the lock from range_lock() to range_unlock(); usually on the holder's stack. */
struct range {
    uint64_t first;
    uint64_t last; /* inclusive */
    bool exclusive;
    TAILQ_ENTRY(range) link;
};

struct range_lock {
    pthread_mutex_t mutex;
    pthread_cond_t released;
    TAILQ_HEAD(, range) claims; /* held and waiting, oldest first */
};

void range_lock_init(struct range_lock *lock);
void range_lock_destroy(struct range_lock *lock);

/* range_lock() in two steps, for a caller that has to know of a wait before it begins. */
bool range_claim(struct range_lock *lock, struct range *range); /* true if granted at once */
void range_await(struct range_lock *lock, const struct range *range);

void range_lock(struct range_lock *lock, struct range *range);
void range_unlock(struct range_lock *lock, struct range *range);

static inline struct range whole_range(bool exclusive)
{
    return (struct range){.first = 0, .last = RANGE_END, .exclusive = exclusive};
}
