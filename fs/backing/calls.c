#include "fs/backing/calls.h"

#include "fs/backing/owner.h"

#include <dirent.h>
#include <errno.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/statfs.h>
#include <sys/sysmacros.h>
#include <sys/utsname.h>
#include <sys/xattr.h>
#include <unistd.h>

/* Evaluates a system call for `req`, and gives its result or its negative errno. */
#define TIMED(call) (account_start(&req->span), finish_call(req, call))

#define DESCRIPTOR_DIRECTORY "/proc/self/fd/"

static int64_t finish_call(struct request *req, int64_t result)
{
    if (result < 0)
        result = -errno;
    account_backing(&req->span);
    return result;
}

/* Many calls refuse O_PATH descriptors but take this name, which leads to the inode itself. */
struct proc_path {
    char text[32];
};

static struct proc_path proc_path(struct request *req, int fd)
{
    struct proc_path path;

    snprintf(path.text, sizeof(path.text), "%s%d",
             req->backing->is_among_descriptors ? "" : DESCRIPTOR_DIRECTORY, fd);
    return path;
}

int backing_take_working_directory(struct backing *backing)
{
    backing->is_among_descriptors = chdir(DESCRIPTOR_DIRECTORY) == 0;
    return backing->is_among_descriptors ? 0 : -errno;
}

void backing_leave_working_directory(struct backing *backing)
{
    if (chdir("/") == 0)
        backing->is_among_descriptors = false;
}

static struct timespec from_statx_time(struct statx_timestamp time)
{
    return (struct timespec){.tv_sec = time.tv_sec, .tv_nsec = time.tv_nsec};
}

static int stat_once(struct request *req, int fd, const char *name, int flags,
                     struct backing_stat *out)
{
    struct statx x;
    int err =
        (int)TIMED(statx(fd, name, flags | AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT,
                         STATX_BASIC_STATS | STATX_BTIME | STATX_MNT_ID, &x));

    if (err)
        return err;
    out->st = (struct stat){
        .st_dev = makedev(x.stx_dev_major, x.stx_dev_minor),
        .st_ino = x.stx_ino,
        .st_mode = x.stx_mode,
        .st_nlink = x.stx_nlink,
        .st_uid = x.stx_uid,
        .st_gid = x.stx_gid,
        .st_rdev = makedev(x.stx_rdev_major, x.stx_rdev_minor),
        .st_size = (off_t)x.stx_size,
        .st_blksize = (blksize_t)x.stx_blksize,
        .st_blocks = (blkcnt_t)x.stx_blocks,
        .st_atim = from_statx_time(x.stx_atime),
        .st_mtim = from_statx_time(x.stx_mtime),
        .st_ctim = from_statx_time(x.stx_ctime),
    };
    out->birth_ns = x.stx_mask & STATX_BTIME ? timespec_ns(from_statx_time(x.stx_btime)) : 0;
    out->mount_id = x.stx_mask & STATX_MNT_ID ? x.stx_mnt_id : 0;
    out->is_mountpoint = x.stx_attributes & STATX_ATTR_MOUNT_ROOT;
    return 0;
}

static int stat_between_grants(struct request *req, int fd, const char *name, int flags,
                               struct backing_stat *out)
{
    unsigned grants_before = req->backing->grants;
    int err = stat_once(req, fd, name, flags, out);

    if (grants_before % 2 || req->backing->grants != grants_before) {
        pthread_mutex_lock(&req->backing->mode_lock);
        err = stat_once(req, fd, name, flags, out);
        pthread_mutex_unlock(&req->backing->mode_lock);
    }
    return err;
}

int backing_stat(struct request *req, int fd, const char *name, struct backing_stat *out)
{
    return stat_between_grants(req, fd, name, 0, out);
}

int backing_stat_reached(struct request *req, int fd, const char *name, struct backing_stat *out)
{
    if (req->backing->own_device) {
        int err = stat_between_grants(req, fd, name, AT_STATX_DONT_SYNC, out);

        if (err || out->st.st_dev == req->backing->local_device)
            return err;
        if (out->st.st_dev == req->backing->own_device)
            return -ELOOP;
        if (out->is_mountpoint)
            req->backing->entered_mounts[out->mount_id % ENTERED_MOUNT_PLACES] = true;
    }
    return backing_stat(req, fd, name, out);
}

bool backing_may_have_entered(const struct backing *backing, uint64_t mount_id)
{
    return backing->entered_mounts[mount_id % ENTERED_MOUNT_PLACES];
}

bool backing_is_own_mount(struct request *req, const char *path)
{
    struct backing_stat attr;

    return stat_once(req, AT_FDCWD, path, AT_STATX_DONT_SYNC, &attr) == 0 &&
           attr.st.st_dev == req->backing->own_device;
}

