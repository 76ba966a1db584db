#include "fs/backing/identity.h"
#include "fs/ops/caller.h"
#include "fs/ops/ops.h"

#include <errno.h>

/* Linux keeps the errnos from here on for itself, but NFS and others let some of them out. */
#define FIRST_INTERNAL_ERRNO 512
#define INTERNAL_ENOTSUPP    524

/*
 * It is answered whatever it was meant to be, since the kernel ignores a reply that nobody
 * awaits.
 */
static int op_malformed(struct operation *op)
{
    log_line(LOG_ERR,
             "the kernel has sent a malformed request with opcode %u; its caller gets an I/O error",
             op->in.refused_opcode);
    return -EIO;
}

static int op_interrupt(struct operation *op)
{
    op->mount->interrupted[op->in.interrupted % INTERRUPT_PLACES] = op->in.interrupted;
    return 0;
}

bool operation_is_abandoned(const struct operation *op)
{
    return op->mount->is_stopping ||
           op->mount->interrupted[op->in.unique % INTERRUPT_PLACES] == op->in.unique;
}

/* Without a handler for them, the kernel keeps file locks and checks access by itself. */
static const struct route {
    handler *handle;
    bool
        is_follow_up; /* it is about what the kernel has got already, so anyone may be its caller */
} routes[] = {
    [FUSE_BATCH_FORGET] = {op_batch_forget, true},
    [FUSE_COPY_FILE_RANGE] = {op_copy_file_range, true},
    [FUSE_CREATE] = {op_create, false},
    [FUSE_FALLOCATE] = {op_fallocate, true},
    [FUSE_FLUSH] = {op_flush, true},
    [FUSE_FORGET] = {op_forget, true},
    [FUSE_FSYNC] = {op_fsync, true},
    [FUSE_FSYNCDIR] = {op_fsyncdir, true},
    [FUSE_GETATTR] = {op_getattr, false},
    [FUSE_GETXATTR] = {op_getxattr, false},
    [FUSE_INTERRUPT] = {op_interrupt, true},
    [FUSE_IOCTL] = {op_ioctl, true},
    [FUSE_LINK] = {op_link, false},
    [FUSE_LISTXATTR] = {op_listxattr, false},
    [FUSE_LOOKUP] = {op_lookup, false},
    [FUSE_LSEEK] = {op_lseek, true},
    [FUSE_MKDIR] = {op_make, false},
    [FUSE_MKNOD] = {op_make, false},
    [FUSE_OPEN] = {op_open, false},
    [FUSE_OPENDIR] = {op_opendir, false},
    [FUSE_READ] = {op_read, true},
    [FUSE_READDIR] = {op_readdir, true},
    [FUSE_READDIRPLUS] = {op_readdir, true},
    [FUSE_READLINK] = {op_readlink, false},
    [FUSE_RELEASE] = {op_release, true},
    [FUSE_RELEASEDIR] = {op_releasedir, true},
    [FUSE_REMOVEXATTR] = {op_change_xattr, false},
    [FUSE_RENAME] = {op_rename, false},
    [FUSE_RENAME2] = {op_rename, false},
    [FUSE_RMDIR] = {op_remove, false},
    [FUSE_SETATTR] = {op_setattr, false},
    [FUSE_SETXATTR] = {op_change_xattr, false},
    [FUSE_STATFS] = {op_statfs, false},
    [FUSE_SYMLINK] = {op_make, false},
    [FUSE_UNLINK] = {op_remove, false},
    [FUSE_WRITE] = {op_write, true},
    [OPCODE_MALFORMED] = {op_malformed, true},
};

/* What the caller is told, if a handler returns `err`. */
static int error_for_caller(int err)
{
    /* Programs know damage as EIO. */
    if (err == -EBADMSG)
        return -EIO;
    /* ENOSYS would make the kernel stop asking for good. */
    if (err == -ENOSYS || err == -INTERNAL_ENOTSUPP)
        return -EOPNOTSUPP;
    /* The kernel would reject the reply, and over io_uring it would not even tell us. */
    if (err <= -FIRST_INTERNAL_ERRNO || err > 0) {
        log_line(LOG_ERR,
                 "a request failed with errno %d, which FUSE cannot pass on; its caller "
                 "gets an I/O error",
                 -err);
        return -EIO;
    }
    return err;
}

/* Under allow_root the kernel lets everyone in, and leaves it to us to keep the others out. */
static int follow(const struct route *route, struct operation *op)
{
    if (op->mount->options.allow_root && !route->is_follow_up && !caller_is(op, op->mount->uid))
        return -EACCES;
    /* A write sets the identity itself, so that a run of them switches once. */
    if (op->in.opcode != FUSE_WRITE)
        identity_assume(op->req, OWN_IDENTITY);
    return error_for_caller(route->handle(op));
}

/*
 * What df and the way to the statistics ask of the root. df opens the directory, and reads
 * nothing.
 */
static bool only_looks_at_root(const struct operation *op)
{
    switch (op->in.opcode) {
    case FUSE_GETATTR:
    case FUSE_GETXATTR:
    case FUSE_OPENDIR:
    case FUSE_RELEASEDIR:
        return true;
    default:
        return op->in.name && names_control(op->req, op->in.node, op->in.name);
    }
}

/* Watching the statistics or the free space must not keep a mount unlocked. */
static bool is_use(const struct operation *op)
{
    const struct message *in = &op->in;

    if (is_control(in->node) || !message_needs_reply(in) || in->opcode == FUSE_STATFS)
        return false;
    return in->node != FUSE_ROOT_ID || !only_looks_at_root(op);
}

void dispatch(struct operation *op)
{
    const uint32_t opcode = op->in.opcode;
    const bool counts_as_use = op->mount->options.idle_s && is_use(op);

    if (counts_as_use)
        idleness_begin_use(&op->mount->idle);
    reply_clear(&op->out);
    op->out.error =
        opcode < COUNT_OF(routes) && routes[opcode].handle ? follow(&routes[opcode], op) : -ENOSYS;
    op->req->span.failed |= op->out.error != 0;
    if (counts_as_use)
        idleness_end_use(&op->mount->idle);
    if (op->mount->options.debug)
        log_line(LOG_DEBUG, "request %ju: opcode %u from thread %u, error %d",
                 (uintmax_t)op->in.unique, opcode, op->in.caller.thread, -op->out.error);
}
