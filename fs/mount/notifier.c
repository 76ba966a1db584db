#include "fs/mount/notifier.h"

#include "base/process.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

/* In the notifier's process. */
#define ORDERS_FD     STDIN_FILENO
#define CONNECTION_FD STDOUT_FILENO
#define ABORT_FD      STDERR_FILENO

/* As the kernel reads it. */
struct order {
    struct fuse_out_header header;
    union {
        struct fuse_notify_inval_inode_out pages;
        struct {
            struct fuse_notify_inval_entry_out entry;
            char name[NAME_MAX + 1];
        };
    };
};

/* A negative `offset` leaves the pages alone. */
static struct order order_for(uint64_t node, off_t offset)
{
    return (struct order){
        {.len = sizeof(struct fuse_out_header) + sizeof(struct fuse_notify_inval_inode_out),
         .error = FUSE_NOTIFY_INVAL_INODE},
        .pages = {.ino = node, .off = offset}};
}

/* It fails only for a node that the kernel has forgotten, which has no pages. */
static bool carry_out(int fuse_fd, const struct order *order)
{
    return write(fuse_fd, order, order->header.len) > 0;
}

/*
 * The process gets a clone of the connection, so that the requests which the daemon has taken end
 * when the daemon does. It is a new run of our program, so that it holds no key.
 */
static void start(struct notifier *notifier, const struct connection *connection)
{
    const bool aborts = connection->abort_fd >= 0;
    const char *const argv[] = {"/proc/self/exe", NOTIFIER_FLAG, aborts ? "abort" : NULL, NULL};
    const int clone_fd = open("/dev/fuse", O_RDWR | O_CLOEXEC);
    uint32_t original = (uint32_t)connection->fd;
    int ends[2];

    if (clone_fd < 0)
        return;
    if (ioctl(clone_fd, FUSE_DEV_IOC_CLONE, &original) == 0 &&
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) == 0) {
        const pid_t process =
            process_start(&(struct process_setup){.argv = argv,
                                                  .input_fd = ends[1],
                                                  .output_fd = clone_fd,
                                                  .error_fd = aborts ? connection->abort_fd : 0});

        close(ends[1]);
        notifier->process = process > 0 ? process : 0;
        notifier->socket = ends[0];
        if (process < 0)
            close(ends[0]);
    }
    close(clone_fd);
}

static bool hand_over(const struct notifier *notifier, const struct order *order)
{
    char done;

    return notifier->process && send(notifier->socket, order, sizeof(*order), MSG_NOSIGNAL) > 0 &&
           TEMP_FAILURE_RETRY(recv(notifier->socket, &done, 1, 0)) == 1;
}

void notify_stale_attributes(const struct connection *connection, uint64_t node)
{
    const struct order order = order_for(node, -1);

    carry_out(connection->fd, &order);
}

static void give_order(struct notifier *notifier, const struct connection *connection,
                       const struct order *order)
{
    bool is_done;

    pthread_mutex_lock(&notifier->lock);
    if (!notifier->process)
        start(notifier, connection);
    is_done = hand_over(notifier, order);
    if (!is_done)
        notifier_stop(notifier);
    pthread_mutex_unlock(&notifier->lock);
    /* The caller's data matters more than a hang that takes a kill at this very moment. */
    if (!is_done)
        carry_out(connection->fd, order);
}

void notifier_drop_pages(struct notifier *notifier, const struct connection *connection,
                         uint64_t node, off_t offset)
{
    const struct order order = order_for(node, offset);

    give_order(notifier, connection, &order);
}

void notifier_drop_name(struct notifier *notifier, const struct connection *connection,
                        uint64_t parent, const char *name)
{
    const uint32_t length = (uint32_t)strnlen(name, NAME_MAX);
    struct order order = {{.len = (uint32_t)offsetof(struct order, name) + length + 1,
                           .error = FUSE_NOTIFY_INVAL_ENTRY},
                          .entry = {.parent = parent, .namelen = length}};

    memcpy(order.name, name, length);
    give_order(notifier, connection, &order);
}

void notifier_stop(struct notifier *notifier)
{
    if (!notifier->process)
        return;
    close(notifier->socket);
    process_wait(notifier->process, NULL);
    notifier->process = 0;
}

static void await_end_of_orders(void)
{
    TEMP_FAILURE_RETRY(poll(&(struct pollfd){.fd = ORDERS_FD, .events = POLLRDHUP}, 1, -1));
}

/* A daemon that stops in good order leaves no order undone, and still needs its connection. */
static void *abort_once_orphaned(void *is_working)
{
    await_end_of_orders();
    while (!*(atomic_bool *)is_working || write(ABORT_FD, "1", 1) != 1)
        sleep_for(NS_PER_MS);
    return NULL;
}

static void *fail_requests_once_orphaned(void *unused)
{
    static union {
        struct fuse_in_header header;
        uint8_t bytes[2 * MAX_IO_BYTES];
    } request;

    await_end_of_orders();
    while (read(CONNECTION_FD, &request, sizeof(request)) > 0 || errno == ENOENT) {
        const struct fuse_out_header reply = {sizeof(reply), -ENOTCONN, request.header.unique};

        if (write(CONNECTION_FD, &reply, sizeof(reply)) < 0 && errno != ENOENT)
            break;
    }
    return NULL;
}

void notifier_main(bool aborts)
{
    static atomic_bool is_working;
    struct order order;
    sigset_t all;
    pthread_t thread;

    /* A signal that ends the daemon is often sent to all of its processes, and it needs us then. */
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    prctl(PR_SET_NAME, "measfs-notifier");
    if (pthread_create(&thread, NULL, aborts ? abort_once_orphaned : fail_requests_once_orphaned,
                       &is_working) != 0)
        _exit(EXIT_FAILURE);
    while (recv(ORDERS_FD, &order, sizeof(order), 0) == sizeof(order)) {
        is_working = true;
        carry_out(CONNECTION_FD, &order);
        is_working = false;
        explicit_bzero(&order, sizeof(order));
        send(ORDERS_FD, "", 1, MSG_NOSIGNAL);
    }
    _exit(EXIT_SUCCESS);
}
