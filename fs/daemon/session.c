#include "fs/daemon/session.h"

#include "base/files.h"
#include "base/holds.h"
#include "base/in_use.h"
#include "base/process.h"
#include "base/text.h"
#include "fs/daemon/utab.h"
#include "fs/intake/intake.h"

#include <errno.h>
#include <fuse_lowlevel.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <unistd.h>

/* How long a mount that is taken back waits for a caller that holds it and asks nothing. */
#define TURN_AWAY_MS 1000

/* After fusermount3 -u, the earlier daemon still has the source open while it syncs that. */
#define EARLIER_DAEMON_WAIT_MS 5000

static int refuse_mountpoint(const char *path, int err, struct error *error)
{
    if (err == -ENOTCONN)
        return fail(error, err,
                    "%s is a stale mount whose daemon has died; unmount it with fusermount3 -u "
                    "(add -z if it is busy), then mount again",
                    path);
    return fail_errno(error, err, "mountpoint %s", path);
}

int session_open_mountpoint(struct request *req, struct mount *mount, const char *path,
                            struct error *error)
{
    struct statvfs filesystem;
    int fd, err;

    if (!realpath(path, mount->mountpoint))
        return refuse_mountpoint(path, -errno, error);
    fd = backing_open(req, AT_FDCWD, mount->mountpoint, O_PATH | O_DIRECTORY, 0);
    /* Unlike attributes, this is never answered from a dead mount's cache. */
    err = fd < 0 ? fd : backing_statvfs(req, fd, &filesystem);
    if (!err)
        return fd;
    backing_close(req, fd);
    return refuse_mountpoint(path, err, error);
}

__attribute__((format(printf, 2, 0))) static void log_for_libfuse(enum fuse_log_level level,
                                                                  const char *format, va_list args)
{
    log_vline((int)level, format, args);
}

/* The user's options come after the name, to override it, and before what must hold. */
static bool build_options(const struct mount *mount, char **list)
{
    char name[PATH_MAX + 16], max_read[32];
    const struct options *options = &mount->options;

    snprintf(name, sizeof(name), "fsname=%s", mount->store.source.path);
    snprintf(max_read, sizeof(max_read), "max_read=%u", options->max_read);
    return fuse_opt_add_opt_escaped(list, name) == 0 &&
           (!options->for_fuse || fuse_opt_add_opt(list, options->for_fuse) == 0) &&
           (!options->max_read || fuse_opt_add_opt(list, max_read) == 0) &&
           (!options->store.noatime || fuse_opt_add_opt(list, "noatime") == 0) &&
           (!mount->store.read_only || fuse_opt_add_opt(list, "ro") == 0) &&
           fuse_opt_add_opt(list, "subtype=measfs,default_permissions") == 0;
}

/* It only mounts and unmounts. libfuse sees no request, so it needs no handlers. */
static struct fuse_session *new_session(struct mount *mount)
{
    struct fuse_args args = FUSE_ARGS_INIT(0, NULL);
    const struct fuse_lowlevel_ops ops = {0};
    struct fuse_session *session = NULL;
    char *list = NULL;

    if (build_options(mount, &list) && fuse_opt_add_arg(&args, "mount.measfs") == 0 &&
        fuse_opt_add_arg(&args, "-o") == 0 && fuse_opt_add_arg(&args, list) == 0)
        session = fuse_session_new(&args, &ops, sizeof(ops), mount);
    fuse_opt_free_args(&args);
    free(list);
    return session;
}

/* Otherwise the mount would succeed, and every open fail with EINVAL. */
static int check_direct_io(struct request *req, const struct store *store, struct error *error)
{
    int fd = store->direct && !store->read_only ? backing_open(req, store->source.root_fd, ".",
                                                               O_TMPFILE | O_RDWR | O_DIRECT, 0600)
                                                : -ENOENT;

    backing_close(req, fd);
    if (fd == -EINVAL)
        return fail(error, fd, "backing_direct: the filesystem of %s does not support O_DIRECT",
                    store->source.path);
    return 0;
}

/* libfuse does not know nosymfollow. Nothing is served yet, so no link is followed meanwhile. */
static int complete_mount(const struct mount *mount, struct error *error)
{
    struct mount_attr attributes = {.attr_set = MOUNT_ATTR_NOSYMFOLLOW};

    if (mount->options.nosymfollow &&
        mount_setattr(AT_FDCWD, mount->mountpoint, 0, &attributes, sizeof(attributes)) != 0)
        return fail_errno(error, -errno, "nosymfollow needs root and Linux 5.14");
    return 0;
}

static int check_cover(const struct cover *cover, struct error *error)
{
    pid_t user;
    const int err = refuse_if_in_use(cover, &user, error);

    if (user > 0 && strcmp(process_name(user).text, process_name(getpid()).text) == 0 &&
        process_ends_within(user, EARLIER_DAEMON_WAIT_MS))
        return refuse_if_in_use(cover, &user, error);
    return err;
}

