/*
 * Any program may enter the mount while it is there. Ending the daemon would fail that program's
 * calls. Detaching the mount would leave it with other locks and pages than the programs that come
 * after it. Only a plain unmount is safe, since the kernel grants that when nobody is inside.
 *
 * That may take longer than this command lives, so the daemon belongs to a second process, the
 * keeper. It reports on a socket how mounting went, and begins to unmount when the other end is
 * shut, as it also is when we are killed. From then on, the socket is its standard error.
 */
#include "cli/common/keeper.h"

#include "base/clock.h"
#include "base/holds.h"
#include "base/log.h"

#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>

/* Not the program's name, so that "killall -9 measfs" spares it. */
#define KEEPER_NAME "mount-keeper"

#define RETRY_MS 200

/* Programs that only pass through should not fill the screen. */
#define NOTICE_PAUSE_NS (2 * NS_PER_S)

/* After a signal, programs that got the same one have this long to end. */
#define GRACE_NS NS_PER_S

struct outcome {
    int err;
    struct error error;
    struct inode_id root;
};

/* False once it is unmounted, and while another mount lies on top. */
static bool is_at(const char *mountpoint, dev_t device)
{
    struct inode_id id;

    return inode_id_of(AT_FDCWD, mountpoint, 0, &id) == 0 && id.device == device;
}

/* This also sees a program in a copy of the mount in another namespace, which umount overlooks. */
static bool find_occupant(dev_t device, bool only_ours, struct hold *occupant)
{
    struct holds holds;
    bool is_found = false;

    holds_gather(&holds);
    for (size_t i = 0; i < holds.count && !is_found; i++) {
        is_found = holds.items[i].device == device && (holds.items[i].is_ours || !only_ours);
        if (is_found)
            *occupant =
                (struct hold){.kind = holds.items[i].kind, .process = holds.items[i].process};
    }
    holds_free(&holds);
    return is_found;
}

struct notices {
    uint64_t next_ns;
    pid_t named; /* in the last one. At first it is the keeper, which is never in the mount */
};

/* `occupant` is all zero if none was found. */
static void say_why_waiting(struct notices *notices, const char *mountpoint,
                            const struct hold *occupant)
{
    const char *what = occupant->kind == HOLD_PLACE ? "it" : "a file in it";

    if (occupant->process == notices->named || monotonic_ns() < notices->next_ns)
        return;
    *notices = (struct notices){monotonic_ns() + NOTICE_PAUSE_NS, occupant->process};
    log_line(LOG_NOTICE, "waiting to unmount %s: %s", mountpoint,
             occupant->process ? hold_describe(occupant, what).text
                               : "a program that you cannot see is in it, or another mount is");
}

/* Also returns if the daemon ends, as it does when someone else unmounts. */
static void unmount_when_unused(const struct child_mount *mount, dev_t device)
{
    const char *mountpoint = mount->mountpoint.text;
    struct notices notices = {.next_ns = monotonic_ns() + RETRY_MS * NS_PER_MS, .named = getpid()};
    bool was_unexplained = false;

    do {
        struct hold occupant = {0};
        const bool is_found = find_occupant(device, false, &occupant);

        if (!is_found && is_at(mountpoint, device) && unmount_if_unused(mountpoint))
            return;
        /* A single refusal may be due to a program that came in just after the search. */
        if (is_found || was_unexplained)
            say_why_waiting(&notices, mountpoint, &occupant);
        was_unexplained = !is_found;
    } while (!process_ends_within(mount->daemon, RETRY_MS));
}

static void replace_with_null(int fd)
{
    const int null_fd = open("/dev/null", O_RDWR | O_CLOEXEC);

    dup2(null_fd, fd);
    close_after(null_fd, 0);
}

/* Whoever reads our command's output must see its end, however long the keeper stays. */
static void redirect_streams(int socket_fd)
{
    replace_with_null(STDIN_FILENO);
    replace_with_null(STDOUT_FILENO);
    dup2(socket_fd, STDERR_FILENO);
}

static _Noreturn void keep(const struct mount_order *order, int socket_fd)
{
    struct child_mount mount = {0};
    struct outcome outcome = {0};
    sigset_t all;
    char byte;

    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    setsid();
    prctl(PR_SET_NAME, KEEPER_NAME);
    /* It has no secret, and the daemon has to see that the files that it has open are ours. */
    prctl(PR_SET_DUMPABLE, 1);

    outcome.err = child_mount_start(&mount, order, &outcome.error);
    if (!outcome.err && (outcome.err = inode_id_of(AT_FDCWD, order->mountpoint, 0, &outcome.root)))
        fail_errno(&outcome.error, outcome.err, "cannot reach the mount");
    redirect_streams(socket_fd);
    send(socket_fd, &outcome, sizeof(outcome), 0);
    if (outcome.err) {
        child_mount_stop(&mount, NULL);
        _exit(EXIT_SUCCESS);
    }

    recv(socket_fd, &byte, 1, MSG_WAITALL);
    unmount_when_unused(&mount, outcome.root.device);
    _exit(child_mount_stop(&mount, stderr) == 0 ? EXIT_SUCCESS : EXIT_FAILURE);
}

