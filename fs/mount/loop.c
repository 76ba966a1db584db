#include "fs/mount/loop.h"

#include "fs/mount/requests.h"
#include "fs/util/log.h"
#include "fs/util/scratch.h"
#include "fs/util/stall.h"

#include <errno.h>
#include <linux/fuse.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <unistd.h>

/* A request is placed so that a write's data begins on a page, as O_DIRECT needs. */
#define WRITE_HEADER_BYTES (sizeof(struct fuse_in_header) + sizeof(struct fuse_write_in))
#define REQUEST_OFFSET     (IO_ALIGNMENT - WRITE_HEADER_BYTES)
#define BUFFER_BYTES       (MAX_IO_BYTES + (size_t)2 * IO_ALIGNMENT)

/* Busy callers could keep the queue from ever running empty. */
#define MAX_DRAIN_NS (5 * NS_PER_S)

struct worker {
    struct loop *loop;
    struct worker *next;
    pthread_t thread;
    int epoll_fd;
    uint8_t *buffer;
    struct prof_shard *shard;
    bool has_slept; /* since its last request */
};

struct loop {
    struct mount *mount;
    int fuse_fd;
    int ended_fd; /* an eventfd that is never read, so it wakes every thread */
    atomic_int error;
    _Atomic uint64_t drain_until_ns; /* 0 until the loop is to end */
    atomic_uint waiting;             /* threads that would take the next request */
    atomic_uint active;              /* threads that are not stalled; raised under `lock` */
    atomic_bool is_polling;          /* one thread at most does */

    pthread_mutex_t lock; /* guards the rest */
    struct worker *workers;
    unsigned worker_count;
};

static void *work(void *argument);

static void free_worker(struct worker *worker)
{
    if (worker->epoll_fd >= 0)
        close(worker->epoll_fd);
    free(worker->buffer);
    free(worker);
}

/* With an epoll instance each, a request wakes one thread, and the oldest idle one at that. */
static int watch(struct worker *worker)
{
    struct epoll_event request = {.events = EPOLLIN | EPOLLEXCLUSIVE};
    struct epoll_event end = {.events = EPOLLIN};

    worker->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    if (worker->epoll_fd < 0 ||
        epoll_ctl(worker->epoll_fd, EPOLL_CTL_ADD, worker->loop->fuse_fd, &request) != 0 ||
        epoll_ctl(worker->epoll_fd, EPOLL_CTL_ADD, worker->loop->ended_fd, &end) != 0)
        return -errno;
    return 0;
}

/* Needs loop->lock. */
static int add_worker(struct loop *loop)
{
    struct worker *worker = calloc(1, sizeof(*worker));
    int err;

    if (!worker)
        return -ENOMEM;
    worker->loop = loop;
    err = watch(worker);
    if (!err) {
        worker->buffer = aligned_alloc(IO_ALIGNMENT, BUFFER_BYTES);
        worker->shard = worker->buffer ? prof_shard_new(loop->mount->profiler.recorder) : NULL;
        err = worker->shard ? 0 : -ENOMEM;
    }
    loop->waiting++;
    if (!err)
        err = -pthread_create(&worker->thread, NULL, work, worker);
    if (err) {
        loop->waiting--;
        free_worker(worker);
        return err;
    }
    worker->next = loop->workers;
    loop->workers = worker;
    loop->worker_count++;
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
    if (needs_worker(loop) && loop->worker_count < 2 * MAX_THREADS)
        add_worker(loop);
    pthread_mutex_unlock(&loop->lock);
}

