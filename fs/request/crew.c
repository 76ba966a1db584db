#include "fs/request/crew.h"

#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdlib.h>
#include <unistd.h>

/* More would only wait for the one thread that writes the result. */
#define MAX_HELPERS 3U

struct helper {
    atomic_bool is_taken; /* by an owner, who alone may start it and call it */
    bool is_started;
    pthread_t thread;
    sem_t called;
    struct crew_job *_Atomic offer; /* whoever takes it out decides whether it is accepted */
    atomic_bool is_working;
    atomic_bool is_dismissed;
    struct cipher_state ciphers;
};

struct crew {
    unsigned cores;
    atomic_uint busy; /* owners and their helpers */
    struct helper helpers[MAX_HELPERS];
};

/* Returns false if every slice is claimed. */
static bool work_on_next(struct crew_job *job, struct cipher_state *ciphers)
{
    const size_t slice = job->claimed < job->slices ? job->claimed++ : job->slices;
    int err;

    if (slice >= job->slices)
        return false;
    err = job->work(job->context, ciphers, slice);
    if (err)
        job->error = err;
    /* Publishes the slice's bytes and its error to crew_await(). */
    job->finished |= 1U << slice;
    return true;
}

static void *help(void *argument)
{
    struct helper *helper = argument;

    while (TEMP_FAILURE_RETRY(sem_wait(&helper->called)) == 0 && !helper->is_dismissed) {
        struct crew_job *job = atomic_exchange(&helper->offer, NULL);

        if (!job)
            continue;
        helper->ciphers.library = job->req->ciphers.library;
        for (uint64_t from = prof_ticks(); work_on_next(job, &helper->ciphers); from = prof_ticks())
            account_help(&job->req->span, from);
        helper->is_working = false;
    }
    cipher_state_release(&helper->ciphers);
    return NULL;
}

struct crew *crew_hire(unsigned cores)
{
    struct crew *crew = calloc(1, sizeof(*crew));

    if (!crew)
        return NULL;
    crew->cores = cores;
    for (size_t i = 0; i < MAX_HELPERS; i++)
        sem_init(&crew->helpers[i].called, 0, 0);
    return crew;
}

void crew_dismiss(struct crew *crew)
{
    for (size_t i = 0; crew && i < MAX_HELPERS; i++) {
        struct helper *helper = &crew->helpers[i];

        helper->is_dismissed = true;
        sem_post(&helper->called);
        if (helper->is_started)
            pthread_join(helper->thread, NULL);
        sem_destroy(&helper->called);
    }
    free(crew);
}

static bool call(struct helper *helper, struct crew_job *job)
{
    if (atomic_exchange(&helper->is_taken, true))
        return false;
    if (!helper->is_started)
        helper->is_started = pthread_create(&helper->thread, NULL, help, helper) == 0;
    if (!helper->is_started) {
        helper->is_taken = false;
        return false;
    }
    job->crew->busy++;
    helper->is_working = true;
    helper->offer = job;
    sem_post(&helper->called);
    return true;
}

void crew_begin(struct crew_job *job)
{
    struct crew *crew = job->crew;
    const size_t open_slices = job->slices - job->claimed;

    if (!crew)
        return;
    crew->busy++;
    /* With less than two slices to do, a helper would wake up too late. */
    for (size_t i = 0; i < MAX_HELPERS && 2 * (i + 2) <= open_slices && crew->busy < crew->cores;
         i++)
        job->helpers |= (unsigned)call(&crew->helpers[i], job) << i;
}

int crew_await(struct crew_job *job, size_t slices)
{
    for (;;) {
        const int finished = __builtin_ctzll(~(unsigned long long)job->finished);

        if (job->error)
            return job->error;
        if ((size_t)finished >= slices)
            return finished;
        /* A slice takes less time than falling asleep and waking up. */
        if (!work_on_next(job, &job->req->ciphers))
            sched_yield();
    }
}

void crew_end(struct crew_job *job)
{
    if (!job->crew)
        return;
    job->claimed = job->slices;
    for (size_t i = 0; i < MAX_HELPERS; i++) {
        struct helper *helper = &job->crew->helpers[i];

        if (!(job->helpers & 1U << i))
            continue;
        if (!atomic_exchange(&helper->offer, NULL))
            while (helper->is_working)
                sched_yield();
        helper->is_taken = false;
        job->crew->busy--;
    }
    job->crew->busy--;
}
