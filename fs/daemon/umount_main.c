/*
 * umount.measfs: unmounts, and waits until the data is durable and the daemon has gone.
 *
 * The unmounting itself is handed back to umount(8), with -i so that it runs no helper. A helper
 * has no privilege, and umount(8) knows what each user may unmount and how to word a refusal.
 */
#include "base/files.h"
#include "base/log.h"
#include "base/process.h"
#include "fs/daemon/farewell.h"

#include <getopt.h>
#include <libmount.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* -l and -f are for mounts that hang, so they must not hang as well. */
#define IMPATIENT_WAIT_MS 3000

#define USAGE "usage: umount.measfs MOUNTPOINT [-flnrv] [-N PATH]"

static const char help[] = USAGE
    "\n\n"
    "Unmounts a measfs mount, and returns when its data is durable and its daemon has gone.\n"
    "umount(8) runs this by itself.\n\n"
    "  -f                    cut the daemon off, and fail if it has not synced in 3 seconds\n"
    "  -l                    detach even a busy mount, and warn if it is not synced in 3 seconds\n"
    "  -n                    ignored\n"
    "  -r                    make the mount read-only if it is busy\n"
    "  -v                    say what is done\n"
    "  -N PATH               unmount in the mount namespace that this file stands for\n"
    "  -h, --help; -V, --version\n";

struct arguments {
    const char *mountpoint;
    const char *namespace; /* the path of the mount namespace to unmount in, or NULL */
    bool is_forced;
    bool is_lazy;
    bool may_remount;
    bool is_verbose;
};

static _Noreturn void exit_with_usage(void)
{
    fputs(USAGE "\n", stderr);
    exit(MNT_EX_USAGE);
}

static _Noreturn void exit_with_text(const char *text)
{
    exit(fputs(text, stdout) < 0 || fflush(stdout) != 0 ? MNT_EX_SYSERR : MNT_EX_SUCCESS);
}

static struct arguments parse_arguments(int argc, char **argv)
{
    static const struct option long_options[] = {
        {"help", no_argument, NULL, 'h'}, {"version", no_argument, NULL, 'V'}, {0}};
    struct arguments arguments = {0};
    int flag;

    /* umount(8) passes -n and -t, which ask for nothing here. */
    while ((flag = getopt_long(argc, argv, "-flnrvt:N:hV", long_options, NULL)) != -1) {
        arguments.is_forced |= flag == 'f';
        arguments.is_lazy |= flag == 'l';
        arguments.may_remount |= flag == 'r';
        arguments.is_verbose |= flag == 'v';
        if (flag == 'N')
            arguments.namespace = optarg;
        else if (flag == 1 && !arguments.mountpoint)
            arguments.mountpoint = optarg;
        else if (flag == 'h' || flag == 'V')
            exit_with_text(flag == 'h' ? help : "umount.measfs " MEASFS_VERSION "\n");
        else if (flag == 1 || flag == '?')
            exit_with_usage();
    }
    if (optind < argc && !arguments.mountpoint)
        arguments.mountpoint = argv[optind++];
    if (optind < argc || !arguments.mountpoint)
        exit_with_usage();
    return arguments;
}

/* By the mount table alone, since the daemon may be dead, or keep us out. */
static int find_mount(struct libmnt_context *context, const struct arguments *arguments,
                      struct libmnt_fs **mount, struct error *error)
{
    const char *path = arguments->mountpoint;
    int result;

    if (arguments->namespace && mnt_context_set_target_ns(context, arguments->namespace) != 0)
        return fail_errno(error, -errno, "cannot enter the mount namespace %s",
                          arguments->namespace);
    result = mnt_context_find_umount_fs(context, path, mount);
    if (result < 0)
        return fail(error, -EIO, "cannot look for %s in the table of mounts", path);
    if (result > 0)
        return fail(error, -EINVAL, "%s is not mounted", path);
    if (!mnt_fs_match_fstype(*mount, "fuse.measfs"))
        return fail(error, -EINVAL, "%s is not a measfs mount", path);
    return 0;
}

static uid_t owner_of(struct libmnt_fs *mount)
{
    char *value;

    return mnt_fs_get_option(mount, "user_id", &value, NULL) == 0 && value
               ? (uid_t)strtoul(value, NULL, 10)
               : 0;
}

