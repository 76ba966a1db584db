#include "fs/ops/operation.h"

#include <errno.h>

int hold_node(struct request *req, struct node *node, struct held *held)
{
    held->fd = node ? node_acquire(req, node) : -EPERM;
    held->node = held->fd < 0 ? NULL : node;
    held->is_borrowed = false;
    return held->fd < 0 ? held->fd : 0;
}

int hold(struct request *req, uint64_t ino, struct held *held)
{
    return hold_node(req, node_of(req, ino), held);
}

int hold_briefly(struct request *req, uint64_t ino, struct held *held)
{
    struct node *node = node_of(req, ino);

    *held = (struct held){node, node ? node_borrow_fd(req, node) : -1, .is_borrowed = true};
    return held->fd >= 0 ? 0 : hold_node(req, node, held);
}

void release(struct request *req, struct held *held)
{
    if (held->node && held->is_borrowed)
        node_close(req, held->node);
    else if (held->node)
        node_release(req, held->node);
    held->node = NULL;
}

int present_attr(struct operation *op, struct node *node, const struct backing_stat *attr,
                 struct stat *out)
{
    *out = attr->st;
    node->reported_size = (uint64_t)out->st_size;
    node->has_set_id = out->st_mode & (S_ISUID | S_ISGID);
    return inode_number_map(&op->mount->numbers, out->st_dev, &out->st_ino);
}

int present_entry(struct operation *op, struct node *node, const struct backing_stat *attr,
                  struct entry *entry)
{
    const int err = present_attr(op, node, attr, &entry->attr);

    entry->node = (uintptr_t)node;
    entry->valid_s = CACHE_SECONDS;
    if (err)
        node_unref(op->req, node, 1);
    return err;
}

int look_up(struct operation *op, const struct held *parent, const char *name, struct entry *entry)
{
    struct backing_stat attr;
    struct node *node;
    int err = node_stat_child(op->req, parent->fd, name, &attr);

    if (!err)
        err = node_intern(op->req, parent->node, name, &attr, &node);
    if (err)
        return err;
    err = node_translate(op->req, node, &attr, NULL);
    if (err)
        node_unref(op->req, node, 1);
    return err ? err : present_entry(op, node, &attr, entry);
}

void forget_node(struct request *req, uint64_t ino, uint64_t count)
{
    struct node *node = node_of(req, ino);

    if (node && node != req->nodes->root)
        node_unref(req, node, count);
}
