#include "base/range_lock.h"

void range_lock_init(struct range_lock *lock)
{
    pthread_mutex_init(&lock->mutex, NULL);
    pthread_cond_init(&lock->released, NULL);
    TAILQ_INIT(&lock->claims);
}

void range_lock_destroy(struct range_lock *lock)
{
    pthread_cond_destroy(&lock->released);
    pthread_mutex_destroy(&lock->mutex);
}

static bool must_wait(const struct range_lock *lock, const struct range *range)
{
    for (const struct range *older = TAILQ_FIRST(&lock->claims); older != range;
         older = TAILQ_NEXT(older, link))
        if ((older->exclusive || range->exclusive) && older->first <= range->last &&
            range->first <= older->last)
            return true;
    return false;
}

bool range_claim(struct range_lock *lock, struct range *range)
{
    bool is_granted;

    pthread_mutex_lock(&lock->mutex);
    TAILQ_INSERT_TAIL(&lock->claims, range, link);
    is_granted = !must_wait(lock, range);
    pthread_mutex_unlock(&lock->mutex);
    return is_granted;
}

void range_await(struct range_lock *lock, const struct range *range)
{
    pthread_mutex_lock(&lock->mutex);
    while (must_wait(lock, range))
        pthread_cond_wait(&lock->released, &lock->mutex);
    pthread_mutex_unlock(&lock->mutex);
}

void range_lock(struct range_lock *lock, struct range *range)
{
    if (!range_claim(lock, range))
        range_await(lock, range);
}

void range_unlock(struct range_lock *lock, struct range *range)
{
    pthread_mutex_lock(&lock->mutex);
    TAILQ_REMOVE(&lock->claims, range, link);
    if (!TAILQ_EMPTY(&lock->claims))
        pthread_cond_broadcast(&lock->released);
    pthread_mutex_unlock(&lock->mutex);
}
