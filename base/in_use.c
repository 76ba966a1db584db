/*
 * A FUSE mount has locks and cached pages of its own. A program that is left under the mount and
 * one that comes through it would each believe that it has a database to itself, and ruin it.
 *
 * No one source knows every user of a file. /proc names them, but hides other users' processes and
 * those outside a container. A write lease is refused if anyone at all has the file open, but only
 * the file's owner and root may ask. Locks show to everyone. So each file is put to all three.
 */
#include "base/in_use.h"

#include "base/files.h"
#include "base/holds.h"

#include <dirent.h>
#include <linux/magic.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#define MAX_DEPTH 512

#define REFUSAL "cannot mount over files in use: "

struct level {
    DIR *list;
    size_t path_length;
    bool has_leases;
};

struct search {
    const struct cover *cover;
    pid_t *user;
    struct holds holds;
    char path[PATH_MAX]; /* of the entry at hand. It is for messages, and may be cut short */
    size_t depth;
    struct level levels[MAX_DEPTH];
};

static int refuse(const struct search *search, const struct hold *hold, struct error *error)
{
    *search->user = hold->process;
    return fail(error, -EBUSY, REFUSAL "%s", hold_describe(hold, search->path).text);
}

/* What has gone is not in use, and what is closed to us cannot be reached through our mount. */
static int fail_unless_out_of_reach(const struct search *search, int err, struct error *error)
{
    if (err == -ENOENT || err == -EACCES || err == -EPERM)
        return 0;
    return fail_errno(error, err, "cannot tell whether %s is in use", search->path);
}

/*
 * The shell that started us may stand in the directory, read its script there, and send our output
 * there. None of that is how a database is held.
 */
static bool is_harmless(const struct hold *hold)
{
    return hold->process == getpid() || (hold->is_ours && !hold->is_updated);
}

/* Sets `*is_held` if the entry has holds, and all of them are harmless. */
static int check_holds(const struct search *search, const struct inode_id *id, const char *name,
                       bool *is_held, struct error *error)
{
    const struct holds *holds = &search->holds;

    *is_held = false;
    for (size_t i = holds_first(holds, id->inode);
         i < holds->count && holds->items[i].inode == id->inode; i++) {
        const struct hold *hold = &holds->items[i];

        if (hold->device != id->device && !(hold->name && strcmp(hold->name, name) == 0))
            continue;
        /* The daemon has such a lock on its source, and the kernel does not say whose it is. */
        if (S_ISDIR(id->mode) && hold->kind == HOLD_LOCK && hold->process <= 0)
            continue;
        if (!is_harmless(hold))
            return refuse(search, hold, error);
        if (hold->is_written && S_ISREG(id->mode) && hold->process != getpid() &&
            !search->cover->shares_output)
            return fail(error, -EBUSY,
                        "cannot mount over %s, where your output goes: with encryption or "
                        "cache=writeback, that could be lost. Send it elsewhere",
                        search->path);
        *is_held = true;
    }
    return 0;
}

/* This also finds the locks that /proc/locks lacks: of other hosts, and outside a container. */
static int check_locks(const struct search *search, int fd, struct error *error)
{
    struct flock lock = {.l_type = F_WRLCK};

    if (fcntl(fd, F_OFD_GETLK, &lock) != 0 || lock.l_type == F_UNLCK)
        return 0;
    return refuse(search, &(struct hold){.kind = HOLD_LOCK, .process = lock.l_pid}, error);
}

/* The lease lasts until `fd` is closed. */
static int check_lease(const struct search *search, int fd, int dir_fd, const char *name,
                       struct error *error)
{
    /* Whoever opens the file meanwhile makes the kernel signal us, and SIGIO would be fatal. */
    if (fcntl(fd, F_SETSIG, SIGURG) == 0 && fcntl(fd, F_SETLEASE, F_WRLCK) == 0)
        return 0;
    if (errno == EAGAIN)
        return refuse(search, &(struct hold){.kind = HOLD_DESCRIPTOR}, error);
    if (errno == EACCES && faccessat(dir_fd, name, W_OK, AT_EACCESS) == 0)
        return fail(error, -EBUSY,
                    "cannot mount over %s: you share it with its owner, and only root can tell "
                    "whether it is in use",
                    search->path);
    return 0;
}

