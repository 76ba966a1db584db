#include "fs/ops/set_id.h"

#include "fs/ops/caller.h"
#include "fs/ops/page_cache.h"

#include <errno.h>

/* Without the group's right to execute, set-group-id stays for the members of the group. */
mode_t set_id_droppable(struct operation *op, const struct stat *attr)
{
    const mode_t mode = S_ISDIR(attr->st_mode) ? 0 : attr->st_mode;
    const bool loses_group =
        (mode & S_ISGID) && ((mode & S_IXGRP) || !caller_may_keep_set_gid(op, attr->st_gid));

    return (mode & S_ISUID) | (loses_group ? S_ISGID : 0);
}

int set_id_clear(struct request *req, int fd, mode_t mode, mode_t bits)
{
    const int err = bits ? backing_chmod(req, fd, mode & ~bits) : 0;

    /* A daemon that may not change the mode has no privilege for the source to spare. */
    return err == -EPERM ? 0 : err;
}

int set_id_after_acl(struct operation *op, int fd)
{
    struct backing_stat attr;
    const int err = backing_stat(op->req, fd, "", &attr);

    if (err || !(attr.st.st_mode & S_ISGID) || caller_may_keep_set_gid(op, attr.st.st_gid))
        return err;
    return backing_chmod(op->req, fd, attr.st.st_mode & ~(mode_t)S_ISGID);
}

static int drop_from(struct operation *op, int fd)
{
    struct backing_stat attr;
    const int err = backing_stat(op->req, fd, "", &attr);

    return err ? err : set_id_clear(op->req, fd, attr.st.st_mode, set_id_droppable(op, &attr.st));
}

int set_id_drop(struct operation *op, uint64_t ino)
{
    struct node_change change;
    struct held target;
    int err = hold(op->req, ino, &target);

    if (!err)
        err = node_begin_change(op->req, target.node, &change);
    if (!err) {
        err = drop_from(op, target.fd);
        node_end_change(op->req, target.node, &change);
        page_cache_expire_attributes(op, ino);
    }
    release(op->req, &target);
    return err;
}
