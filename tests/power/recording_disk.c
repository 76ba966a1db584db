/*
 * usage: recording_disk IMAGE LOG FILE
 *
 * Shows IMAGE at the existing FILE, for a loop device to use, and appends each write and each flush
 * that reaches it to LOG. A record is an offset and a length of 8 bytes each, and then the data. A
 * flush has no length. See disk.py.
 */
#include <errno.h>
#include <fcntl.h>
#include <fuse.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/uio.h>
#include <unistd.h>

static int image_fd, log_fd;

static int record(off_t offset, const char *data, size_t size)
{
    uint64_t head[] = {(uint64_t)offset, size};
    const struct iovec parts[] = {{head, sizeof(head)}, {(void *)data, size}};

    return writev(log_fd, parts, 2) == (ssize_t)(sizeof(head) + size) ? 0 : -EIO;
}

static int disk_getattr(const char *path, struct stat *attr, struct fuse_file_info *info)
{
    return fstat(image_fd, attr) == 0 ? 0 : -errno;
}

static int disk_open(const char *path, struct fuse_file_info *info)
{
    info->direct_io = 1;
    return 0;
}

static int disk_read(const char *path, char *into, size_t size, off_t offset,
                     struct fuse_file_info *info)
{
    const ssize_t got = pread(image_fd, into, size, offset);

    return got < 0 ? -errno : (int)got;
}

static int disk_write(const char *path, const char *from, size_t size, off_t offset,
                      struct fuse_file_info *info)
{
    if (pwrite(image_fd, from, size, offset) != (ssize_t)size || record(offset, from, size) != 0)
        return -EIO;
    return (int)size;
}

static int disk_fsync(const char *path, int data_only, struct fuse_file_info *info)
{
    return record(0, NULL, 0);
}

int main(int argc, char **argv)
{
    static const struct fuse_operations operations = {.getattr = disk_getattr,
                                                      .open = disk_open,
                                                      .read = disk_read,
                                                      .write = disk_write,
                                                      .fsync = disk_fsync};
    char in_foreground[] = "-f", one_thread[] = "-s";

    if (argc != 4) {
        fputs("usage: recording_disk IMAGE LOG FILE\n", stderr);
        return 2;
    }
    image_fd = open(argv[1], O_RDWR | O_CLOEXEC);
    log_fd = open(argv[2], O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (image_fd < 0 || log_fd < 0) {
        perror("recording_disk");
        return 1;
    }
    return fuse_main(4, ((char *[]){argv[0], in_foreground, one_thread, argv[3], NULL}),
                     &operations, NULL);
}
