#include "fs/util/crew.h"

#include "prof/clock.h"

#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <sys/param.h>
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
};

static struct helper helpers[MAX_HELPERS];
static unsigned core_count;
static void (*thread_cleanup)(void);
static atomic_uint busy; /* owners and their helpers */
static atomic_bool is_dismissed;

/* Returns false if every slice is claimed. */
static bool work_on_next(struct crew_job *job)
{
    const size_t slice = job->claimed < job->slices ? job->claimed++ : job->slices;
    int err;

    if (slice >= job->slices)
        return false;
    err = job->work(job->context, slice);
    if (err)
        job->error = err;
    /* Publishes the slice's bytes and its error to crew_await(). */
    job->finished |= 1U << slice;
    return true;
}

static void *help(void *argument)
{
    struct helper *helper = argument;

    while (TEMP_FAILURE_RETRY(sem_wait(&helper->called)) == 0 && !is_dismissed) {
        struct crew_job *job = atomic_exchange(&helper->offer, NULL);
        const uint64_t started = prof_ticks();

        if (!job)
            continue;
        while (work_on_next(job))
            continue;
        job->helped_ticks += prof_ticks_since(started);
        helper->is_working = false;
    }
    thread_cleanup();
    return NULL;
}

void crew_hire(unsigned cores, void (*cleanup)(void))
{
    core_count = cores;
    thread_cleanup = cleanup;
    is_dismissed = false;
    for (size_t i = 0; i < MAX_HELPERS; i++)
        sem_init(&helpers[i].called, 0, 0);
}

void crew_dismiss(void)
{
    core_count = 0;
    is_dismissed = true;
    for (struct helper *helper = helpers; helper < helpers + MAX_HELPERS; helper++) {
        sem_post(&helper->called);
        if (helper->is_started)
            pthread_join(helper->thread, NULL);
        helper->is_started = false;
        sem_destroy(&helper->called);
    }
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
    busy++;
    helper->is_working = true;
    helper->offer = job;
    sem_post(&helper->called);
    return true;
}

void crew_begin(struct crew_job *job)
{
    busy++;
    /* With less than two slices to do, a helper would wake up too late. */
    for (size_t i = 0; i < MAX_HELPERS && 2 * (i + 2) <= job->slices && busy < core_count; i++)
        job->helpers |= (unsigned)call(&helpers[i], job) << i;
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
        if (!work_on_next(job))
            sched_yield();
    }
}

uint64_t crew_end(struct crew_job *job)
{
    job->claimed = job->slices;
    for (size_t i = 0; i < MAX_HELPERS; i++) {
        struct helper *helper = &helpers[i];

        if (!(job->helpers & 1U << i))
            continue;
        if (!atomic_exchange(&helper->offer, NULL))
            while (helper->is_working)
                sched_yield();
        helper->is_taken = false;
        busy--;
    }
    busy--;
    return job->helped_ticks;
}
