#include "cli/common/checkup.h"

#include "crypto/secret.h"
#include "fs/request/request.h"
#include "prof/clock.h"
#include "prof/transport/sampler.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#define DEFAULT_PATH "/usr/bin:/bin"

PRINTF_LIKE(4)
static struct diagnosis diagnose(const char *subject, enum health health, const char *remedy,
                                 const char *format, ...)
{
    struct diagnosis diagnosis = {.subject = subject, .health = health, .remedy = remedy};
    va_list args;

    va_start(args, format);
    vsnprintf(diagnosis.finding, sizeof(diagnosis.finding), format, args);
    va_end(args);
    return diagnosis;
}

static struct diagnosis check_device(void)
{
    const int fd = open("/dev/fuse", O_RDWR | O_CLOEXEC);

    if (fd < 0)
        return diagnose("/dev/fuse", HEALTH_BROKEN,
                        errno == EACCES
                            ? "As root, run chmod 666 /dev/fuse, which is its usual mode."
                            : "As root, run modprobe fuse. A container needs --device /dev/fuse "
                              "and the right to mount.",
                        "%s", strerror(errno));
    close(fd);
    return diagnose("/dev/fuse", HEALTH_OK, NULL, "can be opened");
}

static bool find_program(const char *name, char path[PATH_MAX], struct stat *attr)
{
    const char *list = getenv("PATH");

    for (const char *at = list ? list : DEFAULT_PATH; *at; at += *at == ':') {
        const size_t length = strcspn(at, ":");

        snprintf(path, PATH_MAX, "%.*s/%s", (int)length, at, name);
        if (access(path, X_OK) == 0 && stat(path, attr) == 0)
            return true;
        at += length;
    }
    return false;
}

/* Root mounts without it. */
static struct diagnosis check_helper(void)
{
    const enum health if_not = geteuid() == 0 ? HEALTH_LIMITED : HEALTH_BROKEN;
    char path[PATH_MAX];
    struct stat attr;

    if (!find_program("fusermount3", path, &attr))
        return diagnose("fusermount3", if_not, "Only root can mount. Install the fuse3 package.",
                        "not on the PATH");
    if (attr.st_uid != 0 || !(attr.st_mode & S_ISUID))
        return diagnose(
            "fusermount3", if_not,
            "Only root can mount. Put the one from the fuse3 package first on the PATH.",
            "%s is not set-user-id root", path);
    return diagnose("fusermount3", HEALTH_OK, NULL, "%s", path);
}

static struct diagnosis check_clock(void)
{
    prof_clock_init(true);
    if (!prof_clock.uses_tsc)
        return diagnose("TSC", HEALTH_LIMITED,
                        "measfs uses CLOCK_MONOTONIC, which is as right and slower to read. Give a "
                        "virtual machine the CPU flag invtsc.",
                        "%s", prof_clock.note);
    return diagnose("TSC", HEALTH_OK, NULL, "invariant, %.3f GHz", (double)prof_clock.hz / 1e9);
}

static struct diagnosis check_aes(void)
{
#if defined(__x86_64__)
    const bool is_present = __builtin_cpu_supports("aes") && __builtin_cpu_supports("pclmul");
    const char *mask = "OPENSSL_ia32cap";
#elif defined(__aarch64__)
    const bool is_present =
        (getauxval(AT_HWCAP) & HWCAP_AES) && (getauxval(AT_HWCAP) & HWCAP_PMULL);
    const char *mask = "OPENSSL_armcap";
#else
    const bool is_present = false;
    const char *mask = "";
#endif

    if (!is_present)
        return diagnose("AES", HEALTH_LIMITED,
                        "Encryption will be several times slower. Turn AES on in the firmware, or "
                        "give a virtual machine its host's CPU model.",
                        "no instructions for it were found");
    if (getenv(mask))
        return diagnose("AES", HEALTH_LIMITED, "Unset it, unless that is what you mean to measure.",
                        "%s may hide the CPU's instructions from OpenSSL", mask);
    return diagnose("AES", HEALTH_OK, NULL, "the CPU has instructions for it and for GCM");
}

static struct diagnosis check_uring(void)
{
    const int err = uring_probe();

