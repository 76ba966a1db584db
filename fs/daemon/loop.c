#include "fs/daemon/loop.h"

#include "base/files.h"
#include "crypto/registers.h"
#include "crypto/secret.h"
#include "fs/backing/identity.h"
#include "fs/ops/ops.h"
#include "fs/request/helpers.h"

#include <errno.h>
#include <malloc.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <sys/queue.h>
#include <sys/sysinfo.h>

/* Busy callers could keep the queue from ever running empty. */
#define MAX_DRAIN_NS (5 * NS_PER_S)

/*
 * How many threads there may be beyond the option threads, in place of stalled ones. The kernel has
 * at most as many writes of its own under way, so those alone cannot hold up other callers.
 */
#define MAX_REPLACEMENTS MAX_BACKGROUND_REQUESTS

/* No request is served meanwhile, so this bounds what a change of keys makes callers wait. */
#define MAX_PAUSE_S 3

/* The threads of one queue. */
struct group {
    struct queue queue;
    atomic_uint waiting;   /* those that would take the next request */
    atomic_uint active;    /* those that are not stalled; raised under the loop's lock */
    unsigned thread_count; /* guarded by that lock */
};

struct worker {
    struct loop *loop;
    struct group *group;
    LIST_ENTRY(worker) link;
    pthread_t thread;
    struct channel channel;
    struct overseer overseer;
    struct request req;
    struct operation op;
    struct observer observer;
    bool has_run_alone; /* for the request that it is serving */
};

LIST_HEAD(workers, worker);

struct loop {
    struct mount *mount;
    struct helper_pool *helpers;
    int ended_fd;  /* an eventfd that is never read */
    int recall_fd; /* one that wakes every thread, until a pause ends. Used under the lock */
    sem_t opened;  /* the first thread of a queue has opened its channel, or has failed to */
    atomic_int error;
    _Atomic uint64_t drain_until_ns; /* 0 until the loop is to end */

    pthread_mutex_t lock;   /* guards the rest */
    pthread_cond_t changed; /* one of the next two, or the number of threads */
    atomic_bool is_paused;
    unsigned parked;
    unsigned thread_count;
    struct workers running;
    struct workers ended; /* still to be joined. They keep their statistics for the next thread */

    struct group groups[]; /* the device's, and then any for the cores */
};

static void *work(void *argument);
static void on_stall(void *context, bool is_stalled);

static bool has_given_up(void *context)
{
    const struct worker *worker = context;

    return operation_is_abandoned(&worker->op);
}

/* Needs loop->lock. */
static struct worker *unused_worker(struct loop *loop)
{
    struct mount *mount = loop->mount;
    struct worker *worker = LIST_FIRST(&loop->ended);

    if (worker) {
        LIST_REMOVE(worker, link);
        pthread_join(worker->thread, NULL);
        return worker;
    }
    worker = calloc(1, sizeof(*worker));
    if (!worker)
        return NULL;
    worker->loop = loop;
    worker->overseer = (struct overseer){on_stall, has_given_up, worker};
    worker->observer = (struct observer){.all = &mount->observers,
                                         .req = &worker->req,
                                         .caches_reads = mount->options.cache != CACHE_NONE,
                                         .times_copies = mount->connection.intake->times_copies};
    if (observer_init(&worker->observer) == 0)
        return worker;
    free(worker);
    return NULL;
}

/* Needs loop->lock. */
static int add_worker(struct loop *loop, struct group *group)
{
    struct mount *mount = loop->mount;
    struct worker *worker = unused_worker(loop);
    int err;

    if (!worker)
        return -ENOMEM;
    worker->group = group;
    worker->req = (struct request){.backing = &mount->backing,
                                   .nodes = &mount->nodes,
                                   .pool = loop->helpers,
                                   .overseer = &worker->overseer,
                                   .feeds_device = mount->store.direct,
                                   .ciphers.library = mount->options.crypto};
    worker->channel = (struct channel){.queue = &group->queue,
                                       .is_first = group->thread_count == 0,
                                       .buffer = request_alloc(&worker->req, CHANNEL_BYTES)};
    group->waiting++;
    group->active++;
    /* The new thread would keep a copy of them, and may start too late for a pause to wipe it. */
    wipe_vector_registers();
    err = worker->channel.buffer ? -pthread_create(&worker->thread, NULL, work, worker) : -ENOMEM;
    if (err) {
        group->waiting--;
        group->active--;
        free(worker->channel.buffer);
        free(worker);
        return err;
    }
    LIST_INSERT_HEAD(&loop->running, worker, link);
    group->thread_count++;
    loop->thread_count++;
    return 0;
}

