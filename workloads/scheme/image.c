#include "workloads/scheme/image.h"

#include "base/text.h"
#include "prof/below/stack.h"
#include "workloads/load/job.h"
#include "workloads/load/pattern.h"
#include "workloads/scheme/canary.h"
#include "workloads/scheme/directory.h"
#include "workloads/scheme/folder.h"
#include "workloads/scheme/scratch.h"

#include <linux/fiemap.h>
#include <linux/loop.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/param.h>

/* After <sys/mount.h>, with which older versions of it clash. */
#include <linux/fs.h>

#define IMAGE_NAME "image"

#define SMALL_SECTOR 512
#define LARGE_SECTOR 4096

/* Another program can take a free loop device before we do. */
#define ATTACH_ATTEMPTS 64

/* udev may have a device open for a moment after we have let go of it. */
#define DETACH_WAIT_MS 5000

/* Discarding or zeroing would turn the image's blocks back into ones that are not written. */
static const struct filesystem {
    const char *type;
    const char *package;
    const char *mkfs[8];
    const char *mount_options;
    uint64_t least_bytes; /* that mkfs takes */
    uint64_t own_bytes;   /* for a journal and tables */
    double over_data;     /* btrfs keeps a block until its replacement is committed */
    bool maps_addresses;  /* so FIEMAP does not say where on the device a file lies */
} filesystems[] = {
    {"ext4",
     "e2fsprogs",
     {"mkfs.ext4", "-qF", "-b4096", "-i8192", "-I256", "-m0",
      "-Enodiscard,lazy_itable_init=1,lazy_journal_init=1"},
     "noinit_itable,errors=remount-ro",
     16 * MIB,
     16 * MIB,
     1.25,
     false},
    {"xfs", "xfsprogs", {"mkfs.xfs", "-qfK"}, "", 300 * MIB, 96 * MIB, 1.25, false},
    {"btrfs", "btrfs-progs", {"mkfs.btrfs", "-qfK"}, "nodiscard", 256 * MIB, 192 * MIB, 3, true},
};

static const struct filesystem *filesystem_named(const char *type)
{
    for (size_t i = 0; i < COUNT_OF(filesystems); i++)
        if (strcmp(filesystems[i].type, type) == 0)
            return &filesystems[i];
    return filesystems;
}

const char *image_filesystem_like(const char *directory)
{
    struct stack stack;

    stack_discover(&stack, "", directory);
    return filesystem_named(stack.count ? stack.layers->name : "")->type;
}

uint64_t image_bytes_for(const char *filesystem, double data_bytes)
{
    const struct filesystem *known = filesystem_named(filesystem);

    return MAX((uint64_t)ceil(known->over_data * data_bytes / MIB) * MIB + known->own_bytes,
               known->least_bytes);
}

/* The path has the name of the scratch folder in it, by which its loop device can be told. */
static struct path file_of(const struct site *site)
{
    return *site->store.text ? folder_path(site->store.text, basename(site->folder.text))
                             : folder_path(site->folder.text, IMAGE_NAME);
}

/* A partition is overwritten in place. A filesystem that never copies on write ignores this. */
static void forbid_copying_on_write(int fd)
{
    int flags;

    if (ioctl(fd, FS_IOC_GETFLAGS, &flags) == 0)
        ioctl(fd, FS_IOC_SETFLAGS, &(int){flags | FS_NOCOW_FL});
}

/*
 * The first write to a block that is only reserved costs the filesystem below an update of its
 * journal, which no real disk has to pay. Noise stays written on a store that compresses.
 */
static int fill(int fd, uint64_t size)
{
    struct pattern *noise = pattern_new(size);
    int err = noise ? 0 : -ENOMEM;

    forbid_copying_on_write(fd);
    if (!err && fallocate(fd, 0, 0, (off_t)size) != 0 && errno != EOPNOTSUPP)
        err = -errno;
    for (uint64_t at = 0; !err && at < size; at += sizeof(noise->pool)) {
        const ssize_t written = pwrite(fd, noise->pool, sizeof(noise->pool), (off_t)at);

        if (written != sizeof(noise->pool))
            err = written < 0 ? -errno : -ENOSPC;
        else if (job_is_interrupted)
            err = -EINTR;
    }
    free(noise);
    if (!err)
        err = errno_unless(fsync(fd) == 0);
    return err ? err : -posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
}

struct path image_loop_path(const struct site *site)
{
    struct path path;

    snprintf(path.text, sizeof(path.text), "/dev/loop%d", site->loop_number);
    return path;
}

/* One call binds the file and sets the flag, so no moment has a device that would stay. */
static int bind_free_loop(struct site *site, int control_fd, int file_fd)
{
    const struct loop_config config = {.fd = (unsigned)file_fd,
                                       .info.lo_flags = LO_FLAGS_AUTOCLEAR};
    int fd;

    site->loop_number = ioctl(control_fd, LOOP_CTL_GET_FREE);
    fd = site->loop_number < 0 ? -1 : open(image_loop_path(site).text, O_RDWR | O_CLOEXEC);
    if (fd < 0 || ioctl(fd, LOOP_CONFIGURE, &config) != 0)
        return close_after(fd, -errno);
    site->loop_fd = fd;
    return 0;
}

/* Direct I/O needs sectors as large as those below. Returns whether either size gave it. */
static bool bypass_cache(int loop_fd)
{
    if (ioctl(loop_fd, LOOP_SET_DIRECT_IO, 1UL) == 0 ||
        (ioctl(loop_fd, LOOP_SET_BLOCK_SIZE, (unsigned long)LARGE_SECTOR) == 0 &&
         ioctl(loop_fd, LOOP_SET_DIRECT_IO, 1UL) == 0))
        return true;
    ioctl(loop_fd, LOOP_SET_BLOCK_SIZE, (unsigned long)SMALL_SECTOR);
    return false;
}

