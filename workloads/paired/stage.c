#include "workloads/paired/stage.h"

#include <ftw.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>

#define WALK_FDS       32
#define REMOVAL_PASSES 64

struct path stage_path(const struct stage *stage, const char *name)
{
    struct path path;

    snprintf(path.text, sizeof(path.text), "%s/%s", stage->folder, name);
    return path;
}

struct path stage_top(const struct stage *stage)
{
    return stage_path(stage, stage->mount.daemon ? "mnt" : "source");
}

int stage_write(const struct stage *stage, const char *name, int flags, const void *data,
                size_t size)
{
    const int fd = open(stage_path(stage, name).text, O_WRONLY | O_CLOEXEC | flags, 0600);

    return close_after(fd, errno_unless(fd >= 0 && write(fd, data, size) >= 0));
}

int stage_make(struct stage *stage, const char *directory, struct error *error)
{
    char key[32];
    int err;

    *stage = (struct stage){0};
    snprintf(stage->folder, sizeof(stage->folder), "%s/measfs-bench-XXXXXX", directory);
    if (!mkdtemp(stage->folder))
        stage->folder[0] = '\0';
    err = errno_unless(stage->folder[0] && mkdir(stage_path(stage, "source").text, 0700) == 0 &&
                       mkdir(stage_path(stage, "mnt").text, 0700) == 0 &&
                       getrandom(key, sizeof(key), 0) == sizeof(key));
    if (!err)
        err = stage_write(stage, "key", O_CREAT, key, sizeof(key));
    return err ? fail_errno(error, err, "cannot make a scratch folder in %s", directory) : 0;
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
    child_mount_stop(&stage->mount, NULL);
    for (int pass = 0;
         pass < REMOVAL_PASSES && stage->folder[0] && access(stage->folder, F_OK) == 0; pass++)
        nftw(stage->folder, remove_entry, WALK_FDS, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}

static int remove_below_top(const char *path, const struct stat *attr, int type, struct FTW *place)
{
    return place->level ? remove_entry(path, attr, type, place) : 0;
}

void stage_empty(const struct stage *stage)
{
    nftw(stage_top(stage).text, remove_below_top, WALK_FDS, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}

int stage_mount(struct stage *stage, const char *options, struct error *error)
{
    const struct mount_order order = {stage->folder, "source", "mnt", "keyfile=key", options};

    return child_mount_start(&stage->mount, &order, error);
}

int stage_control(const struct stage *stage, const char *verb, const char *argument)
{
    char line[PATH_MAX + 32];

    snprintf(line, sizeof(line), "%s %s\n", verb, argument);
    return stage_write(stage, "mnt/.measfs/control", 0, line, strlen(line));
}

static int evict_entry(const char *path, const struct stat *attr, int type, struct FTW *place)
{
    const int fd = type == FTW_F && S_ISREG(attr->st_mode) ? open(path, O_RDONLY | O_CLOEXEC) : -1;

    if (fd < 0)
        return 0;
    return close_after(fd,
                       fdatasync(fd) != 0 ? errno : posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED));
}

static int warm_entry(const char *path, const struct stat *attr, int type, struct FTW *place)
{
    const int fd = type == FTW_F && S_ISREG(attr->st_mode) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    char sink[1 << 16];

    while (fd >= 0 && read(fd, sink, sizeof(sink)) > 0)
        continue;
    return close_after(fd, 0);
}

static int walk(struct path top, int (*visit)(const char *, const struct stat *, int, struct FTW *))
{
    const int result = nftw(top.text, visit, WALK_FDS, FTW_PHYS);

    return result < 0 ? -errno : -result;
}

int stage_evict_source(const struct stage *stage)
{
    const int fd = open(stage->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    /* One sync for all is much faster than one for each. */
    if (fd >= 0) {
        syncfs(fd);
        close(fd);
    }
    return walk(stage_path(stage, "source"), evict_entry);
}

int stage_evict(const struct stage *stage)
{
    const int err = stage->mount.daemon ? walk(stage_top(stage), evict_entry) : 0;

    return err ? err : stage_evict_source(stage);
}

int stage_warm(const struct stage *stage)
{
    return walk(stage_top(stage), warm_entry);
}