bool backing_is_mountpoint(struct request *req, const char *path)
{
    struct backing_stat attr;

    return stat_once(req, AT_FDCWD, path, AT_STATX_DONT_SYNC, &attr) == 0 && attr.is_mountpoint;
}

bool backing_is_local(const struct backing *backing, dev_t device)
{
    return backing->local_device && device == backing->local_device;
}

bool is_local_filesystem(int fd)
{
    struct statfs filesystem;

    return fstatfs(fd, &filesystem) == 0 &&
           (filesystem.f_type == EXT4_SUPER_MAGIC || filesystem.f_type == XFS_SUPER_MAGIC ||
            filesystem.f_type == BTRFS_SUPER_MAGIC || filesystem.f_type == F2FS_SUPER_MAGIC ||
            filesystem.f_type == TMPFS_MAGIC);
}

/* Linux calls this multigrain timestamps. */
static bool has_exact_ctime(int local_fd)
{
    struct statfs filesystem;
    struct utsname system;

    return uname(&system) == 0 && strverscmp(system.release, "6.13") >= 0 &&
           fstatfs(local_fd, &filesystem) == 0 && filesystem.f_type != F2FS_SUPER_MAGIC;
}

/* An inode that is too small for a birth time has whole seconds. */
bool backing_ctime_is_past(const struct backing *backing, const struct backing_stat *attr)
{
    struct timespec now;

    if (!backing_is_local(backing, attr->st.st_dev) || !attr->birth_ns)
        return false;
    return backing->has_exact_ctime || (clock_gettime(CLOCK_REALTIME_COARSE, &now) == 0 &&
                                        timespec_ns(now) > timespec_ns(attr->st.st_ctim));
}

int backing_avoid_mount(struct request *req, const char *mountpoint, int root_fd)
{
    struct backing_stat attr;
    int err = stat_once(req, AT_FDCWD, mountpoint, AT_STATX_DONT_SYNC, &attr);

    if (err)
        return err;
    req->backing->own_device = attr.st.st_dev;
    if (is_local_filesystem(root_fd) && backing_stat(req, root_fd, "", &attr) == 0)
        req->backing->local_device = attr.st.st_dev;
    req->backing->has_exact_ctime = has_exact_ctime(root_fd);
    return 0;
}

static int set_mode(struct request *req, int fd, mode_t mode)
{
    return (int)TIMED(chmod(proc_path(req, fd).text, mode & ALLPERMS));
}

/* Lets the owner read and write until end_grant(). False if that would not help. */
static bool begin_grant(struct request *req, int fd, mode_t *original)
{
    const mode_t access = S_IRUSR | S_IWUSR;
    struct backing_stat attr;

    if (req->backing->is_read_only)
        return false;
    pthread_mutex_lock(&req->backing->mode_lock);
    req->backing->grants++;
    if (stat_once(req, fd, "", 0, &attr) == 0 && attr.st.st_uid == geteuid() &&
        (attr.st.st_mode & access) != access && set_mode(req, fd, attr.st.st_mode | access) == 0) {
        *original = attr.st.st_mode;
        return true;
    }
    req->backing->grants++;
    pthread_mutex_unlock(&req->backing->mode_lock);
    return false;
}

static void end_grant(struct request *req, int fd, mode_t original)
{
    set_mode(req, fd, original);
    req->backing->grants++;
    pthread_mutex_unlock(&req->backing->mode_lock);
}

int backing_open(struct request *req, int dir_fd, const char *name, int flags, mode_t mode)
{
    return (int)TIMED(openat(dir_fd, name, flags | O_NOFOLLOW | O_CLOEXEC, mode));
}

void backing_prefetch_head(struct request *req, int dir_fd, const char *name)
{
    const int fd = backing_open(req, dir_fd, name, O_RDONLY | O_NONBLOCK | O_NOCTTY, 0);

    if (fd >= 0)
        TIMED(posix_fadvise(fd, 0, IO_ALIGNMENT, POSIX_FADV_WILLNEED));
    backing_close(req, fd);
}

long backing_waits(void)
{
    struct rusage usage;

    return getrusage(RUSAGE_THREAD, &usage) == 0 ? usage.ru_nvcsw : 0;
}

static int reopen_once(struct request *req, int fd, int flags)
{
    int result = (int)TIMED(openat(AT_FDCWD, proc_path(req, fd).text, flags | O_CLOEXEC, 0));

    if (result == -EPERM && (flags & O_NOATIME))
        result = (int)TIMED(
            openat(AT_FDCWD, proc_path(req, fd).text, (flags ^ O_NOATIME) | O_CLOEXEC, 0));
    return result;
}