static void on_stall(void *context, bool stalled)
{
    struct loop *loop = context;

    if (stalled) {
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
    loop->drain_until_ns = prof_monotonic_ns() + MAX_DRAIN_NS;
    eventfd_write(loop->ended_fd, 1);
}

/* Returns the request's size, or a negative errno: -EAGAIN if there is none. */
static ssize_t try_receive(const struct worker *worker, uint64_t *started)
{
    ssize_t size;

    *started = prof_ticks();
    size =
        read(worker->loop->fuse_fd, worker->buffer + REQUEST_OFFSET, BUFFER_BYTES - REQUEST_OFFSET);
    if (size >= 0)
        return size;
    /* ENOENT: the request was withdrawn. */
    return errno == EINTR || errno == ENOENT ? -EAGAIN : -errno;
}

static ssize_t poll_briefly(const struct worker *worker, uint64_t *started)
{
    struct loop *loop = worker->loop;
    const uint64_t patience_ns = loop->mount->options.poll_us * UINT64_C(1000);
    const uint64_t since = *started;
    ssize_t size = -EAGAIN;

    if (patience_ns == 0 || atomic_exchange(&loop->is_polling, true))
        return size;
    while (size == -EAGAIN && prof_ticks_to_ns(prof_ticks_since(since)) < patience_ns)
        size = try_receive(worker, started);
    loop->is_polling = false;
    return size;
}

/* Waits for a request and returns its size, or 0 when this thread is to end. */
static size_t receive(struct worker *worker, uint64_t *started)
{
    struct loop *loop = worker->loop;

    for (worker->has_slept = false;; worker->has_slept = true) {
        const uint64_t deadline = loop->drain_until_ns;
        struct epoll_event event;
        ssize_t size;

        if (deadline && prof_monotonic_ns() > deadline)
            return 0;
        size = try_receive(worker, started);
        if (size == -EAGAIN)
            size = poll_briefly(worker, started);
        if (size > 0)
            return (size_t)size;
        if (size != -EAGAIN)
            end_loop(loop, size == -ENODEV || size == -ECONNABORTED ? 0 : (int)size);
        if (size != -EAGAIN || deadline)
            return 0;
        epoll_wait(worker->epoll_fd, &event, 1, -1);
    }
}

static void serve(const struct worker *worker, size_t size, uint64_t started)
{
    struct mount *mount = worker->loop->mount;
    const struct fuse_buf buffer = {.mem = worker->buffer + REQUEST_OFFSET, .size = size};
    const struct fuse_in_header *request = buffer.mem;

    request_begin(mount, worker->shard, request, started, worker->has_slept);
    keep_one_waiting(worker->loop);
    fuse_session_process_buf(mount->session, &buffer);
    request_end();
    if (request->opcode == FUSE_INIT && fuse_session_exited(mount->session))
        end_loop(worker->loop, -EPROTO);
}

static void *work(void *argument)
{
    struct worker *worker = argument;
    struct loop *loop = worker->loop;
    uint64_t started;
    size_t size;

    stall_listen(on_stall, loop);
    while ((size = receive(worker, &started)) > 0) {
        loop->waiting--;
        serve(worker, size, started);
        loop->waiting++;
    }
    store_thread_cleanup();
    return NULL;
}

int loop_start(struct mount *mount, struct loop **out)
{
    struct loop *loop = calloc(1, sizeof(*loop));
    int err;

    if (!loop)
        return -ENOMEM;
    loop->mount = mount;
    loop->fuse_fd = fuse_session_fd(mount->session);
    loop->ended_fd = eventfd(0, EFD_CLOEXEC);
    pthread_mutex_init(&loop->lock, NULL);
    err = loop->ended_fd < 0 || fcntl(loop->fuse_fd, F_SETFL, O_NONBLOCK) != 0 ? -errno : 0;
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
    return loop->ended_fd;
}

static struct worker *take_worker(struct loop *loop)
{
    struct worker *worker;

    pthread_mutex_lock(&loop->lock);
    worker = loop->workers;
    if (worker)
        loop->workers = worker->next;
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
        free_worker(worker);
    }
    err = loop->error;
    if (loop->ended_fd >= 0)
        close(loop->ended_fd);
    pthread_mutex_destroy(&loop->lock);
    free(loop);
    return err;
}
