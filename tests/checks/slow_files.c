/*
 * Preloaded into measfs, this gives its reads a cost that is known on any machine. Each read takes
 * longer by a factor:
 *
 * - by 1 / (1 - $COST) if the file lies below a directory named "slowed", and
 * - by a random factor from 1 to $SPREAD that stays with the file, as its place on a disk does.
 */
#include "base/clock.h"
#include "base/hash.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <unistd.h>

/* A read counts as this long at least, so that the clock's own time is small beside it. */
#define LEAST_READ_NS UINT64_C(20000)

/*
 * A read that is called sooner than this after the last one was due counts as having begun then.
 * Otherwise the caller's own work, and the time by which a wait overshoots, would change the cost.
 */
#define MOST_OWN_NS UINT64_C(10000)

static double setting(const char *name, double fallback)
{
    const char *text = getenv(name);

    return text ? strtod(text, NULL) : fallback;
}

static double factor_for(int fd)
{
    char link[32], path[PATH_MAX] = "";
    double lot;

    snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
    if (readlink(link, path, sizeof(path) - 1) < 0 || !strstr(path, "/measfs-bench-"))
        return 0;
    /* The scratch folder's name is random. */
    lot = (double)(hash_bytes(EMPTY_HASH, path, strlen(path)) >> 32) / 0x1p32;
    return (1 + lot * (setting("SPREAD", 1) - 1)) /
           (strstr(path, "/slowed/") ? 1 - setting("COST", 0) : 1);
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's are reserved. */
ssize_t pread64(int fd, void *into, size_t size, off64_t offset)
{
    static _Thread_local uint64_t due_ns;
    const uint64_t called_ns = monotonic_ns();
    const uint64_t began_ns = called_ns - due_ns < MOST_OWN_NS ? due_ns : called_ns;
    const double factor = factor_for(fd);
    const ssize_t result = syscall(SYS_pread64, fd, into, size, offset);
    const uint64_t took_ns = monotonic_ns() - began_ns;

    due_ns = began_ns + (uint64_t)(factor * (double)MAX(took_ns, LEAST_READ_NS));
    while (monotonic_ns() < due_ns)
        continue;
    return result;
}
