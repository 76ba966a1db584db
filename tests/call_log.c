#include "tests/call_log.h"

#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define MIN_ID_DIGITS 16

static char changes[16384];
static unsigned reads;
static size_t directory_length;

static struct {
    const char *prefix;
    void (*probe)(void);
    int error;
} awaited;

void call_log_start(const char *directory)
{
    changes[0] = '\0';
    reads = 0;
    directory_length = strlen(directory);
    awaited.prefix = NULL;
}

const char *call_log_changes(void)
{
    return changes;
}

unsigned call_log_reads(void)
{
    return reads;
}

void call_log_probe(const char *prefix, void (*probe)(void))
{
    awaited.prefix = prefix;
    awaited.probe = probe;
    awaited.error = 0;
}

void call_log_fail(const char *prefix, int error)
{
    call_log_probe(prefix, NULL);
    awaited.error = error;
}

struct name {
    char text[PATH_MAX];
};

/* The path of `fd`, or of `child` in it. */
static struct name name_of(int fd, const char *child)
{
    char link[32], path[PATH_MAX] = "";
    struct name name = {"."};
    char *out = name.text;
    ssize_t size;

    snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
    size = readlink(link, path, sizeof(path) - 1);
    if (size > 0 && child)
        snprintf(path + size, sizeof(path) - (size_t)size, "/%s", child);
    for (const char *at = path + directory_length + 1; *at;) {
        const size_t digits = strspn(at, "0123456789abcdef");

        out = digits >= MIN_ID_DIGITS ? stpcpy(out, "ID") : mempcpy(out, at, 1);
        at += *at == '#' ? strlen(at) : digits >= MIN_ID_DIGITS ? digits : 1;
    }
    return name;
}

/* Returns false, with errno set, if the call is to fail. */
PRINTF_LIKE(1) static bool note(const char *format, ...)
{
    char line[2 * PATH_MAX];
    va_list args;

    va_start(args, format);
    vsnprintf(line, sizeof(line), format, args);
    va_end(args);
    if (strncmp(line, "pread", strlen("pread")) == 0)
        reads++;
    else
        snprintf(changes + strlen(changes), sizeof(changes) - strlen(changes), "%s\n", line);
    if (!awaited.prefix || strncmp(line, awaited.prefix, strlen(awaited.prefix)) != 0)
        return true;
    awaited.prefix = NULL;
    if (awaited.probe)
        awaited.probe();
    errno = awaited.error;
    return !awaited.error;
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,bugprone-macro-parentheses)
 */
#define LOG(type, name, parameters, arguments, ...)                                                \
    type __real_##name parameters;                                                                 \
    type __wrap_##name parameters;                                                                 \
    type __wrap_##name parameters                                                                  \
    {                                                                                              \
        return note(__VA_ARGS__) ? __real_##name arguments : -1;                                   \
    }

#define AT(fd, child) name_of(fd, child).text
#define OF(fd)        AT(fd, NULL)

typedef const char *text;

/* clang-format off */
LOG(int, fallocate64, (int a, int b, off_t c, off_t d), (a, b, c, d), "fallocate %s", OF(a))
LOG(int, fdatasync, (int a), (a), "fdatasync %s", OF(a))
LOG(int, fsync, (int a), (a), "fsync %s", OF(a))
LOG(int, ftruncate64, (int a, off_t b), (a, b), "truncate %s to %jd", OF(a), (intmax_t)b)
LOG(int, linkat, (int a, text b, int c, text d, int e), (a, b, c, d, e), "link %s", AT(c, d))
LOG(int, mkdirat, (int a, text b, mode_t c), (a, b, c), "mkdir %s", AT(a, b))
LOG(ssize_t, pread64, (int a, void *b, size_t c, off_t d), (a, b, c, d), "pread %s", OF(a))
LOG(ssize_t, pwrite64, (int a, const void *b, size_t c, off_t d), (a, b, c, d),
    "pwrite %s@%jd", OF(a), (intmax_t)d)
LOG(int, renameat2, (int a, text b, int c, text d, unsigned e), (a, b, c, d, e),
    "rename %s to %s", AT(a, b), strrchr(AT(c, d), '/') + 1)
LOG(int, unlinkat, (int a, text b, int c), (a, b, c), "unlink %s", AT(a, b))
LOG(int, utimensat, (int a, text b, const struct timespec *c, int d), (a, b, c, d), "utimens")
/* clang-format on */
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,bugprone-macro-parentheses) */
