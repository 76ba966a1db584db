/*
 * Gets requests from the kernel to threads with few wake-ups, which cost more than a small request.
 *
 * A thread that finds no request polls briefly, and less often the less that pays. Otherwise the
 * kernel wakes one sleeper for a request. While a lone caller sends small requests one after the
 * other, it wakes nobody: the polling thread serves them all, and a sleeper only looks in each
 * millisecond, in case that thread is held up. On two cores that also goes for read-ahead that the
 * source has cached, since a second thread would take the core on which the caller uses the data.
 */
#include "fs/intake/intake.h"

#include "base/files.h"
#include "base/log.h"
#include "fs/backing/calls.h"
#include "prof/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/param.h>
#include <sys/timerfd.h>
#include <sys/uio.h>
#include <unistd.h>

#define TICK_NS          1000000
#define SOLO_FROM_STREAK 4
#define MAX_SOLO_BYTES   65536

/* After this many misses in a row polls thin out, by halves, down to one chance in 64. */
#define FREE_MISSES  2U
#define MAX_HALVINGS 6U

/* The threads of the queue. */
struct waiters {
    int fuse_fd;
    int epoll_fd;
    int tick_fd;
    int recall_fd;
    unsigned cores;
    uint64_t poll_ns;

    atomic_uint threads;
    atomic_uint sleepers;
    atomic_uint serving;
    atomic_bool is_armed; /* the next request wakes a sleeper */
    atomic_bool has_poller;
    atomic_uint misses; /* of polls, in a row; these two belong to the poller */
    atomic_uint skips;

    /* Hints, which racing threads may get wrong at the price of a wake-up or a tick. */
    atomic_uint caller;
    _Atomic uint64_t written_node; /* by the latest request, or 0 */
    atomic_uint streak;            /* requests in a row that suit a lone caller */
    atomic_uint streak_at_tick;
    atomic_bool do_reads_wait; /* the latest large one slept in the source */

    pthread_mutex_t lock; /* keeps the next in step with the ticks */
    atomic_bool is_solo;
};

static int watch(const struct waiters *waiters, int operation, int fd, uint32_t events)
{
    struct epoll_event event = {.events = events, .data.fd = fd};

    return fd < 0 || epoll_ctl(waiters->epoll_fd, operation, fd, &event) != 0 ? -errno : 0;
}

struct waiters *waiters_new(const struct queue *queue, unsigned poll_us, unsigned cores)
{
    struct waiters *waiters = malloc(sizeof(*waiters));
    int err;

    if (!waiters)
        return NULL;
    *waiters =
        (struct waiters){.fuse_fd = queue->fuse_fd,
                         .epoll_fd = epoll_create1(EPOLL_CLOEXEC),
                         .tick_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK),
                         .recall_fd = queue->recall_fd,
                         .cores = cores,
                         .poll_ns = poll_us * UINT64_C(1000),
                         .is_armed = true,
                         .lock = PTHREAD_MUTEX_INITIALIZER};
    err = waiters->epoll_fd < 0 || fcntl(queue->fuse_fd, F_SETFL, O_NONBLOCK) != 0 ? -errno : 0;
    if (!err)
        err = watch(waiters, EPOLL_CTL_ADD, waiters->tick_fd, EPOLLIN | EPOLLET);
    if (!err)
        err = watch(waiters, EPOLL_CTL_ADD, queue->recall_fd, EPOLLIN);
    if (!err)
        err = watch(waiters, EPOLL_CTL_ADD, queue->fuse_fd, EPOLLIN | EPOLLONESHOT);
    if (!err)
        return waiters;
    waiters_free(waiters);
    errno = -err;
    return NULL;
}

void waiters_free(struct waiters *waiters)
{
    if (!waiters)
        return;
    close_after(waiters->epoll_fd, 0);
    close_after(waiters->tick_fd, 0);
    free(waiters);
}

static void set_solo(struct waiters *waiters, bool is_solo)
{
    const struct timespec period = {.tv_nsec = is_solo ? TICK_NS : 0};

    if (!is_solo)
        waiters->streak = waiters->streak_at_tick = 0;
    if (waiters->is_solo == is_solo)
        return;
    pthread_mutex_lock(&waiters->lock);
    waiters->is_solo = is_solo;
    timerfd_settime(waiters->tick_fd, 0, &(struct itimerspec){period, period}, NULL);
    pthread_mutex_unlock(&waiters->lock);
}