static bool needs_worker(const struct loop *loop, const struct group *group)
{
    return group->waiting == 0 && group->active < loop->mount->options.threads;
}

/* If no thread can be had, requests just wait for the present ones. */
static void keep_one_waiting(struct loop *loop, struct group *group)
{
    if (!needs_worker(loop, group))
        return;
    pthread_mutex_lock(&loop->lock);
    /* A thread that waits for the kernel's writes is always replaced: someone has to serve them. */
    if (needs_worker(loop, group) && group->thread_count < loop->mount->options.threads +
                                                               MAX_REPLACEMENTS +
                                                               loop->mount->write_backs)
        add_worker(loop, group);
    pthread_mutex_unlock(&loop->lock);
}

static void on_stall(void *context, bool is_stalled)
{
    const struct worker *worker = context;

    if (is_stalled) {
        worker->group->active--;
        keep_one_waiting(worker->loop, worker->group);
    } else {
        worker->group->active++;
    }
}

static void end_loop(struct loop *loop, int error)
{
    if (error)
        loop->error = error;
    loop->mount->is_stopping = true;
    pthread_mutex_lock(&loop->lock);
    loop->drain_until_ns = monotonic_ns() + MAX_DRAIN_NS;
    eventfd_write(loop->recall_fd, 1);
    pthread_mutex_unlock(&loop->lock);
    eventfd_write(loop->ended_fd, 1);
}

/* The first `used` bytes of its buffer are a request that is still to be served. */
static void wipe_worker(struct worker *worker, size_t used)
{
    explicit_bzero(worker->channel.buffer + used, CHANNEL_BYTES - used);
    explicit_bzero(&worker->observer.credit.path, sizeof(worker->observer.credit.path));
    request_wipe(&worker->req);
}

static void sit_out_pause(struct worker *worker, size_t used)
{
    struct loop *loop = worker->loop;

    wipe_worker(worker, used);
    pthread_mutex_lock(&loop->lock);
    loop->parked++;
    pthread_cond_broadcast(&loop->changed);
    while (loop->is_paused)
        pthread_cond_wait(&loop->changed, &loop->lock);
    loop->parked--;
    pthread_mutex_unlock(&loop->lock);
}

static int run_alone(struct loop *loop, struct request *req, lone_action *action, void *context)
{
    struct worker *worker = req->overseer ? req->overseer->context : NULL; /* or the main thread */
    const unsigned own = worker ? 1 : 0;
    struct timespec deadline;
    eventfd_t recalls;
    int result = 0;

    if (worker) {
        wipe_worker(worker, CHANNEL_BYTES);
        worker->has_run_alone = true;
    }
    clock_gettime(CLOCK_MONOTONIC, &deadline);
    deadline.tv_sec += MAX_PAUSE_S;
    pthread_mutex_lock(&loop->lock);
    if (loop->is_paused) {
        pthread_mutex_unlock(&loop->lock);
        return -EBUSY;
    }
    loop->is_paused = true;
    eventfd_write(loop->recall_fd, 1);
    while (!result && loop->parked + own < loop->thread_count)
        if (pthread_cond_clockwait(&loop->changed, &loop->lock, CLOCK_MONOTONIC, &deadline) != 0)
            result = -EBUSY;
    if (!result) {
        helper_pool_stop(loop->helpers);
        result = action(req, context);
    }
    loop->is_paused = false;
    if (!loop->drain_until_ns)
        eventfd_read(loop->recall_fd, &recalls);
    pthread_cond_broadcast(&loop->changed);
    pthread_mutex_unlock(&loop->lock);
    return result;
}

