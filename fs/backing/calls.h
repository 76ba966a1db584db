/*
 * The system calls on the source, each timed as the backing layer. Nothing else in the daemon may
 * call the kernel about the source. All return a negative errno on failure and never follow a
 * symlink. An `fd` may be an O_PATH descriptor unless it is called `open_fd`.
 */
#pragma once

#include "base/clock.h"

#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/types.h>

struct backing_stat {
    struct stat st;
    int64_t birth_ns; /* tells a reused inode number from its predecessor; 0 if unknown */
};

int backing_open(int dir_fd, const char *name, int flags, mode_t mode);

/*
 * Opens the file behind `fd` anew. The file's owner succeeds whatever its mode says: a write-only
 * file still has to be read, to update part of a block. O_NOATIME is dropped where not allowed.
 */
int backing_reopen(int fd, int flags);

/* Ignores a negative `fd`. */
void backing_close(int fd);

/* Reports the errors that some filesystems keep for close(), and leaves the file open. */
int backing_flush(int open_fd);

/* An empty `name` means `fd` itself. */
int backing_stat(int fd, const char *name, struct backing_stat *out);

/*
 * The same for what was just reached by name, and so may be this very mount: -ELOOP if it is.
 * Asking our own filesystem for attributes could leave no thread to answer.
 */
int backing_stat_reached(int fd, const char *name, struct backing_stat *out);

/* Tells backing_stat_reached() where the mount is. Call it before any thread starts. */
int backing_avoid_mount(const char *mountpoint, int root_fd);
bool backing_is_own_mount(const char *path);
dev_t backing_own_device(void);

/* Whether this is the source's own filesystem, and of a kind that keeps no error for close(). */
bool backing_is_local(dev_t device);

/*
 * Moves the process into /proc/self/fd, which shortens the way to an O_PATH descriptor's inode by
 * three steps and keeps no filesystem busy. Call both while there is only one thread.
 */
int backing_take_working_directory(void);
void backing_leave_working_directory(void);

int backing_statvfs(int fd, struct statvfs *out);

/* Where the kernel believes `fd` is, for messages and hints; "?" if it cannot say. */
void backing_path(int fd, char path[PATH_MAX]);

int backing_mkdir(int dir_fd, const char *name, mode_t mode);
int backing_mknod(int dir_fd, const char *name, mode_t mode, dev_t device);
int backing_symlink(const char *target, int dir_fd, const char *name);
int backing_link(int fd, int dir_fd, const char *name);
int backing_unlink(int dir_fd, const char *name, int flags);
int backing_rename(int from_fd, const char *from, int to_fd, const char *to, unsigned flags);
ssize_t backing_readlink(int fd, char *target, size_t size);
ssize_t backing_getdents(int open_fd, void *entries, size_t size);

int backing_chmod(int fd, mode_t mode);
int backing_chown(int fd, uid_t uid, gid_t gid);
int backing_utimens(int fd, const struct timespec times[2]);

ssize_t backing_getxattr(int fd, const char *name, void *value, size_t size);
ssize_t backing_listxattr(int fd, char *names, size_t size);
int backing_setxattr(int fd, const char *name, const void *value, size_t size, int flags);
int backing_removexattr(int fd, const char *name);

/* For measfs's own attributes, which the owner may use whatever the mode says. NULL removes. */
ssize_t backing_get_own_xattr(int fd, const char *name, void *value, size_t size);
int backing_set_own_xattr(int fd, const char *name, const void *value, size_t size);

int backing_truncate(int open_fd, uint64_t size);
int backing_fallocate(int open_fd, int mode, uint64_t offset, uint64_t length);
int64_t backing_seek(int open_fd, int64_t offset, int whence);
ssize_t backing_copy(int from_fd, uint64_t from, int to_fd, uint64_t to, size_t length);
int backing_set_flags(int open_fd, int flags);
int backing_flock(int open_fd, int operation);
int backing_syncfs(int open_fd);

/* Read-locks a directory until it is closed. With `alone`, -EWOULDBLOCK if another has done so. */
int backing_announce(int open_fd, bool alone);

/* Writes a range of the page cache out, waits, and drops it. */
int backing_evict(int open_fd, uint64_t offset, uint64_t length);

/* -EAGAIN if the file is also open or mapped in another way. The process must ignore SIGIO. */
int backing_check_unshared(int open_fd);
