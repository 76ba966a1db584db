#include "workloads/load/arrivals.h"

#include "base/clock.h"
#include "workloads/load/pattern.h"

#include <math.h>
#include <sys/param.h>

#define STILL_OPEN UINT64_MAX

/* Exponential gaps make a Poisson process. */
static uint64_t draw_gap_ns(struct arrivals *arrivals)
{
    const double uniform = ldexp((double)(random_next(&arrivals->random) >> 11), -53);

    return (uint64_t)llround(-log1p(-uniform) * arrivals->mean_gap_ns);
}

void arrivals_open(struct arrivals *arrivals, uint64_t rate, uint64_t seed, uint64_t opens_ns,
                   uint64_t backlog_ns)
{
    arrivals->mean_gap_ns = (double)NS_PER_S / (double)rate;
    arrivals->random = seed;
    arrivals->opens_ns = opens_ns;
    arrivals->next_ns = opens_ns - backlog_ns + draw_gap_ns(arrivals);
    arrivals->closed_ns = STILL_OPEN;
    arrivals->in_service = 0;
}

/* Needs the lock. */
static bool take_next(struct arrivals *arrivals, uint64_t *due_ns)
{
    const uint64_t begin_ns = MAX(arrivals->next_ns, arrivals->opens_ns);
    const struct timespec begin = ns_timespec(begin_ns);

    *due_ns = arrivals->next_ns;
    arrivals->next_ns += draw_gap_ns(arrivals);
    while (arrivals->closed_ns == STILL_OPEN && monotonic_ns() < begin_ns)
        pthread_cond_clockwait(&arrivals->closing, &arrivals->lock, CLOCK_MONOTONIC, &begin);
    return *due_ns <= arrivals->closed_ns;
}

bool arrivals_await(struct arrivals *arrivals, uint64_t *due_ns)
{
    bool is_served;

    pthread_mutex_lock(&arrivals->lock);
    is_served = arrivals->closed_ns == STILL_OPEN && take_next(arrivals, due_ns);
    arrivals->in_service += is_served;
    pthread_mutex_unlock(&arrivals->lock);
    return is_served;
}

/* Needs the lock. */
static void close_now(struct arrivals *arrivals)
{
    arrivals->closed_ns = MIN(arrivals->closed_ns, monotonic_ns());
    pthread_cond_broadcast(&arrivals->closing);
}

void arrivals_end_one(struct arrivals *arrivals, bool closes_if_idle)
{
    pthread_mutex_lock(&arrivals->lock);
    if (--arrivals->in_service == 0 && closes_if_idle && arrivals->next_ns > monotonic_ns())
        close_now(arrivals);
    pthread_mutex_unlock(&arrivals->lock);
}

void arrivals_close(struct arrivals *arrivals)
{
    pthread_mutex_lock(&arrivals->lock);
    close_now(arrivals);
    pthread_mutex_unlock(&arrivals->lock);
}

bool arrivals_are_closed(struct arrivals *arrivals)
{
    bool are_closed;

    pthread_mutex_lock(&arrivals->lock);
    are_closed = arrivals->closed_ns != STILL_OPEN;
    pthread_mutex_unlock(&arrivals->lock);
    return are_closed;
}

uint64_t arrivals_backlog_ns(const struct arrivals *arrivals)
{
    return arrivals->closed_ns - MIN(arrivals->next_ns, arrivals->closed_ns);
}