/* Returns its exit status, or a negative errno. */
static int run_umount(const struct arguments *arguments, const char *mountpoint)
{
    const char *argv[12] = {"umount", "-i"};
    size_t count = 2;
    pid_t child;

    /*
     * The path is canonical, and the umount(8) that runs us updates its own table. A user who gave
     * these flags would lose the right to unmount.
     */
    if (getuid() == 0)
        argv[count++] = "-cn";
    if (arguments->is_forced)
        argv[count++] = "-f";
    if (arguments->is_lazy)
        argv[count++] = "-l";
    if (arguments->may_remount)
        argv[count++] = "-r";
    if (arguments->is_verbose)
        argv[count++] = "-v";
    if (arguments->namespace) {
        argv[count++] = "-N";
        argv[count++] = arguments->namespace;
    }
    argv[count] = mountpoint;
    child = process_start(&(struct process_setup){.argv = argv, .is_users = true});
    return child < 0 ? child : process_wait(child, NULL);
}

/* What a daemon wrote is in the source's cache by now, also if it is dead or out of reach. */
static int sync_in_its_place(struct libmnt_context *context, const char *source,
                             struct error *error)
{
    const bool is_reachable = source && *source == '/' && mnt_context_switch_target_ns(context);
    const int fd = is_reachable ? open(source, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    int err;

    /* The option fsname can hide the source. */
    if (fd < 0) {
        sync();
        return 0;
    }
    err = close_after(fd, errno_unless(syncfs(fd) == 0));
    return err ? fail_errno(error, err, "cannot sync %s", source) : 0;
}

/* `connection` is negative if no daemon has taken the call. */
static int await_daemon(struct libmnt_context *context, const struct arguments *arguments,
                        struct libmnt_fs *mount, int connection, pid_t daemon, struct error *error)
{
    const int timeout_ms = arguments->is_forced || arguments->is_lazy ? IMPATIENT_WAIT_MS : -1;
    struct farewell_answer answer;
    const int err = connection < 0 ? connection : farewell_await(connection, timeout_ms, &answer);

    if (err == -ETIMEDOUT)
        return fail(error, err, "its daemon has not finished");
    /* The daemon may have died of a source that hangs. */
    if (err && arguments->is_lazy)
        return 0;
    if (err)
        return sync_in_its_place(context, mnt_fs_get_source(mount), error);
    if (!answer.stays && daemon)
        process_ends_within(daemon, timeout_ms);
    if (answer.stays && !arguments->is_lazy && !arguments->may_remount)
        log_line(LOG_NOTICE, "%s is still mounted elsewhere, so its daemon keeps running",
                 mnt_fs_get_source(mount));
    if (answer.is_doubtful && !answer.result && !arguments->is_lazy)
        return sync_in_its_place(context, mnt_fs_get_source(mount), error);
    *error = answer.error;
    return answer.result;
}

/* Returns the exit status. */
static int unmount(struct libmnt_context *context, const struct arguments *arguments)
{
    struct libmnt_fs *mount = NULL;
    struct error error;
    pid_t daemon = 0;
    int connection, status, err = find_mount(context, arguments, &mount, &error);

    if (err) {
        log_line(LOG_ERR, "%s", error.text);
        return MNT_EX_FAIL;
    }
    connection =
        farewell_call(mnt_fs_get_devno(mount), mnt_fs_get_source(mount), owner_of(mount), &daemon);
    status = run_umount(arguments, mnt_fs_get_target(mount));
    if (status < 0) {
        log_line(LOG_ERR, "cannot run umount: %s", strerror(-status));
        return close_after(connection, MNT_EX_SYSERR);
    }
    if (status != MNT_EX_SUCCESS)
        return close_after(connection, status);

    err = await_daemon(context, arguments, mount, connection, daemon, &error);
    close_after(connection, 0);
    if (!err)
        return MNT_EX_SUCCESS;
    log_line(LOG_ERR, "%s is unmounted, but its data may not be durable: %s",
             mnt_fs_get_target(mount), error.text);
    /* Whoever asks for -l has agreed that the rest happens later. */
    return err == -ETIMEDOUT && arguments->is_lazy ? MNT_EX_SUCCESS : MNT_EX_FAIL;
}

int main(int argc, char **argv)
{
    const struct arguments arguments = parse_arguments(argc, argv);
    struct libmnt_context *context = mnt_new_context();
    int status;

    if (!context) {
        log_line(LOG_ERR, "%s", strerror(ENOMEM));
        return MNT_EX_SYSERR;
    }
    status = unmount(context, &arguments);
    mnt_free_context(context);
    return status;
}
