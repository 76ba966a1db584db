/*
 * A request is a header, a structure of arguments whose type depends on the opcode, and a payload
 * of names or data. /dev/fuse gives them in a row and io_uring apart, so each intake has a function
 * that finds the three, and decode() does the rest.
 *
 * The kernel is trusted with the ids of nodes and handles. Lengths are checked all the same: if we
 * misjudged a layout, a handler would store what an earlier request had left in the buffer.
 */
#include "fs/protocol/message.h"

#include <stddef.h>
#include <string.h>
#include <sys/stat.h>

#define CHANGEABLE_FIELDS                                                                          \
    (FATTR_MODE | FATTR_UID | FATTR_GID | FATTR_SIZE | FATTR_ATIME | FATTR_MTIME |                 \
     FATTR_ATIME_NOW | FATTR_MTIME_NOW | FATTR_CTIME)

/* The fixed part of every request that is decoded. */
union arguments {
    struct fuse_batch_forget_in batch_forget;
    struct fuse_copy_file_range_in copy;
    struct fuse_create_in create;
    struct fuse_fallocate_in fallocate;
    struct fuse_flush_in flush;
    struct fuse_forget_in forget;
    struct fuse_fsync_in fsync;
    struct fuse_getxattr_in getxattr;
    struct fuse_init_in init;
    struct fuse_interrupt_in interrupt;
    struct fuse_ioctl_in ioctl;
    struct fuse_link_in link;
    struct fuse_lseek_in lseek;
    struct fuse_mkdir_in mkdir;
    struct fuse_mknod_in mknod;
    struct fuse_open_in open;
    struct fuse_read_in read;
    struct fuse_release_in release;
    struct fuse_rename2_in rename;
    struct fuse_setattr_in setattr;
    struct fuse_setxattr_in setxattr;
    struct fuse_write_in write;
};

/* What is left of a request's names and data. */
struct payload {
    const char *next;
    size_t size;
    bool is_short; /* something that was to be taken from it was not there */
};

/*
 * How many bytes of arguments every kernel sends, or 0 where we read none and no payload
 * follows.
 */
static size_t arguments_size(uint32_t opcode)
{
    static const uint8_t sizes[] = {
        [FUSE_BATCH_FORGET] = sizeof(struct fuse_batch_forget_in),
        [FUSE_COPY_FILE_RANGE] = sizeof(struct fuse_copy_file_range_in),
        [FUSE_CREATE] = sizeof(struct fuse_create_in),
        [FUSE_FALLOCATE] = sizeof(struct fuse_fallocate_in),
        [FUSE_FLUSH] = sizeof(struct fuse_flush_in),
        [FUSE_FORGET] = sizeof(struct fuse_forget_in),
        [FUSE_FSYNC] = sizeof(struct fuse_fsync_in),
        [FUSE_FSYNCDIR] = sizeof(struct fuse_fsync_in),
        [FUSE_GETXATTR] = sizeof(struct fuse_getxattr_in),
        [FUSE_INIT] = offsetof(struct fuse_init_in, flags2),
        [FUSE_INTERRUPT] = sizeof(struct fuse_interrupt_in),
        [FUSE_IOCTL] = sizeof(struct fuse_ioctl_in),
        [FUSE_LINK] = sizeof(struct fuse_link_in),
        [FUSE_LISTXATTR] = sizeof(struct fuse_getxattr_in),
        [FUSE_LSEEK] = sizeof(struct fuse_lseek_in),
        [FUSE_MKDIR] = sizeof(struct fuse_mkdir_in),
        [FUSE_MKNOD] = sizeof(struct fuse_mknod_in),
        [FUSE_OPEN] = sizeof(struct fuse_open_in),
        [FUSE_READ] = sizeof(struct fuse_read_in),
        [FUSE_READDIR] = sizeof(struct fuse_read_in),
        [FUSE_READDIRPLUS] = sizeof(struct fuse_read_in),
        [FUSE_RELEASE] = sizeof(struct fuse_release_in),
        [FUSE_RELEASEDIR] = sizeof(struct fuse_release_in),
        [FUSE_RENAME] = sizeof(struct fuse_rename_in),
        [FUSE_RENAME2] = sizeof(struct fuse_rename2_in),
        [FUSE_SETATTR] = sizeof(struct fuse_setattr_in),
        [FUSE_SETXATTR] = FUSE_COMPAT_SETXATTR_IN_SIZE,
        [FUSE_WRITE] = sizeof(struct fuse_write_in),
        [OPCODE_TMPFILE] = sizeof(struct fuse_create_in),
    };

    return opcode < sizeof(sizes) ? sizes[opcode] : 0;
}

