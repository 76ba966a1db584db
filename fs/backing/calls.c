#include "fs/backing/calls.h"

#include "prof/span.h"

#include <dirent.h>
#include <errno.h>
#include <linux/magic.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/statfs.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>
#include <unistd.h>

/* Evaluates a system call as backing time, and gives its result or its negative errno. */
#define TIMED(call) (call_started = prof_enter_sampled(), finish_call(call))

static _Thread_local uint64_t call_started;

/*
 * An owner's access is granted by changing the mode for an instant. Whatever changes a mode holds
 * mode_lock, and `loans` is odd meanwhile, so that a borrowed mode is never reported or kept.
 */
static pthread_mutex_t mode_lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_uint loans;

static dev_t own_device;   /* of the mount; 0 if there is none */
static dev_t local_device; /* the source's, if its cached attributes are always current */

#define DESCRIPTOR_DIRECTORY "/proc/self/fd/"

static const char *descriptor_prefix = DESCRIPTOR_DIRECTORY;

static int64_t finish_call(int64_t result)
{
    if (result < 0)
        result = -errno;
    prof_leave_sampled(PROF_BACKING, call_started);
    return result;
}

/* Many calls refuse O_PATH descriptors but take this name, which leads to the inode itself. */
struct proc_path {
    char text[32];
};

static struct proc_path proc_path(int fd)
{
    struct proc_path path;

    snprintf(path.text, sizeof(path.text), "%s%d", descriptor_prefix, fd);
    return path;
}

int backing_take_working_directory(void)
{
    if (chdir(DESCRIPTOR_DIRECTORY) != 0)
        return -errno;
    descriptor_prefix = "";
    return 0;
}

void backing_leave_working_directory(void)
{
    if (chdir("/") == 0)
        descriptor_prefix = DESCRIPTOR_DIRECTORY;
}

static struct timespec from_statx_time(struct statx_timestamp time)
{
    return (struct timespec){.tv_sec = time.tv_sec, .tv_nsec = time.tv_nsec};
}

static int stat_once(int fd, const char *name, int flags, struct backing_stat *out)
{
    struct statx x;
    int err =
        (int)TIMED(statx(fd, name, flags | AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT,
                         STATX_BASIC_STATS | STATX_BTIME, &x));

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
    return 0;
}

static int stat_between_loans(int fd, const char *name, int flags, struct backing_stat *out)
{
    unsigned loans_before = loans;
    int err = stat_once(fd, name, flags, out);

    if (loans_before % 2 || loans != loans_before) {
        pthread_mutex_lock(&mode_lock);
        err = stat_once(fd, name, flags, out);
        pthread_mutex_unlock(&mode_lock);
    }
    return err;
}

int backing_stat(int fd, const char *name, struct backing_stat *out)
{
    return stat_between_loans(fd, name, 0, out);
}

int backing_stat_reached(int fd, const char *name, struct backing_stat *out)
{
    if (own_device) {
        int err = stat_between_loans(fd, name, AT_STATX_DONT_SYNC, out);

        if (err || out->st.st_dev == local_device)
            return err;
        if (out->st.st_dev == own_device)
            return -ELOOP;
    }
    return backing_stat(fd, name, out);
}

bool backing_is_own_mount(const char *path)
{
    struct backing_stat attr;

    return stat_once(AT_FDCWD, path, AT_STATX_DONT_SYNC, &attr) == 0 &&
           attr.st.st_dev == own_device;
}

dev_t backing_own_device(void)
{
    return own_device;
}

bool backing_is_local(dev_t device)
{
    return local_device && device == local_device;
}

static bool is_local_filesystem(int fd)
{
    struct statfs filesystem;

    return fstatfs(fd, &filesystem) == 0 &&
           (filesystem.f_type == EXT4_SUPER_MAGIC || filesystem.f_type == XFS_SUPER_MAGIC ||
            filesystem.f_type == BTRFS_SUPER_MAGIC || filesystem.f_type == TMPFS_MAGIC);
}

int backing_avoid_mount(const char *mountpoint, int root_fd)
{
    struct backing_stat attr;
    int err = stat_once(AT_FDCWD, mountpoint, AT_STATX_DONT_SYNC, &attr);

    if (err)
        return err;
    own_device = attr.st.st_dev;
    if (is_local_filesystem(root_fd) && backing_stat(root_fd, "", &attr) == 0)
        local_device = attr.st.st_dev;
    return 0;
}

