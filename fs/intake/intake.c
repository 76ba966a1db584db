#include "fs/intake/intake.h"

#include "prof/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/fuse.h>
#include <poll.h>
#include <sched.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <sys/timerfd.h>
#include <unistd.h>

#define TICK_NS          1000000
#define SOLO_FROM_STREAK 4
#define MAX_SOLO_BYTES   65536

/* After this many misses in a row polls thin out, by halves, down to one chance in 64. */
#define FREE_MISSES  2U
#define MAX_HALVINGS 6U

static int watch(const struct intake *intake, int operation, int fd, uint32_t events)
{
    struct epoll_event event = {.events = events, .data.fd = fd};

    return fd < 0 || epoll_ctl(intake->epoll_fd, operation, fd, &event) != 0 ? -errno : 0;
}

int intake_init(struct intake *intake, int fuse_fd, unsigned poll_us, unsigned cores)
{
    int err;

    *intake = (struct intake){.fuse_fd = fuse_fd,
                              .tick_fd = -1,
                              .ended_fd = -1,
                              .cores = cores,
                              .poll_ns = poll_us * UINT64_C(1000),
                              .is_armed = true};
    pthread_mutex_init(&intake->lock, NULL);
    intake->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    if (intake->epoll_fd < 0 || fcntl(fuse_fd, F_SETFL, O_NONBLOCK) != 0)
        return -errno;
    intake->ended_fd = eventfd(0, EFD_CLOEXEC);
    err = watch(intake, EPOLL_CTL_ADD, intake->ended_fd, EPOLLIN);
    if (err)
        return err;
    intake->tick_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
    err = watch(intake, EPOLL_CTL_ADD, intake->tick_fd, EPOLLIN | EPOLLET);
    return err ? err : watch(intake, EPOLL_CTL_ADD, fuse_fd, EPOLLIN | EPOLLONESHOT);
}

void intake_destroy(struct intake *intake)
{
    const int fds[] = {intake->epoll_fd, intake->tick_fd, intake->ended_fd};

    for (size_t i = 0; i < sizeof(fds) / sizeof(fds[0]); i++)
        if (fds[i] >= 0)
            close(fds[i]);
    pthread_mutex_destroy(&intake->lock);
}

void intake_join(struct intake *intake)
{
    intake->threads++;
}

void intake_end(struct intake *intake)
{
    eventfd_write(intake->ended_fd, 1);
}

static void set_solo(struct intake *intake, bool is_solo)
{
    const struct timespec period = {.tv_nsec = is_solo ? TICK_NS : 0};

    if (!is_solo)
        intake->streak = intake->streak_at_tick = 0;
    if (intake->is_solo == is_solo)
        return;
    pthread_mutex_lock(&intake->lock);
    intake->is_solo = is_solo;
    timerfd_settime(intake->tick_fd, 0, &(struct itimerspec){period, period}, NULL);
    pthread_mutex_unlock(&intake->lock);
}

/*
 * Whoever stops looking for requests calls this, after any set_solo(). So either a request wakes a
 * sleeper, or the ticks do. A thread that finds the flag set late does the arming itself.
 */
static void leave_watch(struct intake *intake)
{
    if (!intake->is_solo && !atomic_exchange(&intake->is_armed, true))
        watch(intake, EPOLL_CTL_MOD, intake->fuse_fd, EPOLLIN | EPOLLONESHOT);
}

void intake_leave(struct intake *intake)
{
    intake->threads--;
    set_solo(intake, false);
    leave_watch(intake);
}

/* Returns -EAGAIN if there is no request. */
static int try_receive(const struct intake *intake, void *buffer, size_t room,
                       struct receipt *receipt)
{
    ssize_t size;

    receipt->started = prof_ticks();
    size = read(intake->fuse_fd, buffer, room);
    receipt->size = (size_t)MAX(size, 0);
    if (size > 0)
        return 0;
    /* ENOENT: the request was withdrawn. */
    return size == 0 ? -ENODEV : errno == EINTR || errno == ENOENT ? -EAGAIN : -errno;
}

