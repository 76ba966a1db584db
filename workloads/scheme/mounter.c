#include "workloads/scheme/mounter.h"

#include "workloads/scheme/folder.h"

#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

/* A scratch daemon that takes longer to say something as it starts, or to end, is taken to hang. */
#define PATIENCE_MS 60000

/* A signal cuts a wait short, so the wait for its end is made of several. */
#define LOOK_EVERY_MS 500

struct path own_program(const char *name)
{
    struct path path = {""};
    char *slash =
        readlink("/proc/self/exe", path.text, PATH_MAX - 1) > 0 ? strrchr(path.text, '/') : NULL;

    if (slash)
        snprintf(slash + 1, (size_t)(path.text + PATH_MAX - slash - 1), "%s", name);
    if (!slash || access(path.text, X_OK) != 0)
        snprintf(path.text, PATH_MAX, "%s", name);
    return path;
}

/* Of the topmost mount there. It does not ask the filesystem. */
static uint64_t device_at(const char *path)
{
    struct statx attr = {0};

    statx(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW | AT_STATX_DONT_SYNC, 0, &attr);
    return makedev(attr.stx_dev_major, attr.stx_dev_minor);
}

/* Returns false if the daemon ends or falls silent first, and then `last` has its last line. */
static bool await_mounted(int fd, int patience_ms, const char *ready, char *last, size_t size)
{
    size_t used = 0;
    char byte;

    while (TEMP_FAILURE_RETRY(poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, patience_ms)) >
               0 &&
           read(fd, &byte, 1) == 1) {
        if (byte == '\n' && strncmp(last, ready, strlen(ready)) == 0)
            return true;
        if (byte == '\n') {
            used = 0;
        } else if (used + 1 < size) {
            last[used++] = byte;
            last[used] = '\0';
        }
    }
    return false;
}

int child_mount_launch(struct child_mount *mount, struct process_setup setup,
                       const char *mountpoint, const char *ready, bool is_scratch,
                       struct error *error)
{
    char log[2048] = "the daemon did not mount, and gave no reason";
    struct child_mount made = {.is_scratch = is_scratch};
    int ends[2];

    snprintf(made.mountpoint.text, sizeof(made.mountpoint.text), "%s%s%s",
             setup.directory ? setup.directory : "", setup.directory ? "/" : "", mountpoint);
    made.covered_device = device_at(made.mountpoint.text);
    /* A log that nobody reads must not stop the daemon. */
    if (pipe2(ends, O_CLOEXEC) != 0 || fcntl(ends[1], F_SETFL, O_NONBLOCK) != 0)
        return fail_errno(error, -errno, "cannot make a pipe");
    setup.output_fd = setup.error_fd = ends[1];
    made.daemon = process_start(&setup);
    made.log_fd = ends[0];
    close(ends[1]);
    if (made.daemon < 0)
        return close_after(ends[0], fail_errno(error, made.daemon, "cannot run %s", setup.argv[0]));
    *mount = made;
    if (!await_mounted(mount->log_fd, is_scratch ? PATIENCE_MS : -1, ready, log, sizeof(log)))
        return fail(error, -EINVAL, "%s", log);
    mount->device = device_at(mount->mountpoint.text);
    return 0;
}

int child_mount_start(struct child_mount *mount, const struct mount_order *order,
                      struct error *error)
{
    const struct path program = own_program(DAEMON_NAME);
    const char *const argv[] = {program.text,        "-f", "-o",          order->options,    "-o",
                                order->more_options, "--", order->source, order->mountpoint, NULL};

    return child_mount_launch(
        mount, (struct process_setup){.argv = argv, .directory = order->directory},
        order->mountpoint, DAEMON_NAME ": mounted ", order->is_scratch, error);
}

static bool unmount(const char *mountpoint, bool is_lazy)
{
    pid_t child;

    if (umount2(mountpoint, (is_lazy ? MNT_DETACH : 0) | UMOUNT_NOFOLLOW) == 0)
        return true;
    if (errno != EPERM)
        return false;
    child = process_start(&(struct process_setup){
        .argv = (const char *[]){"fusermount3", is_lazy ? "-uzq" : "-uq", "--", mountpoint, NULL}});
    return child > 0 && process_wait(child, NULL) == 0;
}

void unmount_lazily(const char *mountpoint)
{
    unmount(mountpoint, true);
}

bool unmount_if_unused(const char *mountpoint)
{
    return unmount(mountpoint, false);
}

static void copy_log(int fd, FILE *log)
{
    char text[4096];
    ssize_t size;

    fcntl(fd, F_SETFL, O_NONBLOCK);
    while ((size = read(fd, text, sizeof(text))) > 0)
        fwrite(text, 1, (size_t)size, log);
}

/* A daemon would unmount what a hook has put on top of its mount, and then wait for ever. */
static void uncover(const struct child_mount *mount)
{
    const char *path = mount->mountpoint.text;

    while (mount->device && device_at(path) != mount->device && is_mount_point(path) &&
           unmount(path, true))
        continue;
}

/* A daemon can die after it has mounted and before it says so. */
static bool is_topmost(const struct child_mount *mount)
{
    const uint64_t device = device_at(mount->mountpoint.text);

    return mount->device ? device == mount->device : device != mount->covered_device;
}

static void kill_if_it_hangs(pid_t daemon)
{
    for (int ms = 0; ms < PATIENCE_MS; ms += LOOK_EVERY_MS)
        if (process_ends_within(daemon, LOOK_EVERY_MS))
            return;
    kill(daemon, SIGKILL);
}

int child_mount_stop(struct child_mount *mount, FILE *log)
{
    int status;

    if (!mount->daemon)
        return 0;
    if (mount->is_scratch)
        uncover(mount);
    /* One that died may have been collected with the orphans, and its number given to another. */
    if (!process_has_ended(mount->daemon))
        kill(mount->daemon, SIGTERM);
    if (mount->is_scratch && !process_has_ended(mount->daemon))
        kill_if_it_hangs(mount->daemon);
    status = process_wait(mount->daemon, NULL);
    /* A daemon that was killed has left its mount behind. */
    if ((status < 0 || status > PROCESS_SIGNALLED) && (mount->is_scratch || is_topmost(mount)))
        unmount_lazily(mount->mountpoint.text);
    if (log)
        copy_log(mount->log_fd, log);
    close(mount->log_fd);
    *mount = (struct child_mount){0};
    return status ? -EIO : 0;
}