static int attach_file(struct site *site, int control_fd, struct error *error)
{
    const int fd = open(file_of(site).text, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    int err = fd < 0 ? -errno : fill(fd, site->image_bytes);

    if (err)
        return close_after(fd, fail_errno(error, err, "cannot make an image in %s", site->place));
    err = -EBUSY;
    for (int i = 0; err == -EBUSY && i < ATTACH_ATTEMPTS; i++)
        err = bind_free_loop(site, control_fd, fd);
    close(fd);
    if (err)
        return fail_errno(error, err, "cannot set up a loop device");
    if (!bypass_cache(site->loop_fd) && site->is_direct)
        return fail(error, -EINVAL,
                    "a loop device cannot bypass the page cache in %s; give --cache cold or warm",
                    site->place);
    return 0;
}

int image_attach(struct site *site, struct error *error)
{
    int err, control_fd;

    if (geteuid() != 0)
        return fail(error, -EPERM, "its loop device needs root; run measfs under sudo");
    control_fd = open("/dev/loop-control", O_RDWR | O_CLOEXEC);
    if (control_fd < 0)
        return fail_errno(error, -errno,
                          "it needs the kernel's module loop, outside any container: cannot open "
                          "/dev/loop-control");
    err = scratch_make(site, (const char *[]){MOUNT_NAME, NULL}, error);
    return close_after(control_fd, err ? err : attach_file(site, control_fd, error));
}

int image_mount(struct site *site, const char *device, const char *mkfs_option, struct error *error)
{
    const struct filesystem *filesystem = filesystem_named(site->filesystem);
    const struct path mountpoint = folder_path(site->folder.text, MOUNT_NAME);
    const char *mkfs[COUNT_OF(filesystem->mkfs) + 3] = {0};
    size_t count = 0;
    int err;

    for (; filesystem->mkfs[count]; count++)
        mkfs[count] = filesystem->mkfs[count];
    if (*mkfs_option)
        mkfs[count++] = mkfs_option;
    mkfs[count] = device;
    err = scratch_run(site->folder.text, filesystem->package, mkfs, error);
    if (err)
        return err;
    err = errno_unless(mount(device, mountpoint.text, filesystem->type, MS_NODEV | MS_NOSUID,
                             filesystem->mount_options) == 0);
    if (!err)
        err = folder_make(mountpoint.text, "top", site->is_shared);
    site->top = folder_path(mountpoint.text, "top");
    return err ? fail_errno(error, err, "cannot mount %s on %s", filesystem->type, device) : 0;
}

static int make(struct site *site, struct error *error)
{
    const int err = image_attach(site, error);

    return err ? err : image_mount(site, image_loop_path(site).text, "", error);
}

/* The second step matters where the loop device could not bypass the cache. */
int image_evict(const struct site *site)
{
    const int err = directory_evict(site), fd = open(file_of(site).text, O_RDONLY | O_CLOEXEC);

    if (err || fd < 0)
        return close_after(fd, err ? err : -errno);
    return close_after(fd, -posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED));
}

static int search_whole_image(const struct site *site, const struct canary *canary)
{
    int result = 0;

    /* The stretches overlap, so that one of them has a whole token. */
    for (uint64_t at = 0; result == 0 && at < site->image_bytes;
         at += MOST_STORED_CANARY_BYTES - sizeof(canary->token))
        result = canary_is_in(canary, file_of(site).text, (off_t)at);
    return result;
}

static int search_at_extent(const struct site *site, const struct canary *canary)
{
    struct fiemap *map = calloc(1, sizeof(*map) + sizeof(struct fiemap_extent));
    int result = -ENOMEM;

    if (map) {
        map->fm_length = CANARY_BYTES;
        map->fm_extent_count = 1;
        result =
            ioctl(canary->fd, FS_IOC_FIEMAP, map) != 0 ? -errno
            : map->fm_mapped_extents == 0
                ? -ENODATA
                : canary_is_in(canary, file_of(site).text, (off_t)map->fm_extents[0].fe_physical);
    }
    free(map);
    return result;
}

int image_stores_plainly(const struct site *site, const struct canary *canary)
{
    return filesystem_named(site->filesystem)->maps_addresses ? search_whole_image(site, canary)
                                                              : search_at_extent(site, canary);
}

static bool is_attached(const struct site *site)
{
    char path[64], file[PATH_MAX] = "";

    snprintf(path, sizeof(path), "/sys/block/loop%d/loop/backing_file", site->loop_number);
    return read_path_to_end(path, file, sizeof(file) - 2) > 0 &&
           strstr(file, basename(site->folder.text));
}

/* It waits for the kernel, so that none of this work is left for the next layout's turns. */
void image_remove(struct site *site)
{
    if (site->loop_fd) {
        unmount_lazily(folder_path(site->folder.text, MOUNT_NAME).text);
        if (site->mapping_fd)
            close(site->mapping_fd);
        close(site->loop_fd);
        for (int ms = 0; ms < DETACH_WAIT_MS && is_attached(site); ms++)
            usleep(1000);
    }
    site->loop_fd = site->mapping_fd = 0;
    scratch_remove(site);
}

const struct scheme image_scheme = {
    .is_scratch = true,
    .is_on_image = true,
    .make = make,
    .flush = directory_flush,
    .evict = image_evict,
    .remove = image_remove,
    .stores_plainly = image_stores_plainly,
};