/* Checks the part of the source that the mount covers, if any. `covering` is its device, or 0. */
static int check_covered_files(const struct mount *mount, dev_t covering, struct error *error)
{
    const struct source *source = &mount->store.source;
    const bool shares_output =
        !source->keyed && !mount->options.encrypt && mount->options.cache != CACHE_WRITEBACK;

    if (path_is_within(mount->mountpoint, source->path))
        return check_cover(
            &(struct cover){mount->nodes.covered_fd, mount->mountpoint, covering, shares_output},
            error);
    if (path_is_within(source->path, mount->mountpoint))
        return check_cover(&(struct cover){source->root_fd, source->path, covering, shares_output},
                           error);
    return 0;
}

/* The check lets the caller's own shell pass, and only that shell can move itself. */
static void warn_of_covered_shell(const struct mount *mount)
{
    char here[PATH_MAX];

    if (getcwd(here, sizeof(here)) && path_is_within(here, mount->mountpoint) &&
        path_is_within(here, mount->store.source.path))
        log_line(LOG_WARNING, "your shell is still under the mount; enter it with cd \"$PWD\"");
}

/*
 * Answers the callers of a detached mount that has served nothing. ESTALE makes the kernel walk a
 * caller's path again, which now leads to the real file, so the caller sees no error.
 */
static void turn_callers_away(int fuse_fd)
{
    const struct init_answer terms = {.major = FUSE_KERNEL_VERSION,
                                      .minor = FUSE_KERNEL_MINOR_VERSION};
    struct pollfd request = {.fd = fuse_fd, .events = POLLIN};
    struct message message;
    struct reply reply;

    fcntl(fuse_fd, F_SETFL, O_NONBLOCK);
    while (poll(&request, 1, TURN_AWAY_MS) > 0 && request.revents == POLLIN) {
        if (device_receive_first(fuse_fd, &message) != 0)
            continue;
        reply_clear(&reply);
        if (message.opcode == FUSE_INIT)
            reply_append(&reply, &terms, sizeof(terms));
        else
            reply.error = -ESTALE;
        device_send(fuse_fd, message.unique, &reply);
    }
}

/*
 * A program may have opened a file between the first check and the mount. From the mount on,
 * newcomers wait for the daemon, so a second check misses none. It unmounts if it fails.
 */
static int recheck_covered_files(struct request *req, struct mount *mount, struct error *error)
{
    struct inode_id root;
    int fuse_fd, err;

    inode_id_of(AT_FDCWD, mount->mountpoint, 0, &root);
    err = check_covered_files(mount, root.device, error);
    if (!err) {
        warn_of_covered_shell(mount);
        return 0;
    }
    /* libfuse closes its own descriptor, which would fail the callers that are waiting. */
    fuse_fd = fcntl(fuse_session_fd(mount->session), F_DUPFD_CLOEXEC, 0);
    session_unmount(req, mount);
    if (fuse_fd >= 0)
        turn_callers_away(fuse_fd);
    return close_after(fuse_fd, err);
}

int session_mount(struct request *req, struct mount *mount, struct error *error)
{
    int err = check_direct_io(req, &mount->store, error);

    if (!err)
        err = check_covered_files(mount, 0, error);
    if (err)
        return err;
    fuse_set_log_func(log_for_libfuse);
    mount->session = new_session(mount);
    if (!mount->session)
        return fail(error, -EINVAL, "libfuse refused the options");
    if (fuse_session_mount(mount->session, mount->mountpoint) == 0) {
        utab_add(mount->mountpoint);
        err = complete_mount(mount, error);
        if (err)
            session_unmount(req, mount);
        return err ? err : recheck_covered_files(req, mount, error);
    }
    fuse_session_destroy(mount->session);
    if (access("/dev/fuse", R_OK | W_OK) != 0)
        return fail_errno(error, -errno, "cannot mount on %s: /dev/fuse", mount->mountpoint);
    return fail(error, -EIO, "cannot mount on %s", mount->mountpoint);
}

bool session_is_attached(struct request *req, struct mount *mount)
{
    return backing_is_own_mount(req, mount->mountpoint);
}

/* The kernel ends the connection before the last unmount returns, so this cannot be early. */
bool session_is_connected(const struct mount *mount)
{
    return poll(&(struct pollfd){.fd = fuse_session_fd(mount->session)}, 1, 0) == 0;
}

void session_stay_listed(struct request *req, struct mount *mount)
{
    if (utab_lacks(mount->mountpoint) && session_is_attached(req, mount))
        utab_add(mount->mountpoint);
}

void session_unmount(struct request *req, struct mount *mount)
{
    const bool unmounts_itself = mount->was_signalled && session_is_attached(req, mount);

    /* libfuse unmounts by path, unless the kernel has already ended the connection. */
    if (!mount->was_signalled || unmounts_itself || !session_is_connected(mount))
        fuse_session_unmount(mount->session);
    fuse_session_destroy(mount->session);
    /* Otherwise umount(8) may have removed our entry, and the latest would be another mount's. */
    if (unmounts_itself || !backing_is_mountpoint(req, mount->mountpoint))
        utab_remove(mount->mountpoint);
}
