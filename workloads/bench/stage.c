#include "workloads/bench/stage.h"

#include "workloads/process.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <signal.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#define DAEMON_NAME    "mount.measfs"
#define WALK_FDS       32
#define REMOVAL_PASSES 64

struct stage_path daemon_program(void)
{
    struct stage_path path = {""};
    char *slash =
        readlink("/proc/self/exe", path.text, PATH_MAX - 1) > 0 ? strrchr(path.text, '/') : NULL;

    if (slash)
        stpcpy(slash + 1, DAEMON_NAME);
    return slash && access(path.text, X_OK) == 0 ? path : (struct stage_path){DAEMON_NAME};
}

struct stage_path stage_path(const struct stage *stage, const char *name)
{
    struct stage_path path;

    snprintf(path.text, sizeof(path.text), "%s/%s", stage->folder, name);
    return path;
}

static int write_file(const char *path, int flags, const void *data, size_t size)
{
    const int fd = open(path, O_WRONLY | O_CLOEXEC | flags, 0600);
    const int err = fd < 0 || write(fd, data, size) < 0 ? -errno : 0;

    if (fd >= 0)
        close(fd);
    return err;
}

int stage_make(struct stage *stage, const char *directory, const struct complaint *complaint)
{
    char key[32];
    int err;

    *stage = (struct stage){.log_fd = -1};
    snprintf(stage->folder, sizeof(stage->folder), "%s/measfs-bench-XXXXXX", directory);
    if (!mkdtemp(stage->folder)) {
        err = -errno;
        stage->folder[0] = '\0';
    } else if (mkdir(stage_path(stage, "source").text, 0700) != 0 ||
               mkdir(stage_path(stage, "mnt").text, 0700) != 0 ||
               getrandom(key, sizeof(key), 0) != sizeof(key)) {
        err = -errno;
    } else {
        err = write_file(stage_path(stage, "key").text, O_CREAT, key, sizeof(key));
    }
    if (err)
        complain(complaint, "cannot make a scratch folder in %s: %s", directory, strerror(-err));
    return err;
}

static int remove_entry(const char *path, const struct stat *attr, int type, struct FTW *place)
{
    if (remove(path) != 0 && type != FTW_NS && S_ISDIR(attr->st_mode))
        chmod(path, S_IRWXU);
    return 0;
}

/* A directory that a workload left closed is opened in one pass, and emptied in the next. */
void stage_remove(struct stage *stage)
{
    stage_unmount(stage);
    for (int pass = 0;
         pass < REMOVAL_PASSES && stage->folder[0] && access(stage->folder, F_OK) == 0; pass++)
        nftw(stage->folder, remove_entry, WALK_FDS, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}

/* Returns false if the daemon ends first. Either way `log` has what it said. */
static bool await_mounted(int fd, char *log, size_t size)
{
    for (size_t used = 0; !strstr(log, ": mounted ");) {
        const ssize_t got = TEMP_FAILURE_RETRY(read(fd, log + used, size - 1 - used));

        if (got <= 0)
            return false;
        used += (size_t)got;
    }
    return true;
}

int stage_mount(struct stage *stage, const char *options, const struct complaint *complaint)
{
    const struct stage_path program = daemon_program();
    const char *const argv[] = {program.text,  "source", "mnt",   "-f", "-o",
                                "keyfile=key", "-o",     options, NULL};
    char log[2048] = "";
    int ends[2];
    pid_t daemon = pipe2(ends, O_CLOEXEC) == 0 ? 0 : -errno;

    if (daemon == 0) {
        daemon = process_start(
            &(struct process_setup){.argv = argv, .directory = stage->folder, .error_fd = ends[1]});
        close(ends[1]);
        stage->log_fd = ends[0];
    }
    if (daemon < 0)
        return complain(complaint, "cannot run %s: %s", program.text, strerror(-daemon));
    stage->daemon = daemon;
    if (await_mounted(stage->log_fd, log, sizeof(log)))
        return 0;
    log[strcspn(log, "\n")] = '\0';
    return complain(complaint, "%s", log);
}

int stage_unmount(struct stage *stage)
{
    int status = 0;

    if (stage->daemon) {
        kill(stage->daemon, SIGTERM);
        status = process_wait(stage->daemon, NULL);
    }
    /* A daemon that was killed has left its mount behind. */
    if (status > 128) {
        const struct stage_path mountpoint = stage_path(stage, "mnt");
        const pid_t child = process_start(&(struct process_setup){
            .argv = (const char *[]){"fusermount3", "-uzq", mountpoint.text, NULL}});

        if (child > 0)
            process_wait(child, NULL);
    }
    if (stage->log_fd >= 0)
        close(stage->log_fd);
    stage->daemon = 0;
    stage->log_fd = -1;
    return status ? -EIO : 0;
}

int stage_control(const struct stage *stage, const char *verb, const char *argument)
{
    char line[PATH_MAX + 32];

    snprintf(line, sizeof(line), "%s %s\n", verb, argument);
    return write_file(stage_path(stage, "mnt/.measfs/control").text, 0, line, strlen(line));
}

static int evict_entry(const char *path, const struct stat *attr, int type, struct FTW *place)
{
    const int fd = type == FTW_F && S_ISREG(attr->st_mode) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    const int err = fd < 0               ? 0
                    : fdatasync(fd) != 0 ? errno
                                         : posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);

    if (fd >= 0)
        close(fd);
    return err;
}

static int warm_entry(const char *path, const struct stat *attr, int type, struct FTW *place)
{
    const int fd = type == FTW_F && S_ISREG(attr->st_mode) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    char sink[1 << 16];

    while (fd >= 0 && read(fd, sink, sizeof(sink)) > 0)
        continue;
    if (fd >= 0)
        close(fd);
    return 0;
}

static int walk(const struct stage *stage, const char *name,
                int (*visit)(const char *, const struct stat *, int, struct FTW *))
{
    const int result = nftw(stage_path(stage, name).text, visit, WALK_FDS, FTW_PHYS);

    return result < 0 ? -errno : -result;
}

int stage_evict(const struct stage *stage)
{
    const int fd = open(stage->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    /* One sync for all is much faster than one for each. */
    if (fd >= 0) {
        syncfs(fd);
        close(fd);
    }
    return walk(stage, "source", evict_entry);
}

int stage_warm(const struct stage *stage, const char *name)
{
    return walk(stage, name, warm_entry);
}
