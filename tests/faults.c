/*
 * Makes one of the daemon's system calls go wrong. The linker sends them here, and the test says
 * which and how in a file that both map, named by MEASFS_FAULTS. See mounted/faults.py.
 *
 * With MEASFS_NAME_MAX, the source also seems to take only names of up to that length, as eCryptfs
 * does at 143. With MEASFS_OFFER_ALL, the kernel seems to offer every flag at the start, and those
 * that the daemon asks for are printed.
 */
#include "base/range_lock.h"
#include "crypto/block.h"
#include "fs/intake/intake.h"
#include "prof/clock.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/uio.h>
#include <unistd.h>

#define PAGE     4096
#define DELAY_NS 5000000

enum fault {
    FAULT_ERROR,
    FAULT_SHORT,            /* a transfer stops halfway */
    FAULT_SHORT_THEN_ERROR, /* and the next one fails, as when a disk fills up */
    FAULT_KILL,
    FAULT_SHORT_THEN_DEAD, /* and every later write fails */
    FAULT_DELAY,           /* every call named `victim` takes DELAY_NS longer */
    FAULT_TEAR,            /* the daemon is killed in a write, between two pages */
    FAULT_HOLD,            /* every call named `victim` waits until the plan changes */

    /* From here on, they hit the protocol and not the source. */
    FAULT_REPLY_HEADER, /* a reply with data states a wrong length */
    FAULT_REPLY_BODY,   /* a reply with data is longer than the kernel asked for */
    FAULT_CUT_REQUEST,  /* a request with the opcode `error` loses its last byte */
};

struct plan {
    atomic_int countdown; /* the call that brings this to 0 is hit */
    atomic_int fault;
    atomic_int error;
    char victim[32];         /* set to the name of that call */
    _Atomic long delayed_ns; /* as it turned out */
};

static struct plan *plan = &(struct plan){0};
static size_t name_max; /* 0 for the source's own limit */