static int check_file(const struct search *search, const struct level *level, const char *name,
                      bool is_held, struct error *error)
{
    const int dir_fd = dirfd(level->list);
    const int fd = openat(dir_fd, name, O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC);
    int err;

    /* Someone else has a lease, as a file server does for its clients. */
    if (fd < 0 && errno == EWOULDBLOCK)
        return refuse(search, &(struct hold){.kind = HOLD_DESCRIPTOR}, error);
    /* fscrypt lets nobody open a file while it lacks the key. */
    if (fd < 0)
        return errno == ENOKEY ? 0 : fail_unless_out_of_reach(search, -errno, error);
    err = check_locks(search, fd, error);
    if (!err && level->has_leases && !is_held)
        err = check_lease(search, fd, dir_fd, name, error);
    return close_after(fd, err);
}

/* NFS and SMB refuse a lease unless the server has granted one, whoever has the file open. */
static bool has_leases(uint32_t filesystem)
{
    return filesystem != NFS_SUPER_MAGIC && filesystem != CIFS_SUPER_MAGIC &&
           filesystem != SMB2_SUPER_MAGIC;
}

static int descend(struct search *search, int dir_fd, const char *name, struct error *error)
{
    const int flags = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
    struct statfs filesystem;
    DIR *list;
    int fd;

    if (search->depth == MAX_DEPTH)
        return fail(error, -ELOOP, "%s is nested more than %d deep", search->path, MAX_DEPTH);
    fd = openat(dir_fd, name, flags | O_NOATIME);
    if (fd < 0 && errno == EPERM)
        fd = openat(dir_fd, name, flags);
    if (fd < 0 || fstatfs(fd, &filesystem) != 0)
        return close_after(fd, fail_unless_out_of_reach(search, -errno, error));
    /* A chroot has these. They store nothing, and opening their files can have effects. */
    if (filesystem.f_type == PROC_SUPER_MAGIC || filesystem.f_type == SYSFS_MAGIC)
        return close_after(fd, 0);
    list = fdopendir(fd);
    if (!list)
        return close_after(fd, fail_unless_out_of_reach(search, -errno, error));
    search->levels[search->depth++] =
        (struct level){list, strlen(search->path), has_leases((uint32_t)filesystem.f_type)};
    return 0;
}

static int check_entry(struct search *search, int dir_fd, const char *name, struct error *error)
{
    struct inode_id id;
    bool is_held;
    int err = inode_id_of(dir_fd, name, AT_SYMLINK_NOFOLLOW, &id);

    if (err)
        return fail_unless_out_of_reach(search, err, error);
    /* A bind mount in the tree can lead back to the mount on top. Devices are shared by design. */
    if (id.device == search->cover->device || S_ISCHR(id.mode) || S_ISBLK(id.mode))
        return 0;
    err = check_holds(search, &id, name, &is_held, error);
    if (err)
        return err;
    if (S_ISDIR(id.mode))
        return descend(search, dir_fd, name, error);
    if (S_ISREG(id.mode))
        return check_file(search, &search->levels[search->depth - 1], name, is_held, error);
    return 0;
}

/* Checks the next entry of the deepest directory, or leaves that if it has no more. */
static int step(struct search *search, struct error *error)
{
    const struct level *level = &search->levels[search->depth - 1];
    const struct dirent *entry;

    search->path[level->path_length] = '\0';
    errno = 0;
    entry = readdir(level->list);
    if (!entry) {
        const int err = errno ? fail_unless_out_of_reach(search, -errno, error) : 0;

        closedir(search->levels[--search->depth].list);
        return err;
    }
    if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0)
        return 0;
    snprintf(search->path + level->path_length, sizeof(search->path) - level->path_length, "/%s",
             entry->d_name);
    return check_entry(search, dirfd(level->list), entry->d_name, error);
}

int refuse_if_in_use(const struct cover *cover, pid_t *user, struct error *error)
{
    struct search search = {.cover = cover, .user = user};
    int err = holds_gather(&search.holds);

    *user = 0;
    snprintf(search.path, sizeof(search.path), "%s", cover->path);
    if (err)
        fail_errno(error, err, "cannot tell from /proc whether %s is in use", cover->path);
    else
        err = check_entry(&search, cover->dir_fd, ".", error);
    while (!err && search.depth)
        err = step(&search, error);
    while (search.depth)
        closedir(search.levels[--search.depth].list);
    holds_free(&search.holds);
    return err;
}
