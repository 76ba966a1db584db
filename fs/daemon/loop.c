#include "fs/daemon/loop.h"

#include "fs/backing/identity.h"
#include "fs/handshake/handshake.h"
#include "fs/ops/handler.h"
#include "fs/request/crew.h"

#include <errno.h>
#include <linux/fuse.h>
#include <malloc.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/queue.h>

/* A request is placed so that a write's data begins on a page, as O_DIRECT needs. */
#define WRITE_HEADER_BYTES (sizeof(struct fuse_in_header) + sizeof(struct fuse_write_in))
#define REQUEST_OFFSET     (IO_ALIGNMENT - WRITE_HEADER_BYTES)
#define BUFFER_BYTES       (MAX_IO_BYTES + (size_t)2 * IO_ALIGNMENT)

/* Busy callers could keep the queue from ever running empty. */
#define MAX_DRAIN_NS (5 * NS_PER_S)

/*
 * How many threads there may be beyond the option threads, in place of stalled ones. The kernel has
 * at most as many writes of its own under way, so those alone cannot hold up other callers.
 */
#define MAX_REPLACEMENTS MAX_BACKGROUND_REQUESTS

struct worker {
    struct exchange exchange; /* first, so that on_stall() finds the worker by its request */
    struct loop *loop;
    LIST_ENTRY(worker) link;
    pthread_t thread;
    uint8_t *buffer;
};

LIST_HEAD(workers, worker);

struct loop {
    struct mount *mount;
    struct intake intake;
    struct crew *crew;
    atomic_int error;
    _Atomic uint64_t drain_until_ns; /* 0 until the loop is to end */
    atomic_uint waiting;             /* threads that would take the next request */
    atomic_uint active;              /* threads that are not stalled; raised under `lock` */

    pthread_mutex_t lock; /* guards the rest */
    struct workers running;
    struct workers ended; /* still to be joined. They keep their statistics for the next thread */
    unsigned thread_count;
};

static void *work(void *argument);
static void on_stall(struct request *req, bool is_stalled);

/* Needs loop->lock. */
static struct worker *unused_worker(struct loop *loop)
{
    struct profiler *profiler = &loop->mount->profiler;
    struct worker *worker = LIST_FIRST(&loop->ended);

    if (worker) {
        LIST_REMOVE(worker, link);
        pthread_join(worker->thread, NULL);
        return worker;
    }
    worker = calloc(1, sizeof(*worker));
    if (worker)
        *worker = (struct worker){.loop = loop,
                                  .exchange = {.intake = &loop->intake,
                                               .shard = prof_shard_new(profiler->recorder),
                                               .credit.desk = desk_new(profiler->attribution)}};
    return worker;
}

/* Needs loop->lock. */
static int add_worker(struct loop *loop)
{
    struct mount *mount = loop->mount;
    struct worker *worker = unused_worker(loop);
    int err;

    if (!worker)
        return -ENOMEM;
    worker->exchange.request = (struct request){.backing = &mount->backing,
                                                .mount = mount,
                                                .nodes = &mount->nodes,
                                                .crew = loop->crew,
                                                .on_stall = on_stall,
                                                .feeds_device = mount->store.direct,
                                                .ciphers.library = mount->options.crypto};
    worker->buffer = request_alloc(&worker->exchange.request, BUFFER_BYTES);
    err = worker->buffer && worker->exchange.shard && worker->exchange.credit.desk ? 0 : -ENOMEM;
    loop->waiting++;
    if (!err)
        err = -pthread_create(&worker->thread, NULL, work, worker);
    if (err) {
        loop->waiting--;
        free(worker->buffer);
        free(worker);
        return err;
    }
    LIST_INSERT_HEAD(&loop->running, worker, link);
    loop->thread_count++;
    loop->active++;
    return 0;
}

static bool needs_worker(const struct loop *loop)
{
    return loop->waiting == 0 && loop->active < loop->mount->options.threads;
}

/* If no thread can be had, requests just wait for the present ones. */
static void keep_one_waiting(struct loop *loop)
{
    if (!needs_worker(loop))
        return;
    pthread_mutex_lock(&loop->lock);
    /* A thread that waits for the kernel's writes is always replaced: someone has to serve them. */
    if (needs_worker(loop) && loop->thread_count < loop->mount->options.threads + MAX_REPLACEMENTS +
                                                       loop->mount->write_backs)
        add_worker(loop);
    pthread_mutex_unlock(&loop->lock);
}