static const char *take_bytes(struct payload *payload, uint64_t size)
{
    const char *bytes = payload->next;

    if (size > payload->size) {
        payload->is_short = true;
        return NULL;
    }
    payload->next += size;
    payload->size -= size;
    return bytes;
}

static const char *take_text(struct payload *payload)
{
    return take_bytes(payload, strnlen(payload->next, payload->size) + 1);
}

/* Each of the three functions that decode a group of operations ignores the other groups. */
static void decode_naming(struct message *message, const union arguments *in,
                          struct payload *payload)
{
    switch (message->opcode) {
    case FUSE_LOOKUP:
    case FUSE_UNLINK:
    case FUSE_RMDIR:
        break;
    case FUSE_SYMLINK:
        message->mode = S_IFLNK;
        break;
    case FUSE_MKNOD:
        message->mode = in->mknod.mode;
        message->device = in->mknod.rdev;
        message->caller.umask = in->mknod.umask;
        break;
    case FUSE_MKDIR:
        message->mode = S_IFDIR | in->mkdir.mode;
        message->caller.umask = in->mkdir.umask;
        break;
    case FUSE_CREATE:
        message->mode = S_IFREG | in->create.mode;
        message->flags = (int)in->create.flags;
        message->caller.umask = in->create.umask;
        break;
    case FUSE_LINK:
        message->other.node = in->link.oldnodeid;
        break;
    case FUSE_RENAME:
    case FUSE_RENAME2:
        message->flags = message->opcode == FUSE_RENAME2 ? (int)in->rename.flags : 0;
        message->other.node = in->rename.newdir;
        break;
    default:
        return;
    }
    if (!message->is_tmpfile)
        message->name = take_text(payload);
    if (message->opcode == FUSE_SYMLINK)
        message->text = take_text(payload);
    if (message->opcode == FUSE_RENAME || message->opcode == FUSE_RENAME2)
        message->other.name = take_text(payload);
}

static void set_range(struct message *message, uint64_t handle, uint64_t offset, uint64_t size,
                      uint32_t flags)
{
    message->handle = handle;
    message->offset = offset;
    message->size = size;
    message->flags = (int)flags;
}

static void decode_on_handle(struct message *message, const union arguments *in,
                             struct payload *payload)
{
    switch (message->opcode) {
    case FUSE_READ:
    case FUSE_READDIR:
    case FUSE_READDIRPLUS:
        set_range(message, in->read.fh, in->read.offset, in->read.size, in->read.flags);
        break;
    case FUSE_WRITE:
        set_range(message, in->write.fh, in->write.offset, in->write.size, in->write.flags);
        message->data = take_bytes(payload, message->size);
        message->is_write_back = in->write.write_flags & FUSE_WRITE_CACHE;
        message->caller.drops_set_id = in->write.write_flags & FUSE_WRITE_KILL_SUIDGID;
        break;
    case FUSE_FALLOCATE:
        set_range(message, in->fallocate.fh, in->fallocate.offset, in->fallocate.length,
                  in->fallocate.mode);
        break;
    case FUSE_LSEEK:
        set_range(message, in->lseek.fh, in->lseek.offset, 0, in->lseek.whence);
        break;
    case FUSE_COPY_FILE_RANGE:
        set_range(message, in->copy.fh_in, in->copy.off_in, in->copy.len, 0);
        message->other.node = in->copy.nodeid_out;
        message->other.handle = in->copy.fh_out;
        message->other.offset = in->copy.off_out;
        break;
    case FUSE_FSYNC:
    case FUSE_FSYNCDIR:
        message->handle = in->fsync.fh;
        message->is_data_only = in->fsync.fsync_flags & FUSE_FSYNC_FDATASYNC;
        break;
    case FUSE_IOCTL:
        set_range(message, in->ioctl.fh, 0, in->ioctl.in_size, in->ioctl.cmd);
        message->data = take_bytes(payload, message->size);
        break;
    case FUSE_FLUSH:
        message->handle = in->flush.fh;
        break;
    case FUSE_RELEASE:
    case FUSE_RELEASEDIR:
        message->handle = in->release.fh;
        break;
    default:
        break;
    }
}

static struct timespec chosen_time(uint64_t seconds, uint32_t ns, bool is_set, bool is_now)
{
    return (struct timespec){(time_t)seconds, !is_set ? UTIME_OMIT : is_now ? UTIME_NOW : ns};
}

