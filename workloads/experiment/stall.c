#include "workloads/experiment/stall.h"

#include "base/clock.h"

#define LOOK_EVERY_NS (50 * NS_PER_MS)

/* Longer than a busy scheduler or a cgroup's CPU quota keeps a thread waiting that mostly sleeps.
 */
#define MIN_STALL_NS (300 * NS_PER_MS)

/* Needs the lock. */
static void look(struct stall_watch *watch)
{
    const uint64_t now_ns = monotonic_ns();

    if (now_ns - watch->seen_ns >= MIN_STALL_NS)
        watch->stalled_ns += now_ns - watch->seen_ns;
    watch->seen_ns = now_ns;
}

static void *keep_looking(void *argument)
{
    struct stall_watch *watch = argument;

    pthread_mutex_lock(&watch->lock);
    while (!watch->is_ending) {
        const struct timespec due = ns_timespec(watch->seen_ns + LOOK_EVERY_NS);

        pthread_cond_clockwait(&watch->ending, &watch->lock, CLOCK_MONOTONIC, &due);
        look(watch);
    }
    pthread_mutex_unlock(&watch->lock);
    return NULL;
}

int stall_watch_begin(struct stall_watch *watch)
{
    *watch = (struct stall_watch){.lock = PTHREAD_MUTEX_INITIALIZER,
                                  .ending = PTHREAD_COND_INITIALIZER,
                                  .seen_ns = monotonic_ns()};
    return -pthread_create(&watch->thread, NULL, keep_looking, watch);
}

void stall_watch_end(struct stall_watch *watch)
{
    pthread_mutex_lock(&watch->lock);
    watch->is_ending = true;
    pthread_cond_signal(&watch->ending);
    pthread_mutex_unlock(&watch->lock);
    pthread_join(watch->thread, NULL);
}

double stall_watch_take(struct stall_watch *watch)
{
    uint64_t stalled_ns;

    pthread_mutex_lock(&watch->lock);
    look(watch);
    stalled_ns = watch->stalled_ns;
    watch->stalled_ns = 0;
    pthread_mutex_unlock(&watch->lock);
    return (double)stalled_ns / NS_PER_S;
}