static void on_stall(struct request *req, bool is_stalled)
{
    struct loop *loop = ((struct worker *)req)->loop;

    if (is_stalled) {
        loop->active--;
        keep_one_waiting(loop);
    } else {
        loop->active++;
    }
}

static void end_loop(struct loop *loop, int error)
{
    if (error)
        loop->error = error;
    loop->mount->is_stopping = true;
    loop->drain_until_ns = monotonic_ns() + MAX_DRAIN_NS;
    intake_end(&loop->intake);
}

/* Waits for a request. Returns false when this thread is to end. */
static bool receive(const struct worker *worker, struct receipt *receipt)
{
    struct loop *loop = worker->loop;
    const uint64_t deadline = loop->drain_until_ns;
    int err;

    if (deadline && monotonic_ns() > deadline)
        return false;
    err = intake_receive(&loop->intake, worker->buffer + REQUEST_OFFSET,
                         BUFFER_BYTES - REQUEST_OFFSET, receipt);
    if (err && err != -EAGAIN)
        end_loop(loop, err == -ENODEV || err == -ECONNABORTED ? 0 : err);
    return !err;
}

static void serve(struct worker *worker, const struct receipt *receipt)
{
    struct mount *mount = worker->loop->mount;
    const struct fuse_buf buffer = {.mem = worker->buffer + REQUEST_OFFSET, .size = receipt->size};
    struct fuse_in_header *request = buffer.mem;

    handshake_translate(request);
    exchange_begin(&worker->exchange, request, receipt);
    keep_one_waiting(worker->loop);
    if (!handshake_intercept(&worker->exchange.request, request))
        handler_run(&worker->exchange, &buffer);
    exchange_end(&worker->exchange);
    if (request->opcode == FUSE_INIT && fuse_session_exited(mount->session))
        end_loop(worker->loop, -EPROTO);
}

/* A stalled thread is replaced, so once it is back there may be one more than the limit. */
static bool leaves_as_surplus(struct loop *loop)
{
    bool leaves = loop->active > loop->mount->options.threads;

    if (leaves) {
        pthread_mutex_lock(&loop->lock);
        leaves = loop->active > loop->mount->options.threads;
        loop->active -= leaves;
        loop->thread_count -= leaves;
        pthread_mutex_unlock(&loop->lock);
    }
    if (!leaves) {
        loop->waiting++;
        return false;
    }
    intake_leave(&loop->intake);
    keep_one_waiting(loop);
    return true;
}

/* Once the loop is ending, loop_finish() may have taken the worker from its list. */
static void end_worker(struct worker *worker)
{
    struct loop *loop = worker->loop;

    request_release(&worker->exchange.request);
    free(worker->buffer);
    pthread_mutex_lock(&loop->lock);
    if (!loop->drain_until_ns) {
        /* Under the lock, since with a sanitizer's allocator the first call is not thread-safe. */
        malloc_trim(0);
        LIST_REMOVE(worker, link);
        LIST_INSERT_HEAD(&loop->ended, worker, link);
    }
    pthread_mutex_unlock(&loop->lock);
}

static void *work(void *argument)
{
    struct worker *worker = argument;
    struct loop *loop = worker->loop;
    struct receipt receipt;

    identity_reset(&worker->exchange.request);
    intake_join(&loop->intake);
    while (receive(worker, &receipt)) {
        loop->waiting--;
        serve(worker, &receipt);
        if (leaves_as_surplus(loop))
            break;
    }
    end_worker(worker);
    return NULL;
}

int loop_start(struct mount *mount, struct loop **out)
{
    const unsigned cores = mount->profiler.cores;
    struct loop *loop = calloc(1, sizeof(*loop));
    int err;

    if (!loop)
        return -ENOMEM;
    loop->mount = mount;
    pthread_mutex_init(&loop->lock, NULL);
    loop->crew = crew_hire(MIN(cores, mount->options.threads));
    err =
        intake_init(&loop->intake, fuse_session_fd(mount->session), mount->options.poll_us, cores);
    if (!err) {
        pthread_mutex_lock(&loop->lock);
        err = add_worker(loop);
        pthread_mutex_unlock(&loop->lock);
    }
    if (err)
        loop_finish(loop);
    else
        *out = loop;
    return err;
}

int loop_ended_fd(const struct loop *loop)
{
    return loop->intake.ended_fd;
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
    err = loop->error;
    crew_dismiss(loop->crew);
    intake_destroy(&loop->intake);
    pthread_mutex_destroy(&loop->lock);
    free(loop);
    return err;
}
