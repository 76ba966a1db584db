#include "workloads/scheme/folder.h"

#include "base/pages.h"
#include "base/units.h"

#include <fts.h>
#include <ftw.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#define WALK_FDS 32

/* Of the free space. */
#define USABLE_SHARE 0.9

/* Memory is used for a model only if it has this much to spare. */
#define SPARE_MEMORY_BYTES (256 * MIB)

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
    const ssize_t written = fd < 0 ? -1 : write(fd, data, size);

    return close_after(fd, written < 0 ? -errno : (size_t)written < size ? -ENOSPC : 0);
}

int folder_make(const char *parent, const char *name, bool is_shared)
{
    const struct path path = folder_path(parent, name);

    return errno_unless(mkdir(path.text, 0700) == 0 && (!is_shared || chmod(path.text, 0755) == 0));
}

static int walk(const char *folder, entry_visitor *visit)
{
    const int result = nftw(folder, visit, WALK_FDS, FTW_PHYS | FTW_MOUNT);

    return result < 0 ? -errno : -result;
}

static FTS *open_tree(const char *folder)
{
    return fts_open((char *[]){(char *)folder, NULL}, FTS_PHYSICAL | FTS_XDEV | FTS_NOCHDIR, NULL);
}

bool is_mount_point(const char *path)
{
    struct statx attr;

    return statx(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT | AT_STATX_DONT_SYNC, 0,
                 &attr) == 0 &&
           (attr.stx_attributes & STATX_ATTR_MOUNT_ROOT);
}

bool folder_empty(const char *folder, const char *spared)
{
    FTS *tree = open_tree(folder);
    bool is_empty = tree;

    for (FTSENT *entry; tree && (entry = fts_read(tree));) {
        const bool is_spared = entry->fts_level == 0 || (entry->fts_level == 1 && spared &&
                                                         strcmp(entry->fts_name, spared) == 0);

        /* A hook may have bound a directory of the user's here, from this very filesystem. */
        if (entry->fts_info == FTS_D && entry->fts_level > 0 && is_mount_point(entry->fts_path))
            fts_set(tree, entry, FTS_SKIP);
        else if (entry->fts_info == FTS_D && (entry->fts_statp->st_mode & S_IRWXU) != S_IRWXU)
            chmod(entry->fts_path, S_IRWXU);
        else if (entry->fts_info != FTS_D && !is_spared && remove(entry->fts_path) != 0)
            is_empty = false;
    }
    if (tree)
        fts_close(tree);
    return is_empty;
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

    if (err)
        return err;
    shorten_free_lists();
    return walk(folder, evict_entry);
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
    return walk(folder, warm_entry);
}

struct folder_size folder_size_of(const char *folder)
{
    FTS *tree = open_tree(folder);
    struct folder_size size = {0};

    for (const FTSENT *entry; tree && (entry = fts_read(tree));) {
        size.entries += entry->fts_info != FTS_DP;
        if (entry->fts_info == FTS_F) {
            size.stored += (double)entry->fts_statp->st_blocks * S_BLKSIZE;
            size.held += (double)entry->fts_statp->st_size;
        }
    }
    if (tree)
        fts_close(tree);
    return size;
}

bool takes_direct_io(const char *folder)
{
    const int fd = open(folder, O_TMPFILE | O_RDWR | O_DIRECT | O_CLOEXEC, 0600);

    /* A filesystem without O_TMPFILE may well have O_DIRECT. */
    return close_after(fd, fd >= 0 || errno != EINVAL);
}

double folder_room(const char *folder)
{
    struct statvfs filesystem;

    /* A filesystem that reports no size at all has no limit that could be checked. */
    if (statvfs(folder, &filesystem) != 0 || filesystem.f_blocks == 0)
        return HUGE_VAL;
    return USABLE_SHARE * (double)filesystem.f_bavail * (double)filesystem.f_frsize;
}

const char *folder_for_model(uint64_t bytes)
{
    const char *temporary = getenv("TMPDIR");

    if (access(MEMORY_FOLDER, W_OK) == 0 && takes_direct_io(MEMORY_FOLDER) &&
        folder_room(MEMORY_FOLDER) > (double)SPARE_MEMORY_BYTES + (double)bytes)
        return MEMORY_FOLDER;
    return temporary ? temporary : "/var/tmp";
}

int folder_check_room(const char *folder, const char *side, double bytes, struct error *error)
{
    double room = folder_room(folder);

    /* btrfs counts the last layout's files as stored until it has committed their removal. */
    if (bytes > room && folder_flush(folder) == 0)
        room = folder_room(folder);
    if (bytes <= room)
        return 0;
    return fail_errno(error, -ENOSPC,
                      "%s: with this side, the run needs %s in %s, which has %s free and is to "
                      "keep a tenth of that",
                      side, format_bytes((uint64_t)bytes).text, folder,
                      format_bytes((uint64_t)(room / USABLE_SHARE)).text);
}
