/*
 * Gets requests from the kernel to threads with few wake-ups, which cost more than a small request.
 *
 * A thread that finds no request polls briefly, and less often the less that pays. Otherwise the
 * kernel wakes one sleeper for a request. While a lone caller sends small requests one after the
 * other, it wakes nobody: the polling thread serves them all, and a sleeper only looks in each
 * millisecond, in case that thread is held up.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct intake {
    int fuse_fd;
    int epoll_fd;
    int tick_fd;
    int ended_fd; /* an eventfd that is never read, so it wakes every thread */
    unsigned cores;
    uint64_t poll_ns;

    atomic_uint threads;
    atomic_uint sleepers;
    atomic_uint serving;
    atomic_bool is_armed; /* the next request wakes a sleeper */
    atomic_bool has_poller;
    atomic_uint misses; /* of polls, in a row; these two belong to the poller */
    atomic_uint skips;

    /* Hints, which racing threads may get wrong at the price of a wake-up or a tick. */
    atomic_uint caller;
    _Atomic uint64_t written_node; /* by the latest request, or 0 */
    atomic_uint streak;            /* requests in a row that suit a lone caller */
    atomic_uint streak_at_tick;

    pthread_mutex_t lock; /* keeps the next in step with the ticks */
    atomic_bool is_solo;
};

struct receipt {
    size_t size;
    uint64_t started; /* when the successful read began */
    bool has_slept;
};

/* Returns 0 or a negative errno; either way, call intake_destroy(). */
int intake_init(struct intake *intake, int fuse_fd, unsigned poll_us, unsigned cores);
void intake_destroy(struct intake *intake);

/* A thread joins before it receives, and leaves if it is going to stay away. */
void intake_join(struct intake *intake);
void intake_leave(struct intake *intake);

/*
 * Waits for a request, and returns 0; call intake_served() after it. -EAGAIN once intake_end() was
 * called and none is waiting, or else the connection's error.
 */
int intake_receive(struct intake *intake, void *buffer, size_t room, struct receipt *receipt);

/* Call before replying. `may_be_queued` for an awaited read or write, of which AIO sends many. */
void intake_served(struct intake *intake, bool may_be_queued);

void intake_end(struct intake *intake);