/* Waits for a request. Returns false when this thread is to end. */
static bool receive(struct worker *worker, struct receipt *receipt)
{
    struct loop *loop = worker->loop;
    uint64_t deadline;
    int err;

    do {
        deadline = loop->drain_until_ns;
        if (deadline && monotonic_ns() > deadline)
            return false;
        err = worker->group->queue.intake->receive(&worker->channel, &worker->op.in, receipt);
        if (loop->is_paused)
            sit_out_pause(worker, err ? 0 : receipt->used);
    } while (err == -EAGAIN && !deadline);
    if (err && err != -EAGAIN)
        end_loop(loop, err == -ENODEV || err == -ECONNABORTED ? 0 : err);
    return !err;
}

/*
 * Two kinds of request bring secrets after the threads were wiped for locking: the one that changed
 * the keys, and one with a hidden name that the locked mount has refused. The statistics count the
 * second under its directory.
 */
static void wipe_before_replying(struct worker *worker, const struct receipt *receipt)
{
    struct operation *op = &worker->op;
    const bool is_refused_name =
        op->out.error == -ENOKEY && source_hides_names(&op->mount->store.source);

    if (is_refused_name) {
        explicit_bzero(worker->channel.buffer, receipt->used);
        op->in.name = NULL;
    }
    if (is_refused_name || worker->has_run_alone)
        secret_wipe_traces();
    worker->has_run_alone = false;
}

static void serve(struct worker *worker, const struct receipt *receipt)
{
    const struct intake *intake = worker->group->queue.intake;
    const struct prof_request *seen = &worker->req.span.request;
    struct operation *op = &worker->op;

    op->rehearsal = observe_receipt(&worker->observer, &op->in, receipt);
    keep_one_waiting(worker->loop, worker->group);
    dispatch(op);
    wipe_before_replying(worker, receipt);
    intake->served(&worker->channel, seen->is_awaited && seen->size);
    if (message_needs_reply(&op->in)) {
        observe_reply(&worker->observer, &op->in);
        intake->send(&worker->channel, op->in.unique, &op->out);
    }
    observe_end(&worker->observer);
}

/* A stalled thread is replaced, so once it is back there may be one more than the limit. */
static bool leaves_as_surplus(struct loop *loop, struct group *group)
{
    bool leaves =
        group->active > loop->mount->options.threads && group->queue.intake->lets_threads_leave;

    if (leaves) {
        pthread_mutex_lock(&loop->lock);
        leaves = group->active > loop->mount->options.threads;
        group->active -= leaves;
        pthread_mutex_unlock(&loop->lock);
    }
    return leaves;
}

/* Once the loop is ending, loop_finish() may have taken the worker from its list. */
static void end_worker(struct worker *worker)
{
    struct loop *loop = worker->loop;

    wipe_worker(worker, 0);
    request_release(&worker->req);
    free(worker->channel.buffer);
    pthread_mutex_lock(&loop->lock);
    worker->group->thread_count--;
    loop->thread_count--;
    pthread_cond_broadcast(&loop->changed);
    if (!loop->drain_until_ns) {
        /* Under the lock, since with a sanitizer's allocator the first call is not thread-safe. */
        malloc_trim(0);
        LIST_REMOVE(worker, link);
        LIST_INSERT_HEAD(&loop->ended, worker, link);
    }
    pthread_mutex_unlock(&loop->lock);
}

/* A mount cannot do without the first thread of any queue. */
static bool open_channel(struct worker *worker)
{
    const int err = worker->group->queue.intake->open(&worker->channel);

    if (err) {
        worker->group->waiting--;
        worker->group->active--;
    }
    if (err && worker->channel.is_first)
        end_loop(worker->loop, err);
    if (worker->channel.is_first)
        sem_post(&worker->loop->opened);
    return !err;
}