static int set_mode(int fd, mode_t mode)
{
    return (int)TIMED(chmod(proc_path(fd).text, mode & ALLPERMS));
}

/* Lets the owner read and write until end_loan(). False if that would not help. */
static bool begin_loan(int fd, mode_t *original)
{
    const mode_t access = S_IRUSR | S_IWUSR;
    struct backing_stat attr;

    pthread_mutex_lock(&mode_lock);
    loans++;
    if (stat_once(fd, "", 0, &attr) == 0 && attr.st.st_uid == geteuid() &&
        (attr.st.st_mode & access) != access && set_mode(fd, attr.st.st_mode | access) == 0) {
        *original = attr.st.st_mode;
        return true;
    }
    loans++;
    pthread_mutex_unlock(&mode_lock);
    return false;
}

static void end_loan(int fd, mode_t original)
{
    set_mode(fd, original);
    loans++;
    pthread_mutex_unlock(&mode_lock);
}

int backing_open(int dir_fd, const char *name, int flags, mode_t mode)
{
    return (int)TIMED(openat(dir_fd, name, flags | O_NOFOLLOW | O_CLOEXEC, mode));
}

static int reopen_once(int fd, int flags)
{
    int result = (int)TIMED(openat(AT_FDCWD, proc_path(fd).text, flags | O_CLOEXEC, 0));

    if (result == -EPERM && (flags & O_NOATIME))
        result =
            (int)TIMED(openat(AT_FDCWD, proc_path(fd).text, (flags ^ O_NOATIME) | O_CLOEXEC, 0));
    return result;
}

int backing_reopen(int fd, int flags)
{
    int result = reopen_once(fd, flags);
    mode_t original;

    if (result == -EACCES && begin_loan(fd, &original)) {
        result = reopen_once(fd, flags);
        end_loan(fd, original);
    }
    return result;
}

void backing_close(int fd)
{
    if (fd >= 0)
        TIMED(close(fd));
}

int backing_flush(int open_fd)
{
    int copy = (int)TIMED(fcntl(open_fd, F_DUPFD_CLOEXEC, 0));

    /* Having no descriptor to spare says nothing about the file. */
    return copy < 0 ? 0 : (int)TIMED(close(copy));
}

int backing_statvfs(int fd, struct statvfs *out)
{
    return (int)TIMED(fstatvfs(fd, out));
}

void backing_path(int fd, char path[PATH_MAX])
{
    ssize_t length = TIMED(readlink(proc_path(fd).text, path, PATH_MAX - 1));

    if (length < 0)
        snprintf(path, PATH_MAX, "?");
    else
        path[length] = '\0';
}

int backing_mkdir(int dir_fd, const char *name, mode_t mode)
{
    return (int)TIMED(mkdirat(dir_fd, name, mode));
}

int backing_mknod(int dir_fd, const char *name, mode_t mode, dev_t device)
{
    return (int)TIMED(mknodat(dir_fd, name, mode, device));
}

int backing_symlink(const char *target, int dir_fd, const char *name)
{
    return (int)TIMED(symlinkat(target, dir_fd, name));
}

int backing_link(int fd, int dir_fd, const char *name)
{
    return (int)TIMED(linkat(AT_FDCWD, proc_path(fd).text, dir_fd, name, AT_SYMLINK_FOLLOW));
}

int backing_unlink(int dir_fd, const char *name, int flags)
{
    return (int)TIMED(unlinkat(dir_fd, name, flags));
}

int backing_rename(int from_fd, const char *from, int to_fd, const char *to, unsigned flags)
{
    return (int)TIMED(renameat2(from_fd, from, to_fd, to, flags));
}

ssize_t backing_readlink(int fd, char *target, size_t size)
{
    return TIMED(readlinkat(fd, "", target, size));
}

ssize_t backing_getdents(int open_fd, void *entries, size_t size)
{
    return TIMED(getdents64(open_fd, entries, size));
}

int backing_chmod(int fd, mode_t mode)
{
    int err;

    pthread_mutex_lock(&mode_lock);
    err = set_mode(fd, mode);
    pthread_mutex_unlock(&mode_lock);
    return err;
}