int keeper_start(struct keeper *keeper, const struct mount_order *order, struct error *error)
{
    struct outcome outcome;
    pid_t process;
    int ends[2], err;

    /* Ignored, it would leave no status to wait for. */
    signal(SIGCHLD, SIG_DFL);
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return fail_errno(error, -errno, "cannot make a socket");
    process = fork();
    if (process == 0) {
        close(ends[0]);
        keep(order, ends[1]);
    }
    err = errno_unless(process > 0);
    close(ends[1]);
    if (err)
        return close_after(ends[0], fail_errno(error, err, "cannot start a process"));

    *keeper = (struct keeper){.process = process, .socket_fd = ends[0]};
    snprintf(keeper->mountpoint.text, sizeof(keeper->mountpoint.text), "%s", order->mountpoint);
    if (recv(keeper->socket_fd, &outcome, sizeof(outcome), MSG_WAITALL) != sizeof(outcome))
        return fail(error, -EIO, "the process that was to mount it has died");
    keeper->device = outcome.root.device;
    *error = outcome.error;
    return outcome.err;
}

/*
 * The next program of a pipeline may be in the mount, and stay there until its input ends. So we
 * must not wait for it with that pipe open.
 */
static void end_stream(FILE *stream)
{
    fflush(stream);
    replace_with_null(fileno(stream));
}

/* As after 2>&1. */
static bool errors_are_piped_with_output(void)
{
    struct inode_id output, errors;

    inode_id_of(STDOUT_FILENO, "", AT_EMPTY_PATH, &output);
    inode_id_of(STDERR_FILENO, "", AT_EMPTY_PATH, &errors);
    return S_ISFIFO(output.mode) && output.device == errors.device && output.inode == errors.inode;
}

/* For a pipe that has both streams. It stays open if it can, since a failed sync is yet to come. */
static void end_pipe_if_its_reader_is_in(const struct keeper *keeper)
{
    struct hold reader;

    if (!find_occupant(keeper->device, true, &reader))
        return;
    log_line(LOG_NOTICE, "this output ends early, because %s. Check the exit status of measfs",
             hold_describe(&reader, "a part of the mount").text);
    end_stream(stdout);
    end_stream(stderr);
}

/* Passes on what the keeper says within a moment. False once it has ended. */
static bool relay(int socket_fd)
{
    char text[4096];
    ssize_t size;

    if (poll(&(struct pollfd){.fd = socket_fd, .events = POLLIN}, 1, RETRY_MS) <= 0)
        return true;
    size = read(socket_fd, text, sizeof(text));
    if (size > 0)
        fwrite(text, 1, (size_t)size, stderr);
    return size > 0;
}

/* It finds only a signal that is blocked. Any other ends us, which does the mount no harm. */
static bool take_signal(void)
{
    sigset_t ending;

    sigemptyset(&ending);
    sigaddset(&ending, SIGINT);
    sigaddset(&ending, SIGQUIT);
    sigaddset(&ending, SIGTERM);
    sigaddset(&ending, SIGHUP);
    return sigtimedwait(&ending, NULL, &(struct timespec){0}) > 0;
}

int keeper_finish(struct keeper *keeper, bool is_hurried, struct error *error)
{
    const char *mountpoint = keeper->mountpoint.text;
    uint64_t deadline_ns = UINT64_MAX;

    if (!keeper->process)
        return 0;
    if (chdir("/") != 0)
        return close_after(keeper->socket_fd, fail_errno(error, -errno, "/"));
    fflush(stdout);
    if (!errors_are_piped_with_output())
        end_stream(stdout);
    shutdown(keeper->socket_fd, SHUT_WR);
    while (relay(keeper->socket_fd)) {
        if (errors_are_piped_with_output())
            end_pipe_if_its_reader_is_in(keeper);
        if (deadline_ns == UINT64_MAX && (is_hurried || take_signal()))
            deadline_ns = monotonic_ns() + GRACE_NS;
        if (monotonic_ns() > deadline_ns)
            return close_after(keeper->socket_fd,
                               fail(error, -EINTR,
                                    "the mount on %s will end by itself, once no program is in it",
                                    mountpoint));
    }
    close(keeper->socket_fd);
    if (process_wait(keeper->process, NULL) != 0)
        return fail(error, -EIO, "the mount on %s ended with an error", mountpoint);
    return 0;
}