static void *work(void *argument)
{
    struct worker *worker = argument;
    struct loop *loop = worker->loop;
    struct group *group = worker->group;
    bool is_surplus = false;
    struct receipt receipt;

    worker->op = (struct operation){
        .mount = loop->mount, .req = &worker->req, .buffer = channel_data(&worker->channel)};
    identity_reset(&worker->req);
    for (bool is_open = open_channel(worker);
         is_open && !is_surplus && receive(worker, &receipt);) {
        group->waiting--;
        serve(worker, &receipt);
        is_surplus = leaves_as_surplus(loop, group);
        group->waiting += !is_surplus;
    }
    group->queue.intake->close(&worker->channel);
    if (is_surplus)
        keep_one_waiting(loop, group);
    end_worker(worker);
    return NULL;
}

static int start_group(struct loop *loop, struct group *group)
{
    int err;

    pthread_mutex_lock(&loop->lock);
    err = add_worker(loop, group);
    pthread_mutex_unlock(&loop->lock);
    if (!err)
        TEMP_FAILURE_RETRY(sem_wait(&loop->opened));
    return err ? err : loop->error;
}

int loop_start(struct mount *mount, struct loop **out)
{
    const struct intake *intake = mount->connection.intake;
    const unsigned cores = mount->observers.profiler.cores;
    /* The kernel waits until each core has a queue, also those that could only be plugged in. */
    const size_t core_queues = intake == &device_intake ? 0 : (size_t)get_nprocs_conf();
    struct loop *loop = calloc(1, sizeof(*loop) + (1 + core_queues) * sizeof(*loop->groups));
    struct queue *device;
    int err;

    if (!loop)
        return -ENOMEM;
    loop->mount = mount;
    pthread_mutex_init(&loop->lock, NULL);
    pthread_cond_init(&loop->changed, NULL);
    sem_init(&loop->opened, 0, 0);
    mount->loop = loop;
    mount->run_alone = run_alone;
    loop->helpers = helper_pool_new(MIN(cores, mount->options.threads));
    loop->ended_fd = eventfd(0, EFD_CLOEXEC);
    loop->recall_fd = eventfd(0, EFD_CLOEXEC);
    device = &loop->groups->queue;
    *device = (struct queue){.intake = &device_intake,
                             .fuse_fd = mount->connection.fd,
                             .recall_fd = loop->recall_fd,
                             .caches_reads = mount->options.cache != CACHE_NONE};
    if (loop->ended_fd >= 0 && loop->recall_fd >= 0)
        device->waiters = waiters_new(device, core_queues ? 0 : mount->options.poll_us, cores);
    err = device->waiters ? start_group(loop, loop->groups) : -errno;
    for (size_t core = 0; !err && core < core_queues; core++) {
        struct group *group = &loop->groups[1 + core];

        group->queue =
            (struct queue){intake, device->fuse_fd, loop->recall_fd, .core = (uint16_t)core};
        err = start_group(loop, group);
    }
    if (err)
        loop_finish(loop);
    else
        *out = loop;
    return err;
}

int loop_ended_fd(const struct loop *loop)
{
    return loop->ended_fd;
}

static struct worker *take_worker(struct loop *loop)
{
    struct worker *worker;

    pthread_mutex_lock(&loop->lock);
    worker = LIST_FIRST(LIST_EMPTY(&loop->running) ? &loop->ended : &loop->running);
    if (worker)
        LIST_REMOVE(worker, link);
    pthread_mutex_unlock(&loop->lock);
    return worker;
}

int loop_finish(struct loop *loop)
{
    struct worker *worker;
    int err;

    end_loop(loop, 0);
    while ((worker = take_worker(loop))) {
        pthread_join(worker->thread, NULL);
        free(worker);
    }
    err = close_after(loop->ended_fd, close_after(loop->recall_fd, loop->error));
    helper_pool_free(loop->helpers);
    waiters_free(loop->groups->queue.waiters);
    sem_destroy(&loop->opened);
    pthread_cond_destroy(&loop->changed);
    pthread_mutex_destroy(&loop->lock);
    free(loop);
    return err;
}
