/*
 * The operations of a load at a rate. They become due at random times, as requests from independent
 * users do, whether or not the earlier ones are done. The load's threads take them in that order.
 * One that is timed from when it was due thus includes its wait for a free thread.
 */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

struct arrivals {
    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t closing;
    double mean_gap_ns;
    uint64_t random;
    uint64_t opens_ns;  /* no operation begins earlier */
    uint64_t next_ns;   /* when the first one is due that no thread has taken */
    uint64_t closed_ns; /* none that is due later is served; UINT64_MAX while they are open */
    unsigned in_service;
};

#define ARRIVALS_INITIALIZER                                                                       \
    ((struct arrivals){.lock = PTHREAD_MUTEX_INITIALIZER, .closing = PTHREAD_COND_INITIALIZER})

/*
 * Begins a new series, while no thread is using the last one. With a backlog, the load goes on as
 * far behind as it was.
 */
void arrivals_open(struct arrivals *arrivals, uint64_t rate, uint64_t seed, uint64_t opens_ns,
                   uint64_t backlog_ns);

/* Takes the next operation, and waits until it is due. Returns false if there is no further one. */
bool arrivals_await(struct arrivals *arrivals, uint64_t *due_ns);

/*
 * Follows each operation that was served. With `closes_if_idle`, the series ends if that has left
 * nothing to do. A series that begins and ends idle has whole bursts only, so its latencies are
 * those of one that never ends.
 */
void arrivals_end_one(struct arrivals *arrivals, bool closes_if_idle);

/* Ends the series now. The operations that are due and have a thread are still served. */
void arrivals_close(struct arrivals *arrivals);
bool arrivals_are_closed(struct arrivals *arrivals);

/* For a series that has ended: how long the first operation that was not served had been due. */
uint64_t arrivals_backlog_ns(const struct arrivals *arrivals);
