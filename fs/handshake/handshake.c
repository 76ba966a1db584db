#include "fs/handshake/handshake.h"

#include <errno.h>
#include <linux/fuse.h>
#include <sys/param.h>
#include <unistd.h>

/* Newer than the kernel headers of Debian 12. */
#define OPCODE_TMPFILE 51
#define OPCODE_STATX   52
#define INIT_SYNCFS    (UINT64_C(1) << 43)

/*
 * The flags that some libfuse cannot ask for. Under KILLPRIV_V2 the kernel says when set-id bits
 * are to go, and stops asking for security.capability before every write, which doubles the round
 * trips. Without PARALLEL_DIROPS it lets one lookup at a time into a directory. Without the last,
 * it keeps syncfs() to itself.
 */
#define ADDED_FLAGS (FUSE_HANDLE_KILLPRIV_V2 | FUSE_PARALLEL_DIROPS | INIT_SYNCFS)

static ssize_t read_request(int fd, void *buffer, size_t size, void *userdata)
{
    return read(fd, buffer, size);
}

/* Adds those flags to libfuse's answer on its way out. */
static ssize_t write_reply(int fd, struct iovec *parts, int count, void *userdata)
{
    struct mount *mount = userdata;
    const uint64_t flags = mount->init_flags ? atomic_exchange(&mount->init_flags, 0) : 0;

    if (flags && count == 2) {
        struct fuse_init_out *answer = parts[1].iov_base;

        answer->flags |= (uint32_t)flags | (flags >> 32 ? FUSE_INIT_EXT : 0);
        answer->flags2 |= (uint32_t)(flags >> 32);
    }
    return writev(fd, parts, count);
}

int handshake_prepare(struct fuse_session *session)
{
    static const struct fuse_custom_io io = {.read = read_request, .writev = write_reply};

    return fuse_session_custom_io(session, &io, fuse_session_fd(session));
}

static unsigned newer_capabilities(const struct options *options)
{
#if HAS_NEWER_LIBFUSE
    return (options->cache == CACHE_NONE ? FUSE_CAP_DIRECT_IO_ALLOW_MMAP : 0) |
           (options->passthrough ? FUSE_CAP_PASSTHROUGH : 0);
#else
    return 0;
#endif
}

void handshake_negotiate(void *userdata, struct fuse_conn_info *connection)
{
    struct mount *mount = userdata;
    unsigned wanted = FUSE_CAP_POSIX_ACL | FUSE_CAP_DONT_MASK | FUSE_CAP_CACHE_SYMLINKS |
                      newer_capabilities(&mount->options);

    if (mount->options.cache == CACHE_WRITEBACK)
        wanted |= FUSE_CAP_WRITEBACK_CACHE;
    connection->want |= wanted & connection->capable;
    /* Only the kernel knows a caller's privileges, and these would take its say in set-id bits. */
    connection->want &= ~(unsigned)(FUSE_CAP_HANDLE_KILLPRIV | FUSE_CAP_ATOMIC_O_TRUNC);
    /*
     * With this the kernel drops a file's pages after our own writes too, and a read that races
     * with one can then cache the old bytes. See page_cache.h for what is done instead.
     */
    connection->want &= ~(unsigned)FUSE_CAP_AUTO_INVAL_DATA;
    /* dirs.c decides which entries get attributes, since the kernel gives up on them too soon. */
    connection->want &= ~(unsigned)FUSE_CAP_READDIRPLUS_AUTO;
    connection->max_write = (unsigned)MIN(connection->max_write, MAX_IO_BYTES);
    connection->max_read = mount->options.max_read;
    connection->max_background = MAX_BACKGROUND_REQUESTS;
#if HAS_NEWER_LIBFUSE
    mount->can_pass_through = connection->want & FUSE_CAP_PASSTHROUGH;
#endif
}

/* O_TMPFILE is laid out like a create, and has the name NAMELESS. */
void handshake_translate(struct fuse_in_header *request)
{
    if (request->opcode == OPCODE_TMPFILE)
        request->opcode = FUSE_CREATE;
}

static uint64_t offered_flags(const struct fuse_init_in *init)
{
    return init->flags | (init->flags & FUSE_INIT_EXT ? (uint64_t)init->flags2 << 32 : 0);
}

static int sync_source(struct request *req)
{
    int err;

    request_stall(req, true);
    err = backing_syncfs(req, req->mount->store.source.root_fd);
    request_stall(req, false);
    return err;
}

bool handshake_intercept(struct request *req, const struct fuse_in_header *request)
{
    struct fuse_out_header reply = {sizeof(reply), -ENOSYS, request->unique};

    /* The kernel sends nothing else until it has the answer to this. */
    if (request->opcode == FUSE_INIT)
        req->mount->init_flags = offered_flags((const void *)&request[1]) & ADDED_FLAGS;
    /* If libfuse 3.18 was built without statx(), it drops that, and the caller waits for ever. */
    if (request->opcode != OPCODE_STATX && request->opcode != FUSE_SYNCFS)
        return false;
    if (request->opcode == FUSE_SYNCFS)
        reply.error = sync_source(req);
    return write(fuse_session_fd(req->mount->session), &reply, sizeof(reply)) > 0 ||
           errno == ENOENT;
}
