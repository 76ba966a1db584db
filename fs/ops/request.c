#include "fs/ops/request.h"

#include "fs/mount/requests.h"

#include <errno.h>

static _Thread_local uint64_t reply_started;

void reply_begin(void)
{
    reply_started = request_replying();
}

int reply_end(int result)
{
    prof_leave(PROF_FUSE, reply_started);
    return result;
}

void reply_status(fuse_req_t req, int err)
{
    /* Programs know damage as EIO, and ENOSYS would make the kernel stop asking for good. */
    if (err == -EBADMSG)
        err = -EIO;
    else if (err == -ENOSYS)
        err = -EOPNOTSUPP;
    prof_span.failed = err != 0;
    REPLY(fuse_reply_err(req, -err));
}

void reply_data(fuse_req_t req, const void *data, ssize_t size)
{
    if (size < 0)
        reply_status(req, (int)size);
    else
        REPLY(fuse_reply_buf(req, data, (size_t)size));
}

void reply_entry(fuse_req_t req, int err, const struct fuse_entry_param *entry)
{
    struct mount *mount = mount_of(req);

    if (err)
        reply_status(req, err);
    else if (REPLY(fuse_reply_entry(req, entry)) != 0 && entry->ino)
        forget_node(mount, entry->ino, 1);
}

int hold_node(struct mount *mount, struct node *node, struct held *held)
{
    held->fd = node ? node_acquire(&mount->nodes, node) : -EPERM;
    held->node = held->fd < 0 ? NULL : node;
    return held->fd < 0 ? held->fd : 0;
}

int hold(struct mount *mount, fuse_ino_t ino, struct held *held)
{
    return hold_node(mount, node_of(mount, ino), held);
}

void release(struct mount *mount, struct held *held)
{
    if (held->node)
        node_release(&mount->nodes, held->node);
    held->node = NULL;
}

int present_attr(struct mount *mount, struct node *node, const struct backing_stat *attr,
                 struct stat *out)
{
    *out = attr->st;
    node->reported_size = (uint64_t)out->st_size;
    node->has_set_id = out->st_mode & (S_ISUID | S_ISGID);
    return inode_number_map(&mount->numbers, out->st_dev, &out->st_ino);
}

int make_entry(struct mount *mount, struct node *parent, const char *name,
               struct backing_stat *attr, struct fuse_entry_param *entry)
{
    struct node *node;
    int err = node_intern(&mount->nodes, parent, name, attr, &node);

    if (err)
        return err;
    *entry = (struct fuse_entry_param){
        .ino = (uintptr_t)node, .attr_timeout = CACHE_SECONDS, .entry_timeout = CACHE_SECONDS};
    err = node_translate(&mount->nodes, node, attr, NULL);
    if (!err)
        err = present_attr(mount, node, attr, &entry->attr);
    if (err)
        node_unref(&mount->nodes, node, 1);
    return err;
}

int look_up(struct mount *mount, const struct held *parent, const char *name,
            struct fuse_entry_param *entry)
{
    struct backing_stat attr;
    int err = node_stat_child(&mount->nodes, parent->fd, name, &attr);

    return err ? err : make_entry(mount, parent->node, name, &attr, entry);
}

void forget_node(struct mount *mount, fuse_ino_t ino, uint64_t count)
{
    struct node *node = node_of(mount, ino);

    if (node && node != mount->nodes.root)
        node_unref(&mount->nodes, node, count);
}
