#include "workloads/scheme/folder.h"

#include <fts.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#define WALK_FDS       32
#define REMOVAL_PASSES 64

typedef int entry_visitor(const char *path, const struct stat *attr, int type, struct FTW *place);

struct path folder_path(const char *folder, const char *name)
{
    struct path path;

    snprintf(path.text, sizeof(path.text), "%s/%s", folder, name);
    return path;
}

int folder_write(const char *folder, const char *name, int flags, const void *data, size_t size)
{
    const int fd = open(folder_path(folder, name).text, O_WRONLY | O_CLOEXEC | flags, 0600);

    return close_after(fd, errno_unless(fd >= 0 && write(fd, data, size) >= 0));
}

int folder_make(struct path *folder, const char *place, const char *const *names, bool is_shared,
                struct error *error)
{
    int err;

    *folder = folder_path(place, "measfs-bench-XXXXXX");
    err = errno_unless(mkdtemp(folder->text));
    if (err)
        folder->text[0] = '\0';
    for (; !err && *names; names++) {
        const struct path path = folder_path(folder->text, *names);

        err = errno_unless(mkdir(path.text, 0700) == 0 &&
                           (!is_shared || chmod(path.text, 0755) == 0));
    }
    if (!err && is_shared)
        err = errno_unless(chmod(folder->text, 0711) == 0);
    return err ? fail_errno(error, err, "cannot make a scratch folder in %s", place) : 0;
}

static int walk(const char *folder, entry_visitor *visit, int flags)
{
    const int result = nftw(folder, visit, WALK_FDS, FTW_PHYS | FTW_MOUNT | flags);

    return result < 0 ? -errno : -result;
}

static int remove_entry(const char *path, const struct stat *attr, int type, struct FTW *place)
{
    if (remove(path) != 0 && type != FTW_NS && S_ISDIR(attr->st_mode))
        chmod(path, S_IRWXU);
    return 0;
}

/* A directory that a workload left closed is opened in one pass, and emptied in the next. */
void folder_remove(const char *folder)
{
    for (int pass = 0; pass < REMOVAL_PASSES && access(folder, F_OK) == 0; pass++)
        walk(folder, remove_entry, FTW_DEPTH);
}

static int remove_below_top(const char *path, const struct stat *attr, int type, struct FTW *place)
{
    return place->level ? remove_entry(path, attr, type, place) : 0;
}

void folder_empty(const char *folder)
{
    walk(folder, remove_below_top, FTW_DEPTH);
}

int folder_flush(const char *folder)
{
    const int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    return close_after(fd, errno_unless(fd >= 0 && !syncfs(fd) && (!fsync(fd) || errno == EINVAL)));
}

static int open_entry(const char *path, const struct stat *attr, int type)
{
    return type == FTW_F && S_ISREG(attr->st_mode) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
}

static int evict_entry(const char *path, const struct stat *attr, int type, struct FTW *place)
{
    const int fd = open_entry(path, attr, type);

    if (fd < 0)
        return 0;
    return close_after(fd,
                       fdatasync(fd) != 0 ? errno : posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED));
}

int folder_evict(const char *folder)
{
    /* One sync for all is much faster than one for each. */
    const int err = folder_flush(folder);

    return err ? err : walk(folder, evict_entry, 0);
}

static int warm_entry(const char *path, const struct stat *attr, int type, struct FTW *place)
{
    const int fd = open_entry(path, attr, type);
    char sink[1 << 16];

    while (fd >= 0 && read(fd, sink, sizeof(sink)) > 0)
        continue;
    return close_after(fd, 0);
}

int folder_warm(const char *folder)
{
    return walk(folder, warm_entry, 0);
}

double folder_space(const char *folder)
{
    FTS *tree =
        fts_open((char *[]){(char *)folder, NULL}, FTS_PHYSICAL | FTS_XDEV | FTS_NOCHDIR, NULL);
    double stored = 0, held = 0;

    for (const FTSENT *entry; tree && (entry = fts_read(tree));) {
        if (entry->fts_info == FTS_F) {
            stored += (double)entry->fts_statp->st_blocks * S_BLKSIZE;
            held += (double)entry->fts_statp->st_size;
        }
    }
    if (tree)
        fts_close(tree);
    return held > 0 ? stored / held : 0;
}

bool takes_direct_io(const char *folder)
{
    const int fd = open(folder, O_TMPFILE | O_RDWR | O_DIRECT | O_CLOEXEC, 0600);

    /* A filesystem without O_TMPFILE may well have O_DIRECT. */
    return close_after(fd, fd >= 0 || errno != EINVAL);
}