/*
 * Whoever stops looking for requests calls this, after any set_solo(). So either a request wakes a
 * sleeper, or the ticks do. A thread that finds the flag set late does the arming itself.
 */
static void leave_watch(struct waiters *waiters)
{
    if (!waiters->is_solo && !atomic_exchange(&waiters->is_armed, true))
        watch(waiters, EPOLL_CTL_MOD, waiters->fuse_fd, EPOLLIN | EPOLLONESHOT);
}

static int open_channel(struct channel *channel)
{
    channel->queue->waiters->threads++;
    return 0;
}

static void close_channel(struct channel *channel)
{
    struct waiters *waiters = channel->queue->waiters;

    waiters->threads--;
    set_solo(waiters, false);
    leave_watch(waiters);
}

/* Returns the request's size, or -EAGAIN if there is none. */
static ssize_t read_message(int fuse_fd, void *buffer, size_t room, struct message *message)
{
    const ssize_t size = read(fuse_fd, buffer, room);

    /* ENOENT: the request was withdrawn. */
    if (size <= 0)
        return size == 0 ? -ENODEV : errno == EINTR || errno == ENOENT ? -EAGAIN : -errno;
    message_decode(message, buffer, (size_t)size);
    return size;
}

int device_receive_first(int fuse_fd, struct message *message)
{
    _Alignas(struct fuse_in_header) uint8_t buffer[FUSE_MIN_READ_BUFFER];
    const ssize_t size = read_message(fuse_fd, buffer, sizeof(buffer), message);

    return size < 0 ? (int)size : 0;
}

static int try_receive(const struct channel *channel, struct message *message,
                       struct receipt *receipt)
{
    const size_t start = IO_ALIGNMENT - WRITE_HEADER_BYTES;
    ssize_t size;

    receipt->started = prof_ticks();
    size = read_message(channel->queue->fuse_fd, channel->buffer + start, CHANNEL_BYTES - start,
                        message);
    if (size < 0)
        return (int)size;
    receipt->used = start + (size_t)size;
    return 0;
}

/* A poller must not take the core that a caller needs to make its request. */
static bool become_poller(struct waiters *waiters)
{
    return waiters->poll_ns && waiters->serving + 1 < waiters->cores &&
           !atomic_exchange(&waiters->has_poller, true);
}

static int poll_briefly(const struct channel *channel, struct message *message,
                        struct receipt *receipt)
{
    struct waiters *waiters = channel->queue->waiters;
    const uint64_t since = receipt->started;
    int err = -EAGAIN;

    if (waiters->skips > 0) {
        waiters->skips--;
        return err;
    }
    while (err == -EAGAIN && prof_ticks_to_ns(prof_ticks_since(since)) < waiters->poll_ns) {
        sched_yield();
        err = try_receive(channel, message, receipt);
    }
    waiters->misses = err ? MIN(waiters->misses + 1, FREE_MISSES + MAX_HALVINGS) : 0;
    if (waiters->misses > FREE_MISSES)
        waiters->skips = (1U << (waiters->misses - FREE_MISSES)) - 1;
    return err;
}

static void begin_serving(struct channel *channel, const struct message *message)
{
    struct waiters *waiters = channel->queue->waiters;
    const uint64_t written_node = message->opcode == FUSE_WRITE ? message->node : 0;
    const uint32_t caller = message->caller.thread;
    const bool is_small = !message_is_transfer(message) || message->size <= MAX_SOLO_BYTES;
    /* What the kernel sends on its own account has no caller. */
    const bool is_same_caller = caller == 0 || atomic_exchange(&waiters->caller, caller) == caller;
    /* The kernel lets one writer at a time into a file, so all of them are as good as one. */
    const bool is_same_file =
        atomic_exchange(&waiters->written_node, written_node) == written_node && written_node;
    const bool is_alone = waiters->serving++ == 0;
    const bool needs_callers_core = !is_small &&
                                    message_is_read_ahead(message, channel->queue->caches_reads) &&
                                    waiters->cores <= 2;

    channel->waits_before = needs_callers_core ? backing_waits() : -1;
    if (!waiters->poll_ns || !(is_same_caller || is_same_file) || !is_alone ||
        !(is_small || (needs_callers_core && !waiters->do_reads_wait)))
        set_solo(waiters, false);
    else if (++waiters->streak >= SOLO_FROM_STREAK || needs_callers_core)
        set_solo(waiters, true);
    leave_watch(waiters);
}

