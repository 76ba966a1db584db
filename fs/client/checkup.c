#include "fs/client/checkup.h"

#include "base/files.h"
#include "crypto/secret.h"
#include "fs/keys/default_key.h"
#include "fs/keys/unlock.h"
#include "fs/names/key_fit.h"
#include "prof/below/block.h"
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
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#define DEFAULT_PATH "/usr/bin:/bin"

#define URING_INTAKE_SETTING "/sys/module/fuse/parameters/enable_uring"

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

/* Nothing depends on it, so it is no fault if it is off. */
static struct diagnosis check_uring_intake(void)
{
    const int fd = open(URING_INTAKE_SETTING, O_RDONLY | O_CLOEXEC);
    char setting = 0;

    if (fd < 0 || close_after(fd, (int)read(fd, &setting, 1)) != 1)
        return diagnose("intake", HEALTH_OK, NULL, "/dev/fuse only; intake=uring needs Linux 6.14");
    if (setting != 'Y')
        return diagnose(
            "intake", HEALTH_OK, NULL,
            "/dev/fuse only; for intake=uring, let root write Y to " URING_INTAKE_SETTING);
    return diagnose("intake", HEALTH_OK, NULL, "/dev/fuse or io_uring");
}

static struct diagnosis check_tracepoints(void)
{
    struct program *sampler;
    struct error error;

    if (sampler_start(0, &sampler, &error) != 0)
        return diagnose(
            "tracepoints", HEALTH_LIMITED,
            "The FUSE layer's time will be calibrated, not sampled. Sampling takes a mount by "
            "root, a kernel with fuse:fuse_request_send, and a build with libbpf and clang.",
            "%s", error.text);
    program_stop(sampler);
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

static struct diagnosis check_block_size(int fd)
{
    struct statvfs filesystem;

    if (fstatvfs(fd, &filesystem) == 0 && filesystem.f_bsize < BLOCK_BYTES)
        return diagnose("block size", HEALTH_LIMITED,
                        "A power cut can tear a 4 KiB page of a GCM file, which then reads as an "
                        "error. Make the filesystem with blocks of 4 KiB, as by mkfs.ext4 -b 4096.",
                        "the source has blocks of %lu bytes", filesystem.f_bsize);
    return diagnose("block size", HEALTH_OK, NULL, "4 KiB or more");
}

static struct diagnosis check_stack(const struct stack *stack)
{
    return diagnose("stack", HEALTH_OK, NULL, "%s", stack_words(stack).text);
}

static struct diagnosis check_block_tracepoints(const struct stack *stack)
{
    struct program *program;
    struct error error;

    if (block_trace_start(stack, &program, &error) != 0)
        return diagnose("block trace", HEALTH_LIMITED,
                        "The queue and the device will not be told apart, and their counters will "
                        "be device-wide. Tracing takes a mount by root, and a build with libbpf.",
                        "%s", error.text);
    program_stop(program);
    return diagnose("block trace", HEALTH_OK, NULL, "the eBPF program attaches to the block layer");
}

#define RESTORE_KEYSTORE                                                                           \
    "No encrypted file can be read. Restore " KEYSTORE_NAME                                        \
    " from a backup, into the directory of the source that --control names, or .measfs."

static struct diagnosis diagnose_keys(struct request *req, struct source *source,
                                      struct error *error)
{
    const int err = source_unlock_by_default(source, error);
    char path[PATH_MAX];

    if (!err && key_fit_refuse_wrong_store(req, source, error) != 0)
        return diagnose("keys", HEALTH_BROKEN, "A mount is refused until then.", "%s", error->text);
    if (!source_has_slot(source, SLOT_DEFAULT))
        return diagnose("keys", HEALTH_OK, NULL, "a passphrase or key file opens them");
    default_key_path(path, source->default_key_dir, &source->id);
    if (!err)
        return diagnose("keys", HEALTH_OK, NULL, "the default key %s opens them", path);
    return diagnose("keys", HEALTH_LIMITED,
                    "Without it a mount is locked. Restore that file, or mount with a copy of it "
                    "as keyfile=, or with the secret of another key slot.",
                    err == -ENOENT ? "the default key %s is missing" : "%s",
                    err == -ENOENT ? path : error->text);
}

static struct diagnosis diagnose_no_keys(struct request *req, const struct source *source,
                                         struct error *error)
{
    if (key_fit_refuse_lost_store(req, source, error) == -ENOKEY)
        return diagnose("keys", HEALTH_BROKEN, RESTORE_KEYSTORE, "%s", error->text);
    return diagnose("keys", HEALTH_OK, NULL, "none yet");
}

static struct diagnosis check_keys(struct request *req, const char *path, const char *control_name)
{
    struct diagnosis diagnosis;
    struct source source;
    struct error error;

    if (source_open(req, &source, path, control_name, &error) == 0)
        diagnosis = source.keyed ? diagnose_keys(req, &source, &error)
                                 : diagnose_no_keys(req, &source, &error);
    else if (source.state_fd >= 0 && faccessat(source.state_fd, KEYSTORE_NAME, R_OK, 0) == 0)
        diagnosis = diagnose("keys", HEALTH_BROKEN, RESTORE_KEYSTORE, "%s", error.text);
    else
        diagnosis = diagnose("keys", HEALTH_LIMITED,
                             "A mount by this user with this --control would fail in the same way.",
                             "%s", error.text);
    source_close(req, &source);
    return diagnosis;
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
    diagnoses[3] = check_block_size(fd);
    close(fd);
    return 4;
}

size_t checkup(struct request *req, const char *source, const struct stack *stack,
               const char *control_name, struct diagnosis diagnoses[MAX_DIAGNOSES])
{
    static struct diagnosis (*const checks[])(void) = {
        check_device, check_helper,       check_clock,       check_aes,
        check_uring,  check_uring_intake, check_tracepoints, check_key_memory};
    size_t count = COUNT_OF(checks);

    for (size_t i = 0; i < count; i++)
        diagnoses[i] = checks[i]();
    if (!source)
        return count;
    count += check_source(source, diagnoses + count);
    if (access(source, F_OK) == 0)
        diagnoses[count++] = check_keys(req, source, control_name);
    if (stack->count)
        diagnoses[count++] = check_stack(stack);
    if (stack_top_device(stack) < stack->count)
        diagnoses[count++] = check_block_tracepoints(stack);
    return count;
}
