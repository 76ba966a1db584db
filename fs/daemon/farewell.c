#include "fs/daemon/farewell.h"

#include "base/clock.h"
#include "base/files.h"
#include "base/hash.h"

#include <libmount.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/sysmacros.h>
#include <sys/un.h>

/* The kernel reuses a device number at once, before its last daemon has heard of the unmount. */
#define BIND_ATTEMPTS 200
#define BIND_PAUSE_NS (5 * NS_PER_MS)

struct address {
    struct sockaddr_un name;
    socklen_t length;
};

/* The source is in it so that a helper does not wait for that last daemon, which may be stuck. */
static struct address address_for(dev_t device, const char *source)
{
    struct address address = {.name.sun_family = AF_UNIX};
    const int length =
        snprintf(address.name.sun_path + 1, sizeof(address.name.sun_path) - 1, "measfs/%u:%u/%jx",
                 major(device), minor(device),
                 (uintmax_t)hash_bytes(EMPTY_HASH, source, source ? strlen(source) : 0));

    address.length = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
    return address;
}

/* By the table of mounts, which is all that a helper has to go by. */
static struct address own_address(dev_t device)
{
    struct libmnt_table *table = mnt_new_table_from_file("/proc/self/mountinfo");
    struct libmnt_fs *mount = table ? mnt_table_find_devno(table, device, MNT_ITER_FORWARD) : NULL;
    const struct address address = address_for(device, mount ? mnt_fs_get_source(mount) : NULL);

    mnt_unref_table(table);
    return address;
}

static int new_socket(void)
{
    const int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    return fd < 0 ? -errno : fd;
}

/* An abstract socket has no permissions, so each side checks who is at the other. */
static bool is_root_or(uid_t uid, int connection, struct ucred *peer)
{
    socklen_t size = sizeof(*peer);

    return getsockopt(connection, SOL_SOCKET, SO_PEERCRED, peer, &size) == 0 &&
           (peer->uid == 0 || peer->uid == uid);
}

static int bind_when_free(int fd, dev_t device)
{
    const struct address address = own_address(device);

    for (int attempt = 0; attempt < BIND_ATTEMPTS; attempt++) {
        if (bind(fd, (const struct sockaddr *)&address.name, address.length) == 0)
            return 0;
        if (errno != EADDRINUSE)
            return -errno;
        sleep_for(BIND_PAUSE_NS);
    }
    return -EADDRINUSE;
}

static int watch(const struct farewell *farewell, int fd, uint32_t events)
{
    struct epoll_event event = {.events = events, .data.fd = fd};

    return errno_unless(epoll_ctl(farewell->events_fd, EPOLL_CTL_ADD, fd, &event) == 0);
}

int farewell_listen(struct farewell *farewell, dev_t device)
{
    int err;

    farewell->listener = new_socket();
    if (farewell->listener < 0)
        return farewell->listener;
    farewell->events_fd = epoll_create1(EPOLL_CLOEXEC);
    if (farewell->events_fd < 0)
        return -errno;
    err = bind_when_free(farewell->listener, device);
    if (err)
        return err;
    if (listen(farewell->listener, MAX_FAREWELL_CALLERS) != 0)
        return -errno;
    /* By edge, so that a call which cannot be taken for want of a descriptor wakes us only once. */
    return watch(farewell, farewell->listener, EPOLLIN | EPOLLET);
}

static void take_calls(struct farewell *farewell)
{
    /* No more than the queue holds, lest a stream of calls keep this thread from its other work. */
    for (int taken = 0; taken <= MAX_FAREWELL_CALLERS; taken++) {
        const int caller = accept4(farewell->listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        struct ucred peer;

        if (caller < 0)
            return;
        farewell->has_unconfirmed_call = true;
        if (farewell->caller_count < MAX_FAREWELL_CALLERS && is_root_or(geteuid(), caller, &peer) &&
            watch(farewell, caller, EPOLLRDHUP | EPOLLONESHOT) == 0)
            farewell->callers[farewell->caller_count++] = caller;
        else
            close(caller);
    }
}

static void hang_up(struct farewell *farewell, int caller)
{
    for (size_t i = 0; i < farewell->caller_count; i++)
        if (farewell->callers[i] == caller)
            farewell->callers[i] = farewell->callers[--farewell->caller_count];
    close(caller);
}

int farewell_attend(struct farewell *farewell)
{
    struct epoll_event event;

    if (epoll_wait(farewell->events_fd, &event, 1, 0) != 1)
        return -1;
    if (event.data.fd == farewell->listener) {
        take_calls(farewell);
        return -1;
    }
    /* It could not unmount, or has stopped waiting. */
    if (event.events & EPOLLHUP) {
        hang_up(farewell, event.data.fd);
        return -1;
    }
    return event.data.fd;
}

void farewell_confirm_calls(struct farewell *farewell)
{
    farewell->has_unconfirmed_call = false;
}

void farewell_stop_listening(struct farewell *farewell)
{
    take_calls(farewell);
    close_after(farewell->listener, close_after(farewell->events_fd, 0));
    farewell->listener = farewell->events_fd = -1;
}

void farewell_answer_one(struct farewell *farewell, int caller, struct farewell_answer *answer)
{
    answer->is_doubtful = farewell->has_unconfirmed_call;
    send(caller, answer, sizeof(*answer), MSG_NOSIGNAL);
    hang_up(farewell, caller);
}

void farewell_answer_all(struct farewell *farewell, struct farewell_answer *answer)
{
    while (farewell->caller_count)
        farewell_answer_one(farewell, farewell->callers[0], answer);
}

int farewell_call(dev_t device, const char *source, uid_t owner, pid_t *daemon)
{
    const struct address address = address_for(device, source);
    const int fd = new_socket();
    struct ucred peer;

    if (fd < 0)
        return fd;
    if (connect(fd, (const struct sockaddr *)&address.name, address.length) != 0)
        return close_after(fd, -errno);
    if (!is_root_or(owner, fd, &peer))
        return close_after(fd, -EPERM);
    *daemon = peer.pid;
    return fd;
}

int farewell_await(int connection, int timeout_ms, struct farewell_answer *answer)
{
    struct pollfd answered = {.fd = connection, .events = POLLIN};

    shutdown(connection, SHUT_WR);
    if (TEMP_FAILURE_RETRY(poll(&answered, 1, timeout_ms)) == 0)
        return -ETIMEDOUT;
    if (recv(connection, answer, sizeof(*answer), 0) != sizeof(*answer))
        return -ECONNRESET;
    answer->error.text[sizeof(answer->error.text) - 1] = '\0';
    return 0;
}
