/* Adding, removing and moving the names of existing inodes. */
#include "fs/ops/ops.h"
#include "fs/ops/policy.h"

#include <errno.h>
#include <stdio.h>

#define NOTICEABLE_BYTES 65536
#define NOTICEABLE_SHARE 16 /* of the free space */

/*
 * A name that is about to change. Holding what it names keeps that reachable, and its number taken.
 */
struct place {
    const char *name;
    struct held directory;
    struct held occupant; /* not held if there is none, or if the kernel does not know it */
    struct backing_stat attr;
};

/* Always pair with leave_place(). */
static int find_place(struct mount *mount, fuse_ino_t parent, const char *name, struct place *place)
{
    struct node *node;
    int err;

    *place = (struct place){.name = name};
    if (names_control(mount, parent, name))
        return -EPERM;
    err = hold(mount, parent, &place->directory);
    if (!err)
        err = node_stat_child(&mount->nodes, place->directory.fd, name, &place->attr);
    if (err)
        return err == -ENOENT ? 0 : err;
    node = node_find(&mount->nodes, &place->attr);
    if (!node)
        return 0;
    node_add_name(&mount->nodes, node, place->directory.node, name);
    err = hold_node(mount, node, &place->occupant);
    node_unref(&mount->nodes, node, 1);
    return err;
}

static void leave_place(struct mount *mount, struct place *place)
{
    release(mount, &place->occupant);
    release(mount, &place->directory);
}

/*
 * Whether someone is likely to need the space of a deleted file before the kernel has forgotten it.
 */
static bool is_space_wanted(const struct place *place)
{
    const uint64_t occupied = (uint64_t)place->attr.st.st_blocks * S_BLKSIZE;
    struct statvfs filesystem;

    return S_ISREG(place->attr.st.st_mode) && occupied >= NOTICEABLE_BYTES &&
           backing_statvfs(place->occupant.fd, &filesystem) == 0 &&
           occupied > filesystem.f_bavail * filesystem.f_frsize / NOTICEABLE_SHARE;
}

static void note_removal(struct mount *mount, const struct place *place)
{
    struct node *node = place->occupant.node;
    struct backing_stat attr;

    if (!node)
        return;
    node_remove_name(&mount->nodes, node, place->directory.node, place->name);
    if (S_ISDIR(node->type) || place->attr.st.st_nlink == 1 ||
        (backing_stat(place->occupant.fd, "", &attr) == 0 && attr.st.st_nlink == 0))
        node_mark_deleted(&mount->nodes, node, is_space_wanted(place));
}

static void note_move(struct mount *mount, const struct place *from, const struct place *to)
{
    if (!from->occupant.node)
        return;
    node_remove_name(&mount->nodes, from->occupant.node, from->directory.node, from->name);
    node_add_name(&mount->nodes, from->occupant.node, to->directory.node, to->name);
}

static int remove_name(struct mount *mount, fuse_ino_t parent, const char *name, int flags)
{
    struct place place;
    int err = find_place(mount, parent, name, &place);

    if (!err)
        err = backing_unlink(place.directory.fd, name, flags);
    if (!err)
        note_removal(mount, &place);
    leave_place(mount, &place);
    return err;
}

void op_unlink(fuse_req_t req, fuse_ino_t parent, const char *name)
{
    reply_status(req, remove_name(mount_of(req), parent, name, 0));
}

void op_rmdir(fuse_req_t req, fuse_ino_t parent, const char *name)
{
    reply_status(req, remove_name(mount_of(req), parent, name, AT_REMOVEDIR));
}

static int check_move(const struct mount *mount, const struct place *from, const struct place *to)
{
    int guarded = policy_guards_move(mount, &from->directory, &to->directory);

    if (guarded <= 0)
        return guarded;
    return from->occupant.node ? policy_admit(mount, from->occupant.fd) : -ESTALE;
}

static int move(struct mount *mount, const struct place *from, const struct place *to,
                unsigned flags)
{
    int err = check_move(mount, from, to);

    if (!err && (flags & RENAME_EXCHANGE))
        err = check_move(mount, to, from);
    if (!err)
        err = backing_rename(from->directory.fd, from->name, to->directory.fd, to->name, flags);
    /* Renaming one link of a file onto another changes nothing. */
    if (err || from->occupant.node == to->occupant.node)
        return err;
    if (flags & RENAME_EXCHANGE)
        note_move(mount, to, from);
    else
        note_removal(mount, to);
    note_move(mount, from, to);
    return 0;
}

void op_rename(fuse_req_t req, fuse_ino_t parent, const char *name, fuse_ino_t new_parent,
               const char *new_name, unsigned flags)
{
    struct mount *mount = mount_of(req);
    struct place from, to = {0};
    int err = find_place(mount, parent, name, &from);

    if (!err)
        err = find_place(mount, new_parent, new_name, &to);
    if (!err)
        err = move(mount, &from, &to, flags);
    leave_place(mount, &to);
    leave_place(mount, &from);
    reply_status(req, err);
}

/* The request does not say which name is being linked, so the one last seen stands for it. */
static int check_link(struct mount *mount, const struct held *file, const struct held *directory)
{
    struct node *parent = node_parent(&mount->nodes, file->node);
    struct held origin;
    int guarded;

    hold_node(mount, parent, &origin);
    guarded = policy_guards_move(mount, &origin, directory);
    release(mount, &origin);
    if (parent)
        node_unref(&mount->nodes, parent, 1);
    return guarded <= 0 ? guarded : policy_admit(mount, file->fd);
}

void op_link(fuse_req_t req, fuse_ino_t ino, fuse_ino_t parent, const char *name)
{
    struct mount *mount = mount_of(req);
    struct held file, directory = {0};
    struct fuse_entry_param entry;
    int err = hold(mount, ino, &file);

    if (!err)
        err = hold(mount, parent, &directory);
    if (!err)
        err = check_link(mount, &file, &directory);
    if (!err)
        err = backing_link(file.fd, directory.fd, name);
    if (!err)
        err = look_up(mount, &directory, name, &entry);
    release(mount, &directory);
    release(mount, &file);
    reply_entry(req, err, &entry);
}