static bool has_request(const struct waiters *waiters)
{
    return poll(&(struct pollfd){.fd = waiters->fuse_fd, .events = POLLIN}, 1, 0) > 0;
}

static void served(struct channel *channel, bool may_be_queued)
{
    struct waiters *waiters = channel->queue->waiters;

    if (channel->waits_before >= 0)
        waiters->do_reads_wait = backing_waits() != channel->waits_before;
    /* A request that does not wait gives away a caller with a queue of its own, as with AIO. */
    if (may_be_queued && waiters->streak % SOLO_FROM_STREAK == SOLO_FROM_STREAK - 1 &&
        has_request(waiters)) {
        set_solo(waiters, false);
        leave_watch(waiters);
    }
    waiters->serving--;
}

/* Returns whether it is worth looking for a request. */
static bool heed_tick(struct waiters *waiters)
{
    const unsigned streak = waiters->streak;
    uint64_t ticks;

    if (read(waiters->tick_fd, &ticks, sizeof(ticks)) < 0 ||
        atomic_exchange(&waiters->streak_at_tick, streak) != streak)
        return false;
    set_solo(waiters, false);
    return true;
}

/* Returns false if the threads are recalled. */
static bool sleep_for_request(struct waiters *waiters)
{
    struct epoll_event event = {.data.fd = -1};

    if (++waiters->sleepers >= waiters->threads)
        set_solo(waiters, false);
    leave_watch(waiters);
    while (epoll_wait(waiters->epoll_fd, &event, 1, -1) != 1 ||
           (event.data.fd == waiters->tick_fd && !heed_tick(waiters)))
        continue;
    waiters->sleepers--;
    if (event.data.fd == waiters->fuse_fd)
        waiters->is_armed = false;
    return event.data.fd != waiters->recall_fd;
}

static int receive(struct channel *channel, struct message *message, struct receipt *receipt)
{
    struct waiters *waiters = channel->queue->waiters;
    int err = try_receive(channel, message, receipt);
    bool goes_on = true;

    if (err == -EAGAIN && become_poller(waiters)) {
        err = poll_briefly(channel, message, receipt);
        waiters->has_poller = false;
    }
    receipt->has_slept = err == -EAGAIN;
    while (err == -EAGAIN && goes_on) {
        goes_on = sleep_for_request(waiters);
        err = try_receive(channel, message, receipt);
    }
    if (!err)
        begin_serving(channel, message);
    return err;
}

int device_send(int fuse_fd, uint64_t unique, const struct reply *reply)
{
    const size_t size = reply->error ? 0 : reply->size;
    struct fuse_out_header header = {(uint32_t)(sizeof(header) + size), reply->error, unique};
    const struct iovec parts[] = {{&header, sizeof(header)}, {(void *)reply->body, size}};

    return errno_unless(writev(fuse_fd, parts, 2) > 0);
}

/*
 * After some rejected replies the kernel fails the request by itself. After others it goes on
 * waiting, and the caller cannot even be killed. A bare error ends the second kind, and does no
 * harm after the first.
 */
static void send_reply(struct channel *channel, uint64_t unique, const struct reply *reply)
{
    const int err = device_send(channel->queue->fuse_fd, unique, reply);

    /* ENOENT: the connection has ended, and the request with it. */
    if (!err || err == -ENOENT)
        return;
    log_line(LOG_ERR, "the kernel has rejected a reply (%s); its caller gets an I/O error",
             strerror(-err));
    device_send(channel->queue->fuse_fd, unique, &(struct reply){.error = -EIO});
}

const struct intake device_intake = {
    .name = "device",
    .times_copies = true,
    .lets_threads_leave = true,
    .open = open_channel,
    .close = close_channel,
    .receive = receive,
    .served = served,
    .send = send_reply,
};