/* A poller must not take the core that a caller needs to make its request. */
static bool become_poller(struct intake *intake)
{
    return intake->poll_ns && intake->serving + 1 < intake->cores &&
           !atomic_exchange(&intake->has_poller, true);
}

static int poll_briefly(struct intake *intake, void *buffer, size_t room, struct receipt *receipt)
{
    const uint64_t since = receipt->started;
    int err = -EAGAIN;

    if (intake->skips > 0) {
        intake->skips--;
        return err;
    }
    while (err == -EAGAIN && prof_ticks_to_ns(prof_ticks_since(since)) < intake->poll_ns) {
        sched_yield();
        err = try_receive(intake, buffer, room, receipt);
    }
    intake->misses = err ? MIN(intake->misses + 1, FREE_MISSES + MAX_HALVINGS) : 0;
    if (intake->misses > FREE_MISSES)
        intake->skips = (1U << (intake->misses - FREE_MISSES)) - 1;
    return err;
}

static bool is_small(const struct fuse_in_header *request)
{
    const struct fuse_read_in *read = (const void *)&request[1];

    return (request->opcode == FUSE_READ ? read->size : request->len) <= MAX_SOLO_BYTES;
}

static void begin_serving(struct intake *intake, const struct fuse_in_header *request)
{
    const uint64_t written_node = request->opcode == FUSE_WRITE ? request->nodeid : 0;
    /* What the kernel sends on its own account has no caller. */
    const bool is_same_caller =
        request->pid == 0 || atomic_exchange(&intake->caller, request->pid) == request->pid;
    /* The kernel lets one writer at a time into a file, so all of them are as good as one. */
    const bool is_same_file =
        atomic_exchange(&intake->written_node, written_node) == written_node && written_node;
    const bool is_alone = intake->serving++ == 0;

    if (!intake->poll_ns || !(is_same_caller || is_same_file) || !is_alone || !is_small(request))
        set_solo(intake, false);
    else if (++intake->streak >= SOLO_FROM_STREAK)
        set_solo(intake, true);
    leave_watch(intake);
}

static bool has_request(const struct intake *intake)
{
    return poll(&(struct pollfd){.fd = intake->fuse_fd, .events = POLLIN}, 1, 0) > 0;
}

void intake_served(struct intake *intake, bool may_be_queued)
{
    /* A request that does not wait gives away a caller with a queue of its own, as with AIO. */
    if (may_be_queued && intake->streak % SOLO_FROM_STREAK == SOLO_FROM_STREAK - 1 &&
        has_request(intake)) {
        set_solo(intake, false);
        leave_watch(intake);
    }
    intake->serving--;
}

/* Returns whether it is worth looking for a request. */
static bool heed_tick(struct intake *intake)
{
    const unsigned streak = intake->streak;
    uint64_t ticks;

    if (read(intake->tick_fd, &ticks, sizeof(ticks)) < 0 ||
        atomic_exchange(&intake->streak_at_tick, streak) != streak)
        return false;
    set_solo(intake, false);
    return true;
}

/* Returns false if it was intake_end() that woke us. */
static bool sleep_for_request(struct intake *intake)
{
    struct epoll_event event = {.data.fd = -1};

    if (++intake->sleepers >= intake->threads)
        set_solo(intake, false);
    leave_watch(intake);
    while (epoll_wait(intake->epoll_fd, &event, 1, -1) != 1 ||
           (event.data.fd == intake->tick_fd && !heed_tick(intake)))
        continue;
    intake->sleepers--;
    if (event.data.fd == intake->fuse_fd)
        intake->is_armed = false;
    return event.data.fd != intake->ended_fd;
}

int intake_receive(struct intake *intake, void *buffer, size_t room, struct receipt *receipt)
{
    int err = try_receive(intake, buffer, room, receipt);
    bool goes_on = true;

    if (err == -EAGAIN && become_poller(intake)) {
        err = poll_briefly(intake, buffer, room, receipt);
        intake->has_poller = false;
    }
    receipt->has_slept = err == -EAGAIN;
    while (err == -EAGAIN && goes_on) {
        goes_on = sleep_for_request(intake);
        err = try_receive(intake, buffer, room, receipt);
    }
    if (!err)
        begin_serving(intake, buffer);
    return err;
}
