#include "fs/ops/operation.h"

#include "fs/backing/identity.h"
#include "fs/ops/caller.h"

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

struct directory held_directory(const struct request *req, const struct held *held)
{
    return node_directory(req, held->node, held->fd);
}

int look_up_as(struct operation *op, const struct held *parent, const struct name *name,
               struct entry *entry)
{
    struct backing_stat attr;
    struct node *node;
    int err = node_stat_child(op->req, parent->fd, name->stored, &attr);

    if (!err)
        err = node_intern(op->req, parent->node, name, &attr, &node);
    if (err)
        return err;
    err = node_translate(op->req, node, &attr, NULL);
    if (err)
        node_unref(op->req, node, 1);
    return err ? err : present_entry(op, node, &attr, entry);
}

static int find_and_look_up(struct operation *op, const struct held *parent, const char *shown,
                            struct entry *entry)
{
    const struct directory directory = held_directory(op->req, parent);
    struct name name;
    int err;

    /* A name can leave an old key between the two steps, but it never goes back. */
    do {
        err = name_find(op->req, &directory, shown, &name);
        if (err)
            return err;
        err = look_up_as(op, parent, &name, entry);
    } while (err == -ENOENT && name.key_age);
    return err;
}

int look_up(struct operation *op, const struct held *parent, const char *shown, struct entry *entry)
{
    const struct directory directory = held_directory(op->req, parent);
    const int err = find_and_look_up(op, parent, shown, entry);

    if (err != -ENOENT && err != -ENAMETOOLONG)
        return err;
    directory_survey(op->req, &directory);
    return directory_has_variants(&directory) ? find_and_look_up(op, parent, shown, entry) : err;
}

int prepare_name(struct operation *op, const struct held *directory, const char *shown,
                 struct name *name)
{
    const struct directory in = held_directory(op->req, directory);
    const struct identity before = op->req->identity;
    int err;

    if (source_hides_names(in.source))
        caller_become_if_local(op);
    err = name_prepare(op->req, &in, shown, name);
    identity_assume(op->req, before);
    return err;
}

void tidy_name(struct operation *op, const struct held *directory, const struct name *name)
{
    const struct directory in = held_directory(op->req, directory);

    name_tidy(op->req, &in, name);
}

void forget_node(struct request *req, uint64_t ino, uint64_t count)
{
    struct node *node = node_of(req, ino);

    if (node && node != req->nodes->root)
        node_unref(req, node, count);
}
