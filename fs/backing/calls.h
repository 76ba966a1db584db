/*
 * The system calls on the source, each reported to the account. Nothing else in the daemon may
 * call the kernel about the source. All return a negative errno on failure and never follow a
 * symlink. An `fd` may be an O_PATH descriptor unless it is called `open_fd`.
 */
#pragma once

#include "base/log.h"
#include "fs/backing/delay.h"
#include "fs/request/request.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

/* Mounts whose ids differ by a multiple of this are not told apart. */
#define ENTERED_MOUNT_PLACES 1024

/* How one source is reached. All its requests point to it. */
struct backing {
    /* Fixed before any thread starts. */
    const struct engine *engine;
    char engine_note[128];  /* why io=auto chose it, for people; else empty */
    dev_t own_device;       /* of the mount; 0 if there is none */
    dev_t local_device;     /* the source's, if its cached attributes are always current */
    bool has_exact_ctime;   /* on local_device, any change after a stat() moves the change time */
    bool is_read_only;      /* so not even a mode may change for an instant */
    bool can_look_as_owner; /* this program is the daemon; see owner.h */
    bool is_among_descriptors; /* the working directory is /proc/self/fd */

    /*
     * An owner is granted access by changing the mode for an instant. Whatever changes a mode holds
     * mode_lock, and `grants` is odd meanwhile, so that a granted mode is never reported or kept.
     */
    pthread_mutex_t mode_lock;
    atomic_uint grants;

    atomic_bool entered_mounts[ENTERED_MOUNT_PLACES];
    struct delay delay;
};

#define BACKING_INITIALIZER                                                                        \
    {                                                                                              \
        .engine = &sync_engine, .mode_lock = PTHREAD_MUTEX_INITIALIZER,                            \
        .delay.lock = PTHREAD_MUTEX_INITIALIZER                                                    \
    }

struct backing_stat {
    struct stat st;
    int64_t birth_ns;  /* tells a reused inode number from its predecessor; 0 if unknown */
    uint64_t mount_id; /* as in /proc/self/mountinfo; 0 if unknown */
    bool is_mountpoint;
};

/* Starts to read a file's first page into the page cache. It is only a hint, so it cannot fail. */
void backing_prefetch_head(struct request *req, int dir_fd, const char *name);

/* How often this thread has slept, which inside a call on the source means for a device. */
long backing_waits(void);

int backing_open(struct request *req, int dir_fd, const char *name, int flags, mode_t mode);

/*
 * Opens the file behind `fd` anew. Unless the source is read-only, the file's owner succeeds
 * whatever its mode says: a write-only file still has to be read, to update part of a block.
 * O_NOATIME is dropped where not allowed.
 */
int backing_reopen(struct request *req, int fd, int flags);

/* As backing_reopen() for reading, but -EACCES where that would have to change the mode. */
int backing_reopen_as_is(struct request *req, int fd);

/* As owner_look(), and -EACCES at once where that cannot help. */
ssize_t backing_look_as_owner(struct request *req, int fd, const char *xattr, void *into,
                              size_t size);

/* Opens it anew for reading with `flags`, but only if that changes neither its mode nor a time. */
int backing_peek(struct request *req, int fd, int flags);

/* Ignores a negative `fd`. */
void backing_close(struct request *req, int fd);

/* Reports the errors that some filesystems keep for close(), and leaves the file open. */
int backing_flush(struct request *req, int open_fd);

/* An empty `name` means `fd` itself. */
int backing_stat(struct request *req, int fd, const char *name, struct backing_stat *out);

/*
 * The same for what was just reached by name, and so may be this very mount: -ELOOP if it is.
 * Asking our own filesystem for attributes could leave no thread to answer.
 */
int backing_stat_reached(struct request *req, int fd, const char *name, struct backing_stat *out);

/* False only if backing_stat_reached() has never found another filesystem in that mount. */
bool backing_may_have_entered(const struct backing *backing, uint64_t mount_id);

