#include "workloads/trace/beneath.h"

#include "base/text.h"
#include "workloads/load/pattern.h"

#include <linux/openat2.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/syscall.h>

int open_beneath(int dir_fd, const char *path, int flags, mode_t mode)
{
    struct open_how how = {.flags = (unsigned)(flags | O_CLOEXEC),
                           .mode = flags & O_CREAT ? mode : 0,
                           .resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS};
    const long fd = syscall(SYS_openat2, dir_fd, path, &how, sizeof(how));

    return fd < 0 ? -errno : (int)fd;
}

int open_parent(int dir_fd, const char *path, const char **name)
{
    const char *slash = strrchr(path, '/');
    char parent[PATH_MAX] = ".";

    *name = slash ? slash + 1 : path;
    if (slash)
        snprintf(parent, sizeof(parent), "%.*s", (int)(slash - path), path);
    return open_beneath(dir_fd, parent, O_PATH | O_DIRECTORY, 0);
}

static uint64_t noise[NOISE_BYTES / sizeof(uint64_t)];

static void make_noise(void)
{
    uint64_t state = 0;

    for (size_t i = 0; i < COUNT_OF(noise); i++)
        noise[i] = random_next(&state);
}

int write_noise(int fd, uint64_t offset, uint64_t length)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, make_noise);
    for (uint64_t done = 0; done < length;) {
        const ssize_t written =
            pwrite(fd, noise, MIN(length - done, NOISE_BYTES), (off_t)(offset + done));

        if (written <= 0)
            return written ? -errno : -EIO;
        done += (uint64_t)written;
    }
    return 0;
}

int64_t read_away(int fd, void *sink, uint64_t offset, uint64_t length)
{
    uint64_t done = 0;

    while (done < length) {
        const ssize_t got =
            pread(fd, sink, MIN(length - done, NOISE_BYTES), (off_t)(offset + done));

        if (got <= 0)
            return got ? -errno : (int64_t)done;
        done += (uint64_t)got;
    }
    return (int64_t)done;
}
