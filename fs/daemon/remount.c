#include "fs/daemon/remount.h"

#include <errno.h>
#include <linux/magic.h>
#include <sys/mount.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>

/* A remount clears what it does not repeat. These have the same values as mount(2)'s flags. */
#define KEPT_FLAGS (ST_NOSUID | ST_NODEV | ST_NOEXEC | ST_SYNCHRONOUS)

/* statfs(2) has this one elsewhere, and the C library has no name for it. */
#define STATFS_NOSYMFOLLOW 0x2000

int remount(const char *mountpoint, const struct options *options, struct error *error)
{
    struct statfs filesystem;
    unsigned long flags = MS_REMOUNT | MS_RDONLY;

    /* A daemon that began read-only has not locked the source, nor recovered it. */
    if (!options->store.read_only)
        return fail(error, -EINVAL,
                    "a remount can only make %s read-only; for any other change, unmount it and "
                    "mount it again",
                    mountpoint);
    if (statfs(mountpoint, &filesystem) != 0)
        return fail_errno(error, -errno, "mountpoint %s", mountpoint);
    if (filesystem.f_type != FUSE_SUPER_MAGIC)
        return fail(error, -EINVAL, "%s is not a measfs mount", mountpoint);
    flags |= (unsigned long)filesystem.f_flags & KEPT_FLAGS;
    flags |= filesystem.f_flags & STATFS_NOSYMFOLLOW ? MS_NOSYMFOLLOW : 0;
    if (mount(NULL, mountpoint, NULL, flags, NULL) == 0)
        return 0;
    return fail_errno(error, -errno, "cannot make %s read-only%s", mountpoint,
                      errno == EBUSY   ? " while a file in it is open for writing"
                      : errno == EPERM ? " without root; unmount it and mount it with -o ro"
                                       : "");
}