    if (err)
        return diagnose(
            "io_uring", HEALTH_LIMITED,
            "io=auto falls back to plain system calls. Set the sysctl kernel.io_uring_disabled to "
            "0, or allow io_uring in the container's seccomp profile.",
            "%s", strerror(-err));
    return diagnose("io_uring", HEALTH_OK, NULL, "available");
}

static struct diagnosis check_tracepoints(void)
{
    struct sampler *sampler;
    struct error error;

    if (sampler_start(0, &sampler, &error) != 0)
        return diagnose(
            "tracepoints", HEALTH_LIMITED,
            "The FUSE layer's time will be calibrated, not sampled. Sampling takes a mount by "
            "root, a kernel with fuse:fuse_request_send, and a build with libbpf and clang.",
            "%s", error.text);
    sampler_stop(sampler);
    return diagnose("tracepoints", HEALTH_OK, NULL, "the eBPF program attaches to them");
}

static struct diagnosis check_key_memory(void)
{
    if (!secret_memory_is_locked())
        return diagnose("key memory", HEALTH_LIMITED,
                        "Keys can be swapped out. Raise ulimit -l to 8192.", "cannot be locked");
    return diagnose("key memory", HEALTH_OK, NULL, "locked");
}

static struct diagnosis check_xattrs(int fd)
{
    if (fsetxattr(fd, "user.measfs.probe", "1", 1, 0) != 0)
        return diagnose("xattrs", HEALTH_LIMITED,
                        "Directories cannot have a policy; -o encrypt and converting files still "
                        "work. Mount the source with user_xattr, or use ext4, XFS or btrfs.",
                        "%s", strerror(errno));
    return diagnose("xattrs", HEALTH_OK, NULL, "the source stores them");
}

static struct diagnosis check_direct_io(int fd)
{
    static _Alignas(IO_ALIGNMENT) const char page[IO_ALIGNMENT];

    if (fcntl(fd, F_SETFL, O_DIRECT) != 0 || write(fd, page, sizeof(page)) < 0)
        return diagnose("O_DIRECT", HEALTH_LIMITED,
                        "backing_direct will not work, so caches hide the device. Use ext4, XFS or "
                        "btrfs, or a model with device=.",
                        "%s", strerror(errno));
    return diagnose("O_DIRECT", HEALTH_OK, NULL, "the source takes it");
}

/* A file without a name, if need be one that had a name for an instant. */
static int open_scratch_file(const char *source)
{
    char path[PATH_MAX + 32];
    int fd = open(source, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);

    if (fd >= 0 || errno != EOPNOTSUPP)
        return fd;
    snprintf(path, sizeof(path), "%s/measfs-doctor-XXXXXX", source);
    fd = mkostemp(path, O_CLOEXEC);
    if (fd >= 0)
        unlink(path);
    return fd;
}

static size_t check_source(const char *source, struct diagnosis *diagnoses)
{
    const int fd = open_scratch_file(source);

    if (fd < 0) {
        const bool is_read_only = errno == EROFS || errno == EACCES;

        diagnoses[0] = diagnose(
            "source", is_read_only ? HEALTH_LIMITED : HEALTH_BROKEN,
            is_read_only ? "It can at most be mounted with -o ro, and was not checked further."
                         : "Give a directory with room for a file.",
            "cannot make a file in it: %s", strerror(errno));
        return 1;
    }
    diagnoses[0] = diagnose("source", HEALTH_OK, NULL, "writable");
    diagnoses[1] = check_xattrs(fd);
    diagnoses[2] = check_direct_io(fd);
    close(fd);
    return 3;
}

size_t checkup(const char *source, struct diagnosis diagnoses[MAX_DIAGNOSES])
{
    static struct diagnosis (*const checks[])(void) = {
        check_device, check_helper,      check_clock,     check_aes,
        check_uring,  check_tracepoints, check_key_memory};
    const size_t count = sizeof(checks) / sizeof(checks[0]);

    for (size_t i = 0; i < count; i++)
        diagnoses[i] = checks[i]();
    return count + (source ? check_source(source, diagnoses + count) : 0);
}