int backing_reopen(struct request *req, int fd, int flags)
{
    int result = reopen_once(req, fd, flags);
    mode_t original;

    if (result == -EACCES && begin_grant(req, fd, &original)) {
        result = reopen_once(req, fd, flags);
        end_grant(req, fd, original);
    }
    return result;
}

int backing_reopen_as_is(struct request *req, int fd)
{
    return reopen_once(req, fd, O_RDONLY | O_NOATIME);
}

ssize_t backing_look_as_owner(struct request *req, int fd, const char *xattr, void *into,
                              size_t size)
{
    struct backing_stat attr;
    ssize_t result;

    if (!req->backing->can_look_as_owner || backing_stat(req, fd, "", &attr) != 0 ||
        attr.st.st_uid != geteuid() || attr.st.st_gid != getegid())
        return -EACCES;
    account_start(&req->span);
    result = owner_look(fd, xattr, into, size);
    account_backing(&req->span);
    return result;
}

int backing_peek(struct request *req, int fd, int flags)
{
    return (int)TIMED(
        openat(AT_FDCWD, proc_path(req, fd).text, O_RDONLY | O_NOATIME | O_CLOEXEC | flags, 0));
}

void backing_close(struct request *req, int fd)
{
    if (fd >= 0)
        TIMED(close(fd));
}

int backing_flush(struct request *req, int open_fd)
{
    int copy = (int)TIMED(fcntl(open_fd, F_DUPFD_CLOEXEC, 0));

    /* Having no descriptor to spare says nothing about the file. */
    return copy < 0 ? 0 : (int)TIMED(close(copy));
}

int backing_statvfs(struct request *req, int fd, struct statvfs *out)
{
    return (int)TIMED(fstatvfs(fd, out));
}

void backing_path(struct request *req, int fd, char path[PATH_MAX])
{
    ssize_t length = TIMED(readlink(proc_path(req, fd).text, path, PATH_MAX - 1));

    if (length < 0)
        snprintf(path, PATH_MAX, "?");
    else
        path[length] = '\0';
}

void backing_log(struct request *req, int priority, int fd, const char *format, ...)
{
    char path[PATH_MAX], *what;
    va_list args;

    backing_path(req, fd, path);
    va_start(args, format);
    if (vasprintf(&what, format, args) >= 0) {
        log_line(priority, "%s: %s", path, what);
        free(what);
    }
    va_end(args);
}

int backing_mkdir(struct request *req, int dir_fd, const char *name, mode_t mode)
{
    return (int)TIMED(mkdirat(dir_fd, name, mode));
}

int backing_mknod(struct request *req, int dir_fd, const char *name, mode_t mode, dev_t device)
{
    return (int)TIMED(mknodat(dir_fd, name, mode, device));
}

int backing_symlink(struct request *req, const char *target, int dir_fd, const char *name)
{
    return (int)TIMED(symlinkat(target, dir_fd, name));
}

int backing_link(struct request *req, int fd, int dir_fd, const char *name)
{
    return (int)TIMED(linkat(AT_FDCWD, proc_path(req, fd).text, dir_fd, name, AT_SYMLINK_FOLLOW));
}

int backing_unlink(struct request *req, int dir_fd, const char *name, int flags)
{
    return (int)TIMED(unlinkat(dir_fd, name, flags));
}

int backing_rename(struct request *req, int from_fd, const char *from, int to_fd, const char *to,
                   unsigned flags)
{
    return (int)TIMED(renameat2(from_fd, from, to_fd, to, flags));
}

ssize_t backing_readlink(struct request *req, int fd, char *target, size_t size)
{
    return TIMED(readlinkat(fd, "", target, size));
}

ssize_t backing_getdents(struct request *req, int open_fd, void *entries, size_t size)
{
    return TIMED(getdents64(open_fd, entries, size));
}

int backing_chmod(struct request *req, int fd, mode_t mode)
{
    int err;

    pthread_mutex_lock(&req->backing->mode_lock);
    err = set_mode(req, fd, mode);
    pthread_mutex_unlock(&req->backing->mode_lock);
    return err;
}

int backing_chown(struct request *req, int fd, uid_t uid, gid_t gid)
{
    return (int)TIMED(fchownat(fd, "", uid, gid, AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW));
}

int backing_utimens(struct request *req, int fd, const struct timespec times[2])
{
    return (int)TIMED(utimensat(AT_FDCWD, proc_path(req, fd).text, times, 0));
}

ssize_t backing_getxattr(struct request *req, int fd, const char *name, void *value, size_t size)
{
    return TIMED(getxattr(proc_path(req, fd).text, name, value, size));
}