int backing_chown(int fd, uid_t uid, gid_t gid)
{
    return (int)TIMED(fchownat(fd, "", uid, gid, AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW));
}

int backing_utimens(int fd, const struct timespec times[2])
{
    return (int)TIMED(utimensat(AT_FDCWD, proc_path(fd).text, times, 0));
}

ssize_t backing_getxattr(int fd, const char *name, void *value, size_t size)
{
    return TIMED(getxattr(proc_path(fd).text, name, value, size));
}

ssize_t backing_listxattr(int fd, char *names, size_t size)
{
    return TIMED(listxattr(proc_path(fd).text, names, size));
}

static int change_xattr(int fd, const char *name, const void *value, size_t size, int flags)
{
    if (!value)
        return (int)TIMED(removexattr(proc_path(fd).text, name));
    return (int)TIMED(setxattr(proc_path(fd).text, name, value, size, flags));
}

int backing_setxattr(int fd, const char *name, const void *value, size_t size, int flags)
{
    int err;

    /* An access ACL sets the mode. */
    pthread_mutex_lock(&mode_lock);
    err = change_xattr(fd, name, value ? value : "", size, flags);
    pthread_mutex_unlock(&mode_lock);
    return err;
}

int backing_removexattr(int fd, const char *name)
{
    return change_xattr(fd, name, NULL, 0, 0);
}

ssize_t backing_get_own_xattr(int fd, const char *name, void *value, size_t size)
{
    ssize_t result = backing_getxattr(fd, name, value, size);
    mode_t original;

    if (result == -EACCES && begin_loan(fd, &original)) {
        result = backing_getxattr(fd, name, value, size);
        end_loan(fd, original);
    }
    return result;
}

int backing_set_own_xattr(int fd, const char *name, const void *value, size_t size)
{
    int err = change_xattr(fd, name, value, size, 0);
    mode_t original;

    if (err == -EACCES && begin_loan(fd, &original)) {
        err = change_xattr(fd, name, value, size, 0);
        end_loan(fd, original);
    }
    return err;
}

int backing_truncate(int open_fd, uint64_t size)
{
    return (int)TIMED(ftruncate(open_fd, (off_t)size));
}

int backing_fallocate(int open_fd, int mode, uint64_t offset, uint64_t length)
{
    return (int)TIMED(fallocate(open_fd, mode, (off_t)offset, (off_t)length));
}

int64_t backing_seek(int open_fd, int64_t offset, int whence)
{
    return TIMED(lseek(open_fd, offset, whence));
}

ssize_t backing_copy(int from_fd, uint64_t from, int to_fd, uint64_t to, size_t length)
{
    off_t from_offset = (off_t)from;
    off_t to_offset = (off_t)to;

    return TIMED(copy_file_range(from_fd, &from_offset, to_fd, &to_offset, length, 0));
}

int backing_set_flags(int open_fd, int flags)
{
    return (int)TIMED(fcntl(open_fd, F_SETFL, flags));
}

int backing_flock(int open_fd, int operation)
{
    return (int)TIMED(flock(open_fd, operation));
}

int backing_announce(int open_fd, bool alone)
{
    struct flock own = {.l_type = F_RDLCK}, other = {.l_type = F_WRLCK};
    int err = alone ? (int)TIMED(fcntl(open_fd, F_OFD_GETLK, &other)) : 0;

    if (!err && alone && other.l_type != F_UNLCK)
        return -EWOULDBLOCK;
    return err ? err : (int)TIMED(fcntl(open_fd, F_OFD_SETLK, &own));
}

int backing_syncfs(int open_fd)
{
    return (int)TIMED(syncfs(open_fd));
}

int backing_evict(int open_fd, uint64_t offset, uint64_t length)
{
    int err = (int)TIMED(
        sync_file_range(open_fd, (off_t)offset, (off_t)length, SYNC_FILE_RANGE_WRITE_AND_WAIT));

    TIMED(posix_fadvise(open_fd, (off_t)offset, (off_t)length, POSIX_FADV_DONTNEED));
    return err;
}

int backing_check_unshared(int open_fd)
{
    int err = (int)TIMED(fcntl(open_fd, F_SETLEASE, F_WRLCK));

    return err ? err : (int)TIMED(fcntl(open_fd, F_SETLEASE, F_UNLCK));
}
