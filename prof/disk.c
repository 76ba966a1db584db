#include "prof/disk.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/sysmacros.h>
#include <unistd.h>

/* The kernel's unit here, whatever the device's own is. */
#define SECTOR_BYTES 512

/* Places in a block device's "stat" file, counted from 0. */
#define SECTORS_READ    2
#define SECTORS_WRITTEN 6

static uint64_t sectors_moved(dev_t device)
{
    char path[64], text[256] = "", *at = text;
    uint64_t sectors = 0;
    int fd;

    snprintf(path, sizeof(path), "/sys/dev/block/%u:%u/stat", major(device), minor(device));
    fd = major(device) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (fd < 0)
        return 0;
    if (read(fd, text, sizeof(text) - 1) > 0) {
        for (int place = 0; place <= SECTORS_WRITTEN; place++) {
            const uint64_t value = strtoull(at, &at, 10);

            sectors += place == SECTORS_READ || place == SECTORS_WRITTEN ? value : 0;
        }
    }
    close(fd);
    return sectors;
}

struct disk_use disk_use_now(dev_t device)
{
    struct rusage usage = {0};

    getrusage(RUSAGE_SELF, &usage);
    return (struct disk_use){(uint64_t)usage.ru_inblock * SECTOR_BYTES,
                             (uint64_t)usage.ru_oublock * SECTOR_BYTES,
                             sectors_moved(device) * SECTOR_BYTES};
}

struct disk_use disk_use_plus(struct disk_use a, struct disk_use b)
{
    return (struct disk_use){a.read_bytes + b.read_bytes, a.written_bytes + b.written_bytes,
                             a.all_bytes + b.all_bytes};
}

struct disk_use disk_use_minus(struct disk_use a, struct disk_use b)
{
    return (struct disk_use){a.read_bytes - MIN(a.read_bytes, b.read_bytes),
                             a.written_bytes - MIN(a.written_bytes, b.written_bytes),
                             a.all_bytes - MIN(a.all_bytes, b.all_bytes)};
}