ssize_t backing_listxattr(struct request *req, int fd, char *names, size_t size)
{
    return TIMED(listxattr(proc_path(req, fd).text, names, size));
}

static int change_xattr(struct request *req, int fd, const char *name, const void *value,
                        size_t size, int flags)
{
    if (!value)
        return (int)TIMED(removexattr(proc_path(req, fd).text, name));
    return (int)TIMED(setxattr(proc_path(req, fd).text, name, value, size, flags));
}

int backing_setxattr(struct request *req, int fd, const char *name, const void *value, size_t size,
                     int flags)
{
    int err;

    /* An access ACL sets the mode. */
    pthread_mutex_lock(&req->backing->mode_lock);
    err = change_xattr(req, fd, name, value ? value : "", size, flags);
    pthread_mutex_unlock(&req->backing->mode_lock);
    return err;
}

int backing_removexattr(struct request *req, int fd, const char *name)
{
    return change_xattr(req, fd, name, NULL, 0, 0);
}

ssize_t backing_get_own_xattr(struct request *req, int fd, const char *name, void *value,
                              size_t size)
{
    ssize_t result = backing_getxattr(req, fd, name, value, size);
    mode_t original;

    if (result == -EACCES && size && size <= OWNER_LOOK_BYTES)
        result = backing_look_as_owner(req, fd, name, value, size);
    if (result == -EACCES && begin_grant(req, fd, &original)) {
        result = backing_getxattr(req, fd, name, value, size);
        end_grant(req, fd, original);
    }
    return result;
}

int backing_set_own_xattr(struct request *req, int fd, const char *name, const void *value,
                          size_t size)
{
    int err = change_xattr(req, fd, name, value, size, 0);
    mode_t original;

    if (err == -EACCES && begin_grant(req, fd, &original)) {
        err = change_xattr(req, fd, name, value, size, 0);
        end_grant(req, fd, original);
    }
    return err;
}

int backing_truncate(struct request *req, int open_fd, uint64_t size)
{
    return (int)TIMED(ftruncate(open_fd, (off_t)size));
}

int backing_fallocate(struct request *req, int open_fd, int mode, uint64_t offset, uint64_t length)
{
    return (int)TIMED(fallocate(open_fd, mode, (off_t)offset, (off_t)length));
}

int64_t backing_seek(struct request *req, int open_fd, int64_t offset, int whence)
{
    return TIMED(lseek(open_fd, offset, whence));
}

ssize_t backing_copy(struct request *req, int from_fd, uint64_t from, int to_fd, uint64_t to,
                     size_t length)
{
    off_t from_offset = (off_t)from;
    off_t to_offset = (off_t)to;
    const ssize_t copied =
        TIMED(copy_file_range(from_fd, &from_offset, to_fd, &to_offset, length, 0));

    account_written(&req->span, copied > 0 ? (uint64_t)copied : 0);
    return copied;
}

int backing_set_flags(struct request *req, int open_fd, int flags)
{
    return (int)TIMED(fcntl(open_fd, F_SETFL, flags));
}

int backing_flock(struct request *req, int open_fd, int operation)
{
    return (int)TIMED(flock(open_fd, operation));
}

int backing_announce(struct request *req, int open_fd, bool alone)
{
    struct flock own = {.l_type = F_RDLCK}, other = {.l_type = F_WRLCK};
    int err = alone ? (int)TIMED(fcntl(open_fd, F_OFD_GETLK, &other)) : 0;

    if (!err && alone && other.l_type != F_UNLCK)
        return -EWOULDBLOCK;
    return err ? err : (int)TIMED(fcntl(open_fd, F_OFD_SETLK, &own));
}

int backing_syncfs(struct request *req, int open_fd)
{
    return (int)TIMED(syncfs(open_fd));
}

/* Without the wait, a page that changed again on its way to the device would be passed over. */
int backing_start_writing(struct request *req, int open_fd)
{
    return (int)TIMED(
        sync_file_range(open_fd, 0, 0, SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE));
}

int backing_evict(struct request *req, int open_fd, uint64_t offset, uint64_t length)
{
    int err = (int)TIMED(
        sync_file_range(open_fd, (off_t)offset, (off_t)length, SYNC_FILE_RANGE_WRITE_AND_WAIT));

    TIMED(posix_fadvise(open_fd, (off_t)offset, (off_t)length, POSIX_FADV_DONTNEED));
    return err;
}

int backing_check_unshared(struct request *req, int open_fd)
{
    int err = (int)TIMED(fcntl(open_fd, F_SETLEASE, F_WRLCK));

    return err ? err : (int)TIMED(fcntl(open_fd, F_SETLEASE, F_UNLCK));
}
