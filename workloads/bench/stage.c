#include "workloads/bench/stage.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#define WALK_FDS       32
#define REMOVAL_PASSES 64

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

    *stage = (struct stage){0};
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

int stage_mount(struct stage *stage, const char *options, const struct complaint *complaint)
{
    return child_mount_start(
        &stage->mount,
        &(struct mount_order){stage->folder, "source", "mnt", "keyfile=key", options}, complaint);
}

int stage_unmount(struct stage *stage)
{
    return child_mount_stop(&stage->mount, NULL);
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
