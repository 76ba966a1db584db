#include "fs/request/helpers.h"

#include "crypto/secret.h"

#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdlib.h>
#include <unistd.h>

/* More would only wait for the one thread that writes the result. */
#define MAX_HELPERS 3U

struct helper {
    const struct helper_pool *pool;
    atomic_bool is_taken; /* by an owner, who alone may start it and call it */
    bool is_started;
    pthread_t thread;
    sem_t called;
    struct parallel_job *_Atomic offer; /* whoever takes it out decides whether it is accepted */
    atomic_bool is_working;
    atomic_bool is_stopped;
    struct cipher_state ciphers;
};

struct helper_pool {
    unsigned cores;
    cpu_set_t allowed; /* a helper would otherwise be tied to the core of whoever starts it */
    atomic_uint busy;  /* owners and their helpers */
    struct helper helpers[MAX_HELPERS];
};

/* Returns false if every chunk is claimed. */
static bool work_on_next(struct parallel_job *job, struct cipher_state *ciphers)
{
    const size_t chunk = job->claimed < job->chunks ? job->claimed++ : job->chunks;
    int err;

    if (chunk >= job->chunks)
        return false;
    err = job->work(job->context, ciphers, chunk);
    if (err)
        job->error = err;
    /* Publishes the chunk's bytes and its error to job_await(). */
    job->finished |= 1U << chunk;
    return true;
}

static void *help(void *argument)
{
    struct helper *helper = argument;

    sched_setaffinity(0, sizeof(helper->pool->allowed), &helper->pool->allowed);
    while (TEMP_FAILURE_RETRY(sem_wait(&helper->called)) == 0 && !helper->is_stopped) {
        struct parallel_job *job = atomic_exchange(&helper->offer, NULL);

        if (!job)
            continue;
        helper->ciphers.library = job->req->ciphers.library;
        for (uint64_t from = prof_ticks(); work_on_next(job, &helper->ciphers); from = prof_ticks())
            account_help(&job->req->span, from);
        helper->is_working = false;
    }
    cipher_state_release(&helper->ciphers);
    secret_wipe_traces();
    return NULL;
}

struct helper_pool *helper_pool_new(unsigned cores)
{
    struct helper_pool *pool = calloc(1, sizeof(*pool));

    if (!pool)
        return NULL;
    pool->cores = cores;
    sched_getaffinity(0, sizeof(pool->allowed), &pool->allowed);
    for (size_t i = 0; i < MAX_HELPERS; i++) {
        pool->helpers[i].pool = pool;
        sem_init(&pool->helpers[i].called, 0, 0);
    }
    return pool;
}

void helper_pool_stop(struct helper_pool *pool)
{
    for (size_t i = 0; pool && i < MAX_HELPERS; i++) {
        struct helper *helper = &pool->helpers[i];

        if (!helper->is_started)
            continue;
        helper->is_stopped = true;
        sem_post(&helper->called);
        pthread_join(helper->thread, NULL);
        helper->is_started = false;
        helper->is_stopped = false;
    }
}

void helper_pool_free(struct helper_pool *pool)
{
    helper_pool_stop(pool);
    for (size_t i = 0; pool && i < MAX_HELPERS; i++)
        sem_destroy(&pool->helpers[i].called);
    free(pool);
}

static bool call(struct helper *helper, struct parallel_job *job)
{
    if (atomic_exchange(&helper->is_taken, true))
        return false;
    if (!helper->is_started)
        helper->is_started = pthread_create(&helper->thread, NULL, help, helper) == 0;
    if (!helper->is_started) {
        helper->is_taken = false;
        return false;
    }
    job->pool->busy++;
    helper->is_working = true;
    helper->offer = job;
    sem_post(&helper->called);
    return true;
}

void job_begin(struct parallel_job *job)
{
    struct helper_pool *pool = job->pool;
    const size_t open_chunks = job->chunks - job->claimed;

    if (!pool)
        return;
    pool->busy++;
    /* With less than two chunks to do, a helper would wake up too late. */
    for (size_t i = 0; i < MAX_HELPERS && 2 * (i + 2) <= open_chunks && pool->busy < pool->cores;
         i++)
        job->helpers |= (unsigned)call(&pool->helpers[i], job) << i;
}

int job_await(struct parallel_job *job, size_t chunks)
{
    for (;;) {
        const int finished = __builtin_ctzll(~(unsigned long long)job->finished);

        if (job->error)
            return job->error;
        if ((size_t)finished >= chunks)
            return finished;
        /* A chunk takes less time than falling asleep and waking up. */
        if (!work_on_next(job, &job->req->ciphers))
            sched_yield();
    }
}

void job_end(struct parallel_job *job)
{
    if (!job->pool)
        return;
    job->claimed = job->chunks;
    for (size_t i = 0; i < MAX_HELPERS; i++) {
        struct helper *helper = &job->pool->helpers[i];

        if (!(job->helpers & 1U << i))
            continue;
        if (!atomic_exchange(&helper->offer, NULL))
            while (helper->is_working)
                sched_yield();
        helper->is_taken = false;
        job->pool->busy--;
    }
    job->pool->busy--;
}
