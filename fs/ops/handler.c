#include "fs/ops/handler.h"

#include "fs/backing/identity.h"

#include <errno.h>

/* libfuse passes a handler nothing of ours but the session's data, so the request waits here. */
static _Thread_local struct request *being_handled;

void handler_run(struct exchange *exchange, const struct fuse_buf *buffer)
{
    being_handled = &exchange->request;
    fuse_session_process_buf(exchange->request.mount->session, buffer);
}

struct request *request_keeping_identity(fuse_req_t fuse)
{
    const struct fuse_ctx *context = fuse_req_ctx(fuse);
    struct request *req = being_handled;

    req->fuse = fuse;
    req->caller.uid = context->uid;
    req->caller.gid = context->gid;
    req->caller.umask = context->umask;
    return req;
}

struct request *request_of(fuse_req_t fuse)
{
    struct request *req = request_keeping_identity(fuse);

    identity_assume(req, OWN_IDENTITY);
    return req;
}

void reply_status(struct request *req, int err)
{
    /* Programs know damage as EIO, and ENOSYS would make the kernel stop asking for good. */
    if (err == -EBADMSG)
        err = -EIO;
    else if (err == -ENOSYS)
        err = -EOPNOTSUPP;
    req->span.failed = err != 0;
    REPLY(req, fuse_reply_err, -err);
}

void reply_data(struct request *req, const void *data, ssize_t size)
{
    if (size < 0)
        reply_status(req, (int)size);
    else
        REPLY(req, fuse_reply_buf, data, (size_t)size);
}

void reply_entry(struct request *req, int err, const struct fuse_entry_param *entry)
{
    if (err)
        reply_status(req, err);
    else if (REPLY(req, fuse_reply_entry, entry) != 0 && entry->ino)
        forget_node(req, entry->ino, 1);
}

int hold_node(struct request *req, struct node *node, struct held *held)
{
    held->fd = node ? node_acquire(req, node) : -EPERM;
    held->node = held->fd < 0 ? NULL : node;
    return held->fd < 0 ? held->fd : 0;
}

int hold(struct request *req, fuse_ino_t ino, struct held *held)
{
    return hold_node(req, node_of(req, ino), held);
}

void release(struct request *req, struct held *held)
{
    if (held->node)
        node_release(req, held->node);
    held->node = NULL;
}

int present_attr(struct request *req, struct node *node, const struct backing_stat *attr,
                 struct stat *out)
{
    *out = attr->st;
    node->reported_size = (uint64_t)out->st_size;
    node->has_set_id = out->st_mode & (S_ISUID | S_ISGID);
    return inode_number_map(&req->mount->numbers, out->st_dev, &out->st_ino);
}

int make_entry(struct request *req, struct node *parent, const char *name,
               struct backing_stat *attr, struct fuse_entry_param *entry)
{
    struct node *node;
    int err = node_intern(req, parent, name, attr, &node);

    if (err)
        return err;
    *entry = (struct fuse_entry_param){
        .ino = (uintptr_t)node, .attr_timeout = CACHE_SECONDS, .entry_timeout = CACHE_SECONDS};
    err = node_translate(req, node, attr, NULL);
    if (!err)
        err = present_attr(req, node, attr, &entry->attr);
    if (err)
        node_unref(req, node, 1);
    return err;
}

int look_up(struct request *req, const struct held *parent, const char *name,
            struct fuse_entry_param *entry)
{
    struct backing_stat attr;
    int err = node_stat_child(req, parent->fd, name, &attr);

    return err ? err : make_entry(req, parent->node, name, &attr, entry);
}

void forget_node(struct request *req, fuse_ino_t ino, uint64_t count)
{
    struct node *node = node_of(req, ino);

    if (node && node != req->nodes->root)
        node_unref(req, node, count);
}
