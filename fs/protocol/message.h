/* A request from the kernel, decoded. Nothing but message.c reads the bytes that it came in. */
#pragma once

#include "fs/protocol/wire.h"

#include <fcntl.h>
#include <stdbool.h>
#include <sys/types.h>
#include <time.h>

/* No operation of the kernel's has this number. */
#define OPCODE_MALFORMED 0

/* What comes before a write's data on /dev/fuse. */
#define WRITE_HEADER_BYTES (sizeof(struct fuse_in_header) + sizeof(struct fuse_write_in))

struct caller {
    uid_t uid;
    gid_t gid;
    uint32_t thread;   /* 0 for what the kernel sends on its own account */
    mode_t umask;      /* only in a request that makes an inode */
    bool drops_set_id; /* by writing or truncating, for want of the privilege to keep them */
};

/* What SETATTR asks for, beside the message's `mode` and `size`. */
struct attr_change {
    unsigned fields; /* FATTR_*, without those that change nothing */
    uid_t uid;       /* -1 to leave it, as for chown() */
    gid_t gid;
    struct timespec times[2]; /* as for utimensat() */
};

/* A member that an operation does not have is zero. The pointers lead into the intake's buffer. */
struct message {
    uint32_t opcode;
    uint64_t unique;
    struct caller caller;

    uint64_t node;
    const char *name; /* of an entry in the directory `node` */
    uint64_t handle;
    uint64_t offset;
    uint64_t size; /* of the data or the range, the room for a reply, or a file's new size */
    const void *data;
    const char *text; /* an extended attribute's name, or a symlink's target */
    mode_t mode;
    dev_t device;

    /* Those of open() in a request on an open file, and else the call's own, or an ioctl's number.
     */
    int flags;
    bool is_tmpfile;    /* a CREATE of a file that is to have no name */
    bool is_write_back; /* a WRITE of pages that the kernel has held back */
    bool is_data_only;  /* a sync */

    /* The target of a rename or a copy, or the inode that a link is made to. */
    struct {
        uint64_t node;
        const char *name;
        uint64_t handle;
        uint64_t offset;
    } other;

    union {
        struct attr_change change;
        uint32_t refused_opcode; /* what a malformed request claims to be */
        uint64_t interrupted;    /* the `unique` of an earlier request */
        struct {
            uint64_t references; /* to `node` */
            uint32_t count;      /* of the batch that `data` points to */
        } forget;
        struct {
            uint32_t major;
            uint32_t minor;
            uint32_t max_readahead;
            uint64_t flags;
        } init;
    };
};

/*
 * Decodes what one read of /dev/fuse has given. The texts of the message then end, and its data
 * lie, within those bytes. A request that is too short for that becomes OPCODE_MALFORMED, and keeps
 * nothing but its `unique` and `refused_opcode`.
 */
void message_decode(struct message *message, const void *bytes, size_t size);

/* The same for an entry of a ring, whose buffer for the payload has `room` bytes. */
void message_decode_ring(struct message *message, const struct ring_headers *headers,
                         const void *payload, size_t room);

bool message_needs_reply(const struct message *message);

static inline bool message_is_transfer(const struct message *message)
{
    return message->opcode == FUSE_READ || message->opcode == FUSE_WRITE;
}

/* Through the kernel's cache, only a read of a page or two is sure not to be read-ahead. */
static inline bool message_is_read_ahead(const struct message *message, bool caches_reads)
{
    return message->opcode == FUSE_READ && caches_reads && !(message->flags & O_DIRECT) &&
           message->size > 2 * 4096;
}
