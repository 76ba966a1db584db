/* mount.measfs: the command line, as people and mount(8) write it. */
#include "base/process.h"
#include "fs/backing/owner.h"
#include "fs/daemon/background.h"
#include "fs/daemon/daemon.h"
#include "fs/daemon/remount.h"

#include <errno.h>
#include <fuse_opt.h>
#include <getopt.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* As mount(8). */
enum {
    EXIT_USAGE = 1,
    EXIT_SYSTEM_ERROR = 2,
    EXIT_MOUNT_FAILURE = 32,
};

#define USAGE "usage: mount.measfs SOURCE MOUNTPOINT [-f] [-o OPTION,...]"

static const char help[] = USAGE
    "\n\n"
    "Shows SOURCE at MOUNTPOINT, encrypts where user.measfs.encrypt says so, and times every\n"
    "operation by layer. Unmount with umount, which waits until the data is durable.\n\n"
    "  -f                    stay in the foreground and log to standard error\n"
    "  -N PATH               mount in the mount namespace that this file stands for\n"
    "  -s                    ignore unknown options\n"
    "  -h, --help; -V, --version\n\n"
    "Options (where there is a choice, the first value is the default):\n";

static const char example[] = "\nExample:\n"
                              "  mount.measfs /data /mnt\n"
                              "  setfattr -n user.measfs.encrypt -v 1 /mnt/dir\n"
                              "  cat /mnt/.measfs/stats\n";

struct arguments {
    const char *source;
    struct daemon_config daemon;
    bool sloppy;
    bool is_dry_run;
    const char *namespace; /* the path of the mount namespace to mount in, or NULL */
    char *options;         /* every -o, joined */
};

static _Noreturn void exit_with_usage(const char *problem, const char *detail)
{
    log_line(LOG_ERR, "%s%s", problem, detail);
    fputs(USAGE "\n", stderr);
    exit(EXIT_USAGE);
}

static _Noreturn void exit_with_text(bool is_help)
{
    fputs(is_help ? help : "mount.measfs " MEASFS_VERSION "\n", stdout);
    if (is_help) {
        options_print_help(stdout);
        fputs(example, stdout);
    }
    exit(fflush(stdout) != 0 || ferror(stdout) ? EXIT_SYSTEM_ERROR : EXIT_SUCCESS);
}

static void add_path(struct arguments *arguments, const char *path)
{
    if (arguments->daemon.mountpoint)
        exit_with_usage("one argument too many: ", path);
    if (arguments->source)
        arguments->daemon.mountpoint = path;
    else
        arguments->source = path;
}

/* A passcmd may well contain a secret, and anyone can read a process's arguments. */
static void add_options(struct arguments *arguments, char *list)
{
    char *command = strstr(list, "passcmd=");

    if (fuse_opt_add_opt(&arguments->options, list) != 0)
        exit(EXIT_SYSTEM_ERROR);
    if (command)
        memset(command + strlen("passcmd="), '*', strlen(command) - strlen("passcmd="));
}

/* For mount(8), -f means to do everything but mount. It cannot be told by where the flag stands. */
static bool is_called_by_mount_8(void)
{
    return strcmp(process_name(getppid()).text, "mount") == 0;
}

static void parse_arguments(int argc, char **argv, struct arguments *arguments)
{
    static const struct option long_options[] = {
        {"help", no_argument, NULL, 'h'}, {"version", no_argument, NULL, 'V'}, {0}};
    int flag;

    /* mount(8) passes -n, -v and -t, which ask for nothing here. */
    while ((flag = getopt_long(argc, argv, "-:fshVo:nvt:N:", long_options, NULL)) != -1) {
        if (flag == 1)
            add_path(arguments, optarg);
        else if (flag == 'o')
            add_options(arguments, optarg);
        else if (flag == 'N')
            arguments->namespace = optarg;
        else if (flag == 'f' && is_called_by_mount_8())
            arguments->is_dry_run = true;
        else if (flag == 'f')
            arguments->daemon.foreground = true;
        else if (flag == 's')
            arguments->sloppy = true;
        else if (flag == 'h' || flag == 'V')
            exit_with_text(flag == 'h');
        else if (flag == ':' || flag == '?')
            exit_with_usage(flag == ':' ? "a value must follow " : "unknown flag ",
                            argv[optind - 1]);
    }
    while (optind < argc)
        add_path(arguments, argv[optind++]);
    if (!arguments->daemon.mountpoint)
        exit_with_usage("give a source and a mountpoint", "");
}

/* A file of the source must never be given a number that messages are written to. */
static void fill_standard_descriptors(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0)
            exit(EXIT_SYSTEM_ERROR);
}

static int enter_namespace(const char *path, struct error *error)
{
    const int fd = open(path, O_RDONLY | O_CLOEXEC);
    const int err = fd < 0 || setns(fd, CLONE_NEWNS) != 0 ? -errno : 0;

    if (fd >= 0)
        close(fd);
    return err ? fail_errno(error, err, "cannot enter the mount namespace %s", path) : 0;
}

static int run(struct request *req, struct mount *mount, const struct arguments *arguments,
               struct error *error)
{
    int err = options_parse(&mount->options, arguments->options ? arguments->options : "",
                            arguments->sloppy, error);

    if (err)
        return EXIT_USAGE;
    if (arguments->namespace && enter_namespace(arguments->namespace, error))
        return EXIT_SYSTEM_ERROR;
    if (arguments->is_dry_run)
        return EXIT_SUCCESS;
    if (mount->options.is_remount)
        return remount(arguments->daemon.mountpoint, &mount->options, error) ? EXIT_MOUNT_FAILURE
                                                                             : EXIT_SUCCESS;
    mount->options.store.path = arguments->source;
    err = arguments->daemon.foreground ? 0 : background_begin();
    if (err) {
        fail_errno(error, err, "cannot start the daemon");
        return EXIT_SYSTEM_ERROR;
    }
    return daemon_run(req, mount, &arguments->daemon, error) ? EXIT_MOUNT_FAILURE : EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    static struct mount mount = {.backing = BACKING_INITIALIZER,
                                 .observers = OBSERVERS_INITIALIZER,
                                 .notifier.lock = PTHREAD_MUTEX_INITIALIZER};
    struct request req = {.backing = &mount.backing, .nodes = &mount.nodes};
    struct arguments arguments = {0};
    struct error error;
    int status;

    if (argc >= 2 && strcmp(argv[1], NOTIFIER_FLAG) == 0)
        notifier_main(argc > 2);
    if (argc >= 2 && strcmp(argv[1], OWNER_LOOK_FLAG) == 0)
        owner_look_main(argv[2]);
    mount.backing.can_look_as_owner = true;
    fill_standard_descriptors();
    parse_arguments(argc, argv, &arguments);
    status = run(&req, &mount, &arguments, &error);
    if (status != EXIT_SUCCESS)
        log_line(LOG_ERR, "%s", error.text);
    request_release(&req);
    options_free(&mount.options);
    free(arguments.options);
    return status;
}