__attribute__((constructor)) static void read_environment(void)
{
    const char *limit = getenv("MEASFS_NAME_MAX"), *path = getenv("MEASFS_FAULTS");
    int fd;

    if (limit)
        name_max = strtoul(limit, NULL, 10);
    if (!path)
        return;
    fd = open(path, O_RDWR | O_CLOEXEC);
    plan = mmap(NULL, sizeof(*plan), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (plan == MAP_FAILED)
        abort();
    close(fd);
}

static bool is_due(const char *call)
{
    if (plan->countdown <= 0 || --plan->countdown != 0)
        return false;
    snprintf(plan->victim, sizeof(plan->victim), "%s", call);
    return true;
}

static bool is_for_transfers(void)
{
    return plan->fault != FAULT_ERROR && plan->fault != FAULT_KILL;
}

static void delay(const char *call)
{
    uint64_t started;

    for (; plan->fault == FAULT_HOLD && strcmp(plan->victim, call) == 0;
         plan->delayed_ns += DELAY_NS)
        sleep_for(DELAY_NS);
    if (plan->fault != FAULT_DELAY || strcmp(plan->victim, call) != 0)
        return;
    started = monotonic_ns();
    sleep_for(DELAY_NS);
    plan->delayed_ns += (long)(monotonic_ns() - started);
}

static bool fails(const char *call)
{
    delay(call);
    if (is_for_transfers() || !is_due(call))
        return false;
    if (plan->fault == FAULT_KILL)
        kill(getpid(), SIGKILL);
    errno = plan->error;
    return true;
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,bugprone-macro-parentheses)
 */
#define DECLARE(type, name, parameters)                                                            \
    type __real_##name parameters;                                                                 \
    type __wrap_##name parameters

#define WRAP_UNLESS(is_refused, type, name, parameters, arguments)                                 \
    DECLARE(type, name, parameters);                                                               \
    type __wrap_##name parameters                                                                  \
    {                                                                                              \
        return fails(#name) || (is_refused) ? -1 : __real_##name arguments;                        \
    }

#define WRAP(...) WRAP_UNLESS(false, __VA_ARGS__)

typedef const char *text;

/* Whether any step of the path is longer than MEASFS_NAME_MAX. If so, it sets errno. */
static bool is_long(text path)
{
    while (name_max && *path) {
        const size_t length = strcspn(path, "/");

        if (length > name_max) {
            errno = ENAMETOOLONG;
            return true;
        }
        path += length + (path[length] == '/');
    }
    return false;
}

/* Lets a source take names of any length, by storing only their ends. */
static text shortened(text name)
{
    const size_t length = strlen(name);

    return length > NAME_MAX && !strchr(name, '/') ? name + length - NAME_MAX : name;
}

/* clang-format off */
WRAP(int, chmod, (text a, mode_t b), (a, b))
WRAP(ssize_t, copy_file_range, (int a, off_t *b, int c, off_t *d, size_t e, unsigned f),
     (a, b, c, d, e, f))
WRAP(int, fallocate64, (int a, int b, off_t c, off_t d), (a, b, c, d))
WRAP(int, fchownat, (int a, text b, uid_t c, gid_t d, int e), (a, b, c, d, e))
WRAP(int, fdatasync, (int a), (a))
WRAP(int, fsync, (int a), (a))
WRAP(int, ftruncate64, (int a, off_t b), (a, b))
WRAP(ssize_t, getdents64, (int a, void *b, size_t c), (a, b, c))
WRAP(ssize_t, getxattr, (text a, text b, void *c, size_t d), (a, b, c, d))
WRAP_UNLESS(is_long(b) || is_long(d), int, linkat, (int a, text b, int c, text d, int e),
            (a, b, c, d, e))
WRAP(ssize_t, listxattr, (text a, char *b, size_t c), (a, b, c))
WRAP(off_t, lseek64, (int a, off_t b, int c), (a, b, c))
WRAP_UNLESS(is_long(b), int, mkdirat, (int a, text b, mode_t c), (a, shortened(b), c))
WRAP_UNLESS(is_long(b), int, mknodat, (int a, text b, mode_t c, dev_t d), (a, b, c, d))
WRAP_UNLESS(is_long(b), int, openat64, (int a, text b, int c, mode_t d), (a, shortened(b), c, d))
WRAP(ssize_t, readlinkat, (int a, text b, char *c, size_t d), (a, b, c, d))
WRAP(int, removexattr, (text a, text b), (a, b))
WRAP_UNLESS(is_long(b) || is_long(d), int, renameat2, (int a, text b, int c, text d, unsigned e),
            (a, b, c, d, e))
WRAP(int, setxattr, (text a, text b, const void *c, size_t d, int e), (a, b, c, d, e))
WRAP_UNLESS(is_long(b), int, statx, (int a, text b, int c, unsigned d, struct statx *e),
            (a, shortened(b), c, d, e))
WRAP_UNLESS(is_long(c), int, symlinkat, (text a, int b, text c), (a, b, c))
WRAP_UNLESS(is_long(b), int, unlinkat, (int a, text b, int c), (a, b, c))
WRAP(int, utimensat, (int a, text b, const struct timespec *c, int d), (a, b, c, d))
/* clang-format on */

DECLARE(int, fstatvfs64, (int fd, struct statvfs *filesystem));
DECLARE(ssize_t, pread64, (int fd, void *into, size_t size, off_t offset));
DECLARE(ssize_t, pwrite64, (int fd, const void *from, size_t size, off_t offset));

DECLARE(void, range_unlock, (struct range_lock * lock, struct range *range));
block_cipher __real_gcm_decrypt, __real_gcm_encrypt, __wrap_gcm_decrypt, __wrap_gcm_encrypt;
DECLARE(ssize_t, writev, (int fd, const struct iovec *parts, int count));

DECLARE(void, message_decode, (struct message * message, const void *bytes, size_t size));
DECLARE(void, message_decode_ring,
        (struct message * message, const struct ring_headers *headers, const void *payload,
         size_t room));
DECLARE(int, device_receive_first, (int fd, struct message *message));
DECLARE(int, device_send, (int fd, uint64_t unique, const struct reply *reply));

static bool cuts(const struct fuse_in_header *header)
{
    return plan->fault == FAULT_CUT_REQUEST && header->opcode == (uint32_t)plan->error &&
           is_due("request");
}

void __wrap_message_decode(struct message *message, const void *bytes, size_t size)
{
    struct fuse_in_header *header = (void *)bytes;

    if (cuts(header))
        size = --header->len;
    __real_message_decode(message, bytes, size);
}

void __wrap_message_decode_ring(struct message *message, const struct ring_headers *headers,
                                const void *payload, size_t room)
{
    struct ring_headers changed = *headers;

    if (cuts(&changed.in)) {
        changed.in.len--;
        changed.payload_size -= changed.payload_size > 0;
    }
    __real_message_decode_ring(message, &changed, payload, room);
}

int __wrap_device_receive_first(int fd, struct message *message)
{
    const int err = __real_device_receive_first(fd, message);

    if (getenv("MEASFS_OFFER_ALL"))
        message->init.flags = UINT64_MAX;
    return err;
}

/* Only the handshake's call comes here, since the others are within one file. */
int __wrap_device_send(int fd, uint64_t unique, const struct reply *reply)
{
    const struct init_answer *terms = reply->body;

    if (getenv("MEASFS_OFFER_ALL"))
        fprintf(stderr, "asked for %08x%08x\n", terms->high_flags, terms->flags);
    return __real_device_send(fd, unique, reply);
}

void __wrap_range_unlock(struct range_lock *lock, struct range *range)
{
    delay("range_unlock");
    __real_range_unlock(lock, range);
}

int __wrap_gcm_decrypt(struct cipher_state *state, const struct file_key *key, uint64_t block,
                       const uint8_t *in, size_t length, uint8_t *out)
{
    delay("gcm");
    return __real_gcm_decrypt(state, key, block, in, length, out);
}

int __wrap_gcm_encrypt(struct cipher_state *state, const struct file_key *key, uint64_t block,
                       const uint8_t *in, size_t length, uint8_t *out)
{
    delay("gcm");
    return __real_gcm_encrypt(state, key, block, in, length, out);
}

/* Only a reply with data is delayed or spoiled. */
ssize_t __wrap_writev(int fd, const struct iovec *parts, int count)
{
    struct fuse_out_header *header = parts[0].iov_base;

    if (count != 2 || parts[1].iov_len < PAGE)
        return __real_writev(fd, parts, count);
    delay("reply");
    if ((plan->fault != FAULT_REPLY_HEADER && plan->fault != FAULT_REPLY_BODY) || !is_due("reply"))
        return __real_writev(fd, parts, count);
    header->len++;
    return __real_writev(fd, (struct iovec[]){parts[0], parts[1], {header, 1}},
                         plan->fault == FAULT_REPLY_BODY ? 3 : 2);
}

int __wrap_fstatvfs64(int fd, struct statvfs *filesystem)
{
    if (fails("fstatvfs64") || __real_fstatvfs64(fd, filesystem) != 0)
        return -1;
    if (name_max)
        filesystem->f_namemax = name_max;
    return 0;
}

ssize_t __wrap_pread64(int fd, void *into, size_t size, off_t offset)
{
    if (plan->fault == FAULT_SHORT && size > 1 && is_due("pread64"))
        size /= 2;
    return fails("pread64") ? -1 : __real_pread64(fd, into, size, offset);
}

ssize_t __wrap_pwrite64(int fd, const void *from, size_t size, off_t offset)
{
    const size_t to_page_end = PAGE - (size_t)offset % PAGE;

    if (plan->fault == FAULT_SHORT_THEN_DEAD && plan->countdown < 0) {
        errno = plan->error;
        return -1;
    }
    if (!is_for_transfers())
        return fails("pwrite64") ? -1 : __real_pwrite64(fd, from, size, offset);
    if (plan->fault == FAULT_TEAR) {
        /* Each page boundary inside the write counts as one chance. */
        for (size_t cut = to_page_end; cut < size; cut += PAGE) {
            if (is_due("pwrite64")) {
                __real_pwrite64(fd, from, cut, offset);
                kill(getpid(), SIGKILL);
            }
        }
    } else if (plan->fault < FAULT_REPLY_HEADER && size > 1 && is_due("pwrite64")) {
        size /= 2;
        if (plan->fault == FAULT_SHORT_THEN_DEAD)
            plan->countdown = -1;
        if (plan->fault == FAULT_SHORT_THEN_ERROR) {
            plan->fault = FAULT_ERROR;
            plan->countdown = 1;
        }
    }
    return __real_pwrite64(fd, from, size, offset);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,bugprone-macro-parentheses) */
