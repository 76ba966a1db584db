#include "fs/mount/handshake.h"

#include "base/files.h"
#include "prof/kernel/filesystem.h"

#include <errno.h>
#include <string.h>
#include <sys/sysmacros.h>

/* The oldest and the newest version of the protocol that message.c and reply.c follow. */
#define OLDEST_MINOR 23
#define OWN_MINOR    38

/*
 * Under KILLPRIV_V2 the kernel says when set-id bits are to go, and stops asking for
 * security.capability before every write. Without PARALLEL_DIROPS it lets one lookup at a time into
 * a directory. These are left out on purpose:
 *
 * - HANDLE_KILLPRIV and ATOMIC_O_TRUNC would take its say in set-id bits, and only it knows a
 *   caller's privileges.
 * - AUTO_INVAL_DATA drops a file's pages after our own writes too, and a read that races with one
 *   can then cache the old bytes. See page_cache.h for what is done instead.
 * - READDIRPLUS_AUTO gives up on attributes too soon, so dirs.c decides which entries get them.
 */
#define ALWAYS_WANTED                                                                              \
    (FUSE_ASYNC_READ | FUSE_ASYNC_DIO | FUSE_BIG_WRITES | FUSE_MAX_PAGES | FUSE_DO_READDIRPLUS |   \
     FUSE_PARALLEL_DIROPS | FUSE_POSIX_ACL | FUSE_DONT_MASK | FUSE_CACHE_SYMLINKS |                \
     FUSE_HANDLE_KILLPRIV_V2 | FUSE_INIT_EXT)

#define NOT_OFFERED "the kernel does not offer FUSE over io_uring; see measfs doctor"

static uint64_t wanted_flags(const struct options *options, const struct intake *intake)
{
    return ALWAYS_WANTED | (options->cache == CACHE_WRITEBACK ? FUSE_WRITEBACK_CACHE : 0) |
           (options->cache == CACHE_NONE ? INIT_DIRECT_IO_ALLOW_MMAP : 0) |
           (options->passthrough ? INIT_PASSTHROUGH : 0) |
           (intake == &uring_intake ? INIT_OVER_IO_URING : 0);
}

static int open_abort_file(dev_t device)
{
    char name[32];
    int fd = -ENOENT, dir_fd = open("/sys/fs/fuse/connections", O_PATH | O_CLOEXEC);

    snprintf(name, sizeof(name), "%u/abort", minor(device));
    if (dir_fd >= 0)
        fd = close_after(dir_fd, openat(dir_fd, name, O_WRONLY | O_CLOEXEC));
    dir_fd = fd < 0 ? open_unattached("fusectl") : -1;
    return dir_fd < 0 ? fd : close_after(dir_fd, openat(dir_fd, name, O_WRONLY | O_CLOEXEC));
}

/* Why requests cannot come over io_uring, or NULL. */
static const char *prepare_uring(struct connection *connection, dev_t device, uint64_t offered)
{
    if (!(offered & INIT_OVER_IO_URING))
        return NOT_OFFERED;
    if (uring_intake_probe() != 0)
        return "the kernel refuses io_uring to this process";
    /* See notifier.h. */
    connection->abort_fd = open_abort_file(device);
    return connection->abort_fd < 0 ? "it needs fusectl, mounted on /sys/fs/fuse/connections"
                                    : NULL;
}

/* io_uring is faster for several busy callers and slower for one, which is the common case. */
static int choose_intake(struct connection *connection, dev_t device, uint64_t offered,
                         enum intake_choice choice, struct error *error)
{
    const char *refusal =
        choice == INTAKE_URING ? prepare_uring(connection, device, offered) : NULL;

    connection->intake = choice == INTAKE_URING ? &uring_intake : &device_intake;
    if (choice == INTAKE_AUTO)
        connection->intake_note =
            offered & INIT_OVER_IO_URING
                ? "intake=auto chose device, which has measured faster than uring for a lone caller"
                : "intake=auto chose device, since " NOT_OFFERED;
    return refusal ? fail(error, -EOPNOTSUPP, "intake=uring: %s", refusal) : 0;
}

static int answer(const struct connection *connection, const struct message *init)
{
    const struct init_answer terms = {
        .major = FUSE_KERNEL_VERSION,
        .minor = OWN_MINOR,
        .max_readahead = init->init.max_readahead,
        .flags = (uint32_t)connection->flags,
        .high_flags = (uint32_t)(connection->flags >> 32),
        .max_background = MAX_BACKGROUND_REQUESTS,
        .congestion_threshold = MAX_BACKGROUND_REQUESTS * 3 / 4,
        .max_write = MAX_IO_BYTES,
        .max_pages = (uint16_t)(MAX_IO_BYTES / (size_t)getpagesize()),
        .time_granularity_ns = 1,
        .max_stack_depth = connection->flags & INIT_PASSTHROUGH ? 1 : 0,
    };
    struct reply reply;

    reply_clear(&reply);
    reply_append(&reply, &terms, sizeof(terms));
    return device_send(connection->fd, init->unique, &reply);
}

int handshake(struct connection *connection, int fd, dev_t device, const struct options *options,
              struct error *error)
{
    struct message init;
    int err = device_receive_first(fd, &init);

    *connection = (struct connection){.fd = fd, .abort_fd = -1};
    if (err)
        return fail_errno(error, err, "the kernel has sent no first request");
    if (init.opcode != FUSE_INIT || init.init.major != FUSE_KERNEL_VERSION ||
        init.init.minor < OLDEST_MINOR)
        return fail(error, -EPROTO, "the kernel does not speak version 7.%d of FUSE", OLDEST_MINOR);
    if (options->passthrough && !(init.init.flags & INIT_PASSTHROUGH))
        return fail(error, -EOPNOTSUPP,
                    "passthrough: this kernel does not offer it; Linux 6.9 does");
    err = choose_intake(connection, device, init.init.flags, options->intake, error);
    if (err)
        return err;
    connection->flags = init.init.flags & wanted_flags(options, connection->intake);
    err = answer(connection, &init);
    return err ? fail_errno(error, err, "the kernel has refused the terms of the mount") : 0;
}

void connection_release(struct connection *connection)
{
    close_after(connection->abort_fd, 0);
}