/* Tells backing_stat_reached() where the mount is. Call it before any thread starts. */
int backing_avoid_mount(struct request *req, const char *mountpoint, int root_fd);
bool backing_is_own_mount(struct request *req, const char *path);
bool backing_is_mountpoint(struct request *req, const char *path);

/* Whether this is the source's own filesystem, and of a kind that keeps no error for close(). */
bool backing_is_local(const struct backing *backing, dev_t device);

/* Whether `fd` is on a filesystem of such a kind. */
bool is_local_filesystem(int fd);

/*
 * Whether any change to the file from now on is sure to move the change time that `attr` has. Most
 * kernels stamp files from a clock that ticks only every few milliseconds.
 */
bool backing_ctime_is_past(const struct backing *backing, const struct backing_stat *attr);

/*
 * Moves the process into /proc/self/fd, which shortens the way to an O_PATH descriptor's inode by
 * three steps and keeps no filesystem busy. Call both while there is only one thread.
 */
int backing_take_working_directory(struct backing *backing);
void backing_leave_working_directory(struct backing *backing);

int backing_statvfs(struct request *req, int fd, struct statvfs *out);

/* Where the kernel believes `fd` is, for messages and hints; "?" if it cannot say. */
void backing_path(struct request *req, int fd, char path[PATH_MAX]);

/* Logs a line that begins with that path. */
void backing_log(struct request *req, int priority, int fd, const char *format, ...) PRINTF_LIKE(4);

int backing_mkdir(struct request *req, int dir_fd, const char *name, mode_t mode);
int backing_mknod(struct request *req, int dir_fd, const char *name, mode_t mode, dev_t device);
int backing_symlink(struct request *req, const char *target, int dir_fd, const char *name);
int backing_link(struct request *req, int fd, int dir_fd, const char *name);
int backing_unlink(struct request *req, int dir_fd, const char *name, int flags);
int backing_rename(struct request *req, int from_fd, const char *from, int to_fd, const char *to,
                   unsigned flags);
ssize_t backing_readlink(struct request *req, int fd, char *target, size_t size);
ssize_t backing_getdents(struct request *req, int open_fd, void *entries, size_t size);

int backing_chmod(struct request *req, int fd, mode_t mode);
int backing_chown(struct request *req, int fd, uid_t uid, gid_t gid);
int backing_utimens(struct request *req, int fd, const struct timespec times[2]);

ssize_t backing_getxattr(struct request *req, int fd, const char *name, void *value, size_t size);
ssize_t backing_listxattr(struct request *req, int fd, char *names, size_t size);
int backing_setxattr(struct request *req, int fd, const char *name, const void *value, size_t size,
                     int flags);
int backing_removexattr(struct request *req, int fd, const char *name);

/* For measfs's own attributes, which the owner may use whatever the mode says. NULL removes. */
ssize_t backing_get_own_xattr(struct request *req, int fd, const char *name, void *value,
                              size_t size);
int backing_set_own_xattr(struct request *req, int fd, const char *name, const void *value,
                          size_t size);

int backing_truncate(struct request *req, int open_fd, uint64_t size);
int backing_fallocate(struct request *req, int open_fd, int mode, uint64_t offset, uint64_t length);
int64_t backing_seek(struct request *req, int open_fd, int64_t offset, int whence);
ssize_t backing_copy(struct request *req, int from_fd, uint64_t from, int to_fd, uint64_t to,
                     size_t length);
int backing_set_flags(struct request *req, int open_fd, int flags);
int backing_flock(struct request *req, int open_fd, int operation);
int backing_syncfs(struct request *req, int open_fd);

/* Read-locks a directory until it is closed. With `alone`, -EWOULDBLOCK if another has done so. */
int backing_announce(struct request *req, int open_fd, bool alone);

/* Sends all of a file's changed pages to the device, and does not wait until they are there. */
int backing_start_writing(struct request *req, int open_fd);

/* Writes a range of the page cache out, waits, and drops it. */
int backing_evict(struct request *req, int open_fd, uint64_t offset, uint64_t length);

/* -EAGAIN if the file is also open or mapped in another way. The process must ignore SIGIO. */
int backing_check_unshared(struct request *req, int open_fd);
