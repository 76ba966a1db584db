#include "workloads/trace/beneath.h"

#include "base/text.h"
#include "workloads/load/pattern.h"

#include <linux/openat2.h>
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

int64_t transfer_range(int fd, bool writes, uint64_t offset, uint64_t length)
{
    /* Only one replay runs at a time. */
    static uint64_t noise[PATTERN_POOL_BYTES / sizeof(uint64_t)],
        sink[PATTERN_POOL_BYTES / sizeof(uint64_t)];
    static uint64_t state;
    uint64_t done = 0;

    for (size_t i = state ? SIZE_MAX : 0; i < COUNT_OF(noise); i++)
        noise[i] = random_next(&state);
    while (done < length) {
        const size_t size = MIN(length - done, sizeof(noise));
        const ssize_t result = writes ? pwrite(fd, noise, size, (off_t)(offset + done))
                                      : pread(fd, sink, size, (off_t)(offset + done));

        if (result <= 0)
            return result ? -errno : (int64_t)done;
        done += (uint64_t)result;
    }
    return (int64_t)done;
}
