/* Adding, removing and moving the names of existing inodes. */
#include "fs/ops/caller.h"
#include "fs/ops/durability.h"
#include "fs/ops/ops.h"
#include "fs/ops/policy.h"

#include <errno.h>
#include <stdio.h>

#define NOTICEABLE_BYTES 65536
#define NOTICEABLE_SHARE 16 /* of the free space */

/* A name that is about to change. Holding its inode keeps that reachable, and its number taken. */
struct place {
    const char *name;
    struct held directory;
    struct held occupant; /* not held if there is none, or if the kernel does not know it */
    struct backing_stat attr;
};

/* Always pair with leave_place(). */
static int find_place(struct request *req, fuse_ino_t parent, const char *name, struct place *place)
{
    struct node *node;
    int err;

    *place = (struct place){.name = name};
    if (names_control(req, parent, name))
        return -EPERM;
    err = hold(req, parent, &place->directory);
    if (!err)
        err = node_stat_child(req, place->directory.fd, name, &place->attr);
    if (err)
        return err == -ENOENT ? 0 : err;
    node = node_find(req->nodes, &place->attr);
    if (!node)
        return 0;
    node_add_name(req, node, place->directory.node, name);
    err = hold_node(req, node, &place->occupant);
    node_unref(req, node, 1);
    return err;
}

static void leave_place(struct request *req, struct place *place)
{
    release(req, &place->occupant);
    release(req, &place->directory);
}

/* Whether the space of a deleted file is likely to be needed before the kernel forgets it. */
static bool is_space_wanted(struct request *req, const struct place *place)
{
    const uint64_t occupied = (uint64_t)place->attr.st.st_blocks * S_BLKSIZE;
    struct statvfs filesystem;

    return S_ISREG(place->attr.st.st_mode) && occupied >= NOTICEABLE_BYTES &&
           backing_statvfs(req, place->occupant.fd, &filesystem) == 0 &&
           occupied > filesystem.f_bavail * filesystem.f_frsize / NOTICEABLE_SHARE;
}

static void note_removal(struct request *req, const struct place *place)
{
    struct node *node = place->occupant.node;
    struct backing_stat attr;

    if (!node)
        return;
    node_remove_name(req, node, place->directory.node, place->name);
    if (S_ISDIR(node->type) || place->attr.st.st_nlink == 1 ||
        (backing_stat(req, place->occupant.fd, "", &attr) == 0 && attr.st.st_nlink == 0))
        node_mark_deleted(req->nodes, node, is_space_wanted(req, place));
}

static void note_move(struct request *req, const struct place *from, const struct place *to)
{
    if (!from->occupant.node)
        return;
    node_remove_name(req, from->occupant.node, from->directory.node, from->name);
    node_add_name(req, from->occupant.node, to->directory.node, to->name);
}

/* A directory that looks empty may hold a half-made one. True if the caller should try again. */
static bool clears_the_way(struct request *req, int err, const struct place *place)
{
    return err == -ENOTEMPTY && place->occupant.node &&
           directory_drop_half_made(req, &req->mount->store.source, place->occupant.fd);
}

static int remove_name(struct request *req, fuse_ino_t parent, const char *name, int flags)
{
    struct place place;
    int err = find_place(req, parent, name, &place);

    if (!err)
        err = backing_unlink(req, place.directory.fd, name, flags);
    if (clears_the_way(req, err, &place))
        err = backing_unlink(req, place.directory.fd, name, flags);
    if (!err) {
        note_removal(req, &place);
        err = durability_after_naming(req, &place.directory);
    }
    leave_place(req, &place);
    return err;
}

static void op_unlink(fuse_req_t fuse, fuse_ino_t parent, const char *name)
{
    struct request *req = request_of(fuse);

    reply_status(req, remove_name(req, parent, name, 0));
}

static void op_rmdir(fuse_req_t fuse, fuse_ino_t parent, const char *name)
{
    struct request *req = request_of(fuse);

    reply_status(req, remove_name(req, parent, name, AT_REMOVEDIR));
}

static int check_move(struct request *req, const struct place *from, const struct place *to)
{
    int guarded = policy_guards_move(req, &from->directory, &to->directory);

    if (guarded <= 0)
        return guarded;
    return from->occupant.node ? policy_admit(req, from->occupant.fd) : -ESTALE;
}

static int move(struct request *req, const struct place *from, const struct place *to,
                unsigned flags)
{
    int err = check_move(req, from, to);

    if (!err && (flags & RENAME_EXCHANGE))
        err = check_move(req, to, from);
    if (!err)
        err =
            backing_rename(req, from->directory.fd, from->name, to->directory.fd, to->name, flags);
    /* Renaming one link of a file onto another changes nothing. */
    if (err || from->occupant.node == to->occupant.node)
        return err;
    if (flags & RENAME_EXCHANGE)
        note_move(req, to, from);
    else
        note_removal(req, to);
    note_move(req, from, to);
    return 0;
}

static void op_rename(fuse_req_t fuse, fuse_ino_t parent, const char *name, fuse_ino_t new_parent,
                      const char *new_name, unsigned flags)
{
    struct request *req = request_of(fuse);
    struct place from, to = {0};
    int err = find_place(req, parent, name, &from);

    if (!err)
        err = find_place(req, new_parent, new_name, &to);
    caller_become_if_local(req);
    if (!err)
        err = move(req, &from, &to, flags);
    if (clears_the_way(req, err, &to))
        err = move(req, &from, &to, flags);
    if (!err)
        err = durability_after_naming(req, &to.directory);
    if (!err && parent != new_parent)
        err = durability_after_naming(req, &from.directory);
    leave_place(req, &to);
    leave_place(req, &from);
    reply_status(req, err);
}

/* The request does not say which name is being linked, so the one last seen stands for it. */
static int check_link(struct request *req, const struct held *file, const struct held *directory)
{
    struct node *parent = node_parent(req->nodes, file->node);
    struct held origin;
    int guarded;

    hold_node(req, parent, &origin);
    guarded = policy_guards_move(req, &origin, directory);
    release(req, &origin);
    if (parent)
        node_unref(req, parent, 1);
    return guarded <= 0 ? guarded : policy_admit(req, file->fd);
}

static void op_link(fuse_req_t fuse, fuse_ino_t ino, fuse_ino_t parent, const char *name)
{
    struct request *req = request_of(fuse);
    struct held file, directory = {0};
    struct fuse_entry_param entry;
    struct backing_stat attr;
    int err = hold(req, ino, &file);

    if (!err)
        err = hold(req, parent, &directory);
    if (!err)
        err = check_link(req, &file, &directory);
    caller_become_if_local(req);
    if (!err)
        err = backing_link(req, file.fd, directory.fd, name);
    /* From its first name on, a file of O_TMPFILE follows its directory's policy. */
    if (!err && backing_stat(req, file.fd, "", &attr) == 0 && attr.st.st_nlink == 1)
        file.node->is_kept_plain = false;
    if (!err)
        err = durability_after_naming(req, &directory);
    if (!err)
        err = look_up(req, &directory, name, &entry);
    release(req, &directory);
    release(req, &file);
    reply_entry(req, err, &entry);
}

void names_register(struct fuse_lowlevel_ops *ops)
{
    ops->link = op_link;
    ops->unlink = op_unlink;
    ops->rmdir = op_rmdir;
    ops->rename = op_rename;
}
