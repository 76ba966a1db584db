/* Small helpers around system calls on files. */
#pragma once

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <unistd.h>

#define KIB UINT64_C(1024)
#define MIB (KIB * KIB)

/* Returned by value. It has room for any directory and a name of ours. */
struct path {
    char text[PATH_MAX + 64];
};

static inline int errno_unless(bool succeeded)
{
    return succeeded ? 0 : -errno;
}

/* Closes `fd` unless opening it had failed, and passes on the result of its use. */
static inline int close_after(int fd, int result)
{
    if (fd >= 0)
        close(fd);
    return result;
}