static void decode_setattr(struct message *message, const struct fuse_setattr_in *in)
{
    message->mode = in->mode;
    message->size = in->size;
    message->caller.drops_set_id = in->valid & FATTR_KILL_SUIDGID;
    message->change = (struct attr_change){
        .fields = in->valid & CHANGEABLE_FIELDS,
        .uid = in->valid & FATTR_UID ? in->uid : (uid_t)-1,
        .gid = in->valid & FATTR_GID ? in->gid : (gid_t)-1,
        .times = {chosen_time(in->atime, in->atimensec, in->valid & FATTR_ATIME,
                              in->valid & FATTR_ATIME_NOW),
                  chosen_time(in->mtime, in->mtimensec, in->valid & FATTR_MTIME,
                              in->valid & FATTR_MTIME_NOW)},
    };
}

/* Before Linux 5.17 the arguments ended at `flags`, so the later ones count as payload. */
static void decode_init(struct message *message, const struct fuse_init_in *in,
                        struct payload *payload)
{
    uint32_t high_flags = 0;
    const char *more = in->flags & FUSE_INIT_EXT ? take_bytes(payload, sizeof(high_flags)) : NULL;

    if (more)
        memcpy(&high_flags, more, sizeof(high_flags));
    message->init.major = in->major;
    message->init.minor = in->minor;
    message->init.max_readahead = in->max_readahead;
    message->init.flags = in->flags | (uint64_t)high_flags << 32;
}

static void decode_others(struct message *message, const union arguments *in,
                          struct payload *payload)
{
    switch (message->opcode) {
    case FUSE_OPEN:
        message->flags = (int)in->open.flags;
        break;
    case FUSE_SETATTR:
        decode_setattr(message, &in->setattr);
        break;
    case FUSE_GETXATTR:
    case FUSE_LISTXATTR:
        message->size = in->getxattr.size;
        message->text = message->opcode == FUSE_GETXATTR ? take_text(payload) : NULL;
        break;
    case FUSE_SETXATTR:
        message->size = in->setxattr.size;
        message->text = take_text(payload);
        message->data = take_bytes(payload, message->size);
        message->flags = (int)in->setxattr.flags;
        break;
    case FUSE_REMOVEXATTR:
        message->text = take_text(payload);
        break;
    case FUSE_FORGET:
        message->forget.references = in->forget.nlookup;
        break;
    case FUSE_BATCH_FORGET:
        message->forget.count = in->batch_forget.count;
        message->data =
            take_bytes(payload, (uint64_t)message->forget.count * sizeof(struct fuse_forget_one));
        break;
    case FUSE_INTERRUPT:
        message->interrupted = in->interrupt.unique;
        break;
    case FUSE_INIT:
        decode_init(message, &in->init, payload);
        break;
    default:
        break;
    }
}

static void refuse(struct message *message, const struct fuse_in_header *header)
{
    *message = (struct message){
        .opcode = OPCODE_MALFORMED, .unique = header->unique, .refused_opcode = header->opcode};
}

/* `in` has at least arguments_size() bytes. */
static void decode(struct message *message, const struct fuse_in_header *header,
                   const union arguments *in, struct payload payload)
{
    const bool is_tmpfile = header->opcode == OPCODE_TMPFILE;

    *message =
        (struct message){.opcode = is_tmpfile ? FUSE_CREATE : header->opcode,
                         .unique = header->unique,
                         .caller = {.uid = header->uid, .gid = header->gid, .thread = header->pid},
                         .node = header->nodeid,
                         .is_tmpfile = is_tmpfile};
    decode_naming(message, in, &payload);
    decode_on_handle(message, in, &payload);
    decode_others(message, in, &payload);
    if (payload.is_short)
        refuse(message, header);
}

void message_decode(struct message *message, const void *bytes, size_t size)
{
    struct payload rest = {.next = bytes, .size = size};
    const struct fuse_in_header *header = (const void *)take_bytes(&rest, sizeof(*header));
    const void *arguments = header ? take_bytes(&rest, arguments_size(header->opcode)) : NULL;

    if (!header)
        refuse(message, &(struct fuse_in_header){0});
    else if (!arguments || header->len != size)
        refuse(message, header);
    else
        decode(message, header, arguments, rest);
}

void message_decode_ring(struct message *message, const struct ring_headers *headers,
                         const void *payload, size_t room)
{
    const struct fuse_in_header *header = &headers->in;
    const size_t payload_size = headers->payload_size;

    /* Only the total length tells how much of the room for arguments has been filled. */
    if (payload_size > room ||
        header->len < sizeof(*header) + arguments_size(header->opcode) + payload_size)
        refuse(message, header);
    else
        decode(message, header, (const void *)headers->arguments,
               (struct payload){.next = payload, .size = payload_size});
}

bool message_needs_reply(const struct message *message)
{
    return message->opcode != FUSE_FORGET && message->opcode != FUSE_BATCH_FORGET &&
           message->opcode != FUSE_INTERRUPT;
}
