/* Adding, removing and moving the names of existing inodes. */
#include "fs/ops/caller.h"
#include "fs/ops/durability.h"
#include "fs/ops/ops.h"
#include "fs/ops/policy.h"
#include "fs/ops/rotation.h"

#include <errno.h>
#include <stdio.h>

#define NOTICEABLE_BYTES 65536
#define NOTICEABLE_SHARE 16 /* of the free space */

/* A name that is about to change. Holding its inode keeps that reachable, and its number taken. */
struct place {
    struct name name;
    struct held directory;
    struct held occupant; /* not held if there is none, or if the kernel does not know it */
    struct backing_stat attr;
};

/* Due for every name that a request will change, before any of them is found. */
static int settle_twins(struct operation *op, uint64_t parent, const char *shown)
{
    struct directory directory;
    struct held held;
    int err;

    if (!source_hides_names(&op->mount->store.source))
        return 0;
    err = hold(op->req, parent, &held);
    if (err)
        return err;
    directory = held_directory(op->req, &held);
    err = name_settle_twins(op->req, &directory, shown);
    release(op->req, &held);
    return err;
}

/* Always pair with leave_place(). `is_target` if something is to be given the name. */
static int find_place(struct operation *op, uint64_t parent, const char *shown, bool is_target,
                      struct place *place)
{
    struct request *req = op->req;
    struct directory directory;
    struct node *node;
    int err;

    *place = (struct place){0};
    err = names_control(req, parent, shown) ? -EPERM : hold(req, parent, &place->directory);
    if (err)
        return err;
    directory = held_directory(req, &place->directory);
    err = is_target ? prepare_name(op, &place->directory, shown, &place->name)
                    : name_find(req, &directory, shown, &place->name);
    if (err)
        return err;
    err = node_stat_child(req, place->directory.fd, place->name.stored, &place->attr);
    if (err)
        return err == -ENOENT ? 0 : err;
    node = node_find(req->nodes, &place->attr);
    if (!node)
        return 0;
    node_add_name(req, node, place->directory.node, &place->name);
    err = hold_node(req, node, &place->occupant);
    node_unref(req, node, 1);
    return err;
}

static void leave_place(struct operation *op, struct place *place)
{
    if (place->directory.node)
        tidy_name(op, &place->directory, &place->name);
    release(op->req, &place->occupant);
    release(op->req, &place->directory);
}

/* Due before the occupant loses the name, after which its format may be out of reach. */
static int note_vacancy(struct operation *op, const struct place *place)
{
    return policy_note_vacancy(op, place->directory.node, place->name.shown, place->occupant.node,
                               &place->attr);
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

/*
 * Whether a sync tool may have copied an entry of this directory, or one of the directories
 * above.
 */
static bool may_have_been_copied(struct request *req, struct node *directory)
{
    struct node *parent;
    struct held held;
    bool has_copies = hold_node(req, directory, &held) != 0;

    if (!has_copies) {
        const struct directory names = held_directory(req, &held);

        has_copies = directory_has_copies(req, &names);
        release(req, &held);
    }
    if (has_copies || directory == req->nodes->root)
        return has_copies;
    parent = node_parent(req->nodes, directory);
    has_copies = !parent || may_have_been_copied(req, parent);
    if (parent)
        node_unref(req, parent, 1);
    return has_copies;
}

/* A copy of the link would need the same target. */
static void free_long_target(struct request *req, const struct place *place)
{
    const struct directory directory = held_directory(req, &place->directory);

    if (target_is_long(directory.source, place->attr.st.st_size) &&
        !may_have_been_copied(req, place->directory.node))
        target_release(req, &directory, place->occupant.fd);
}

static void note_removal(struct request *req, const struct place *place)
{
    struct node *node = place->occupant.node;
    struct backing_stat attr;

    if (!node)
        return;
    node_remove_name(req, node, place->directory.node, place->name.stored);
    if (!S_ISDIR(node->type) && place->attr.st.st_nlink > 1 &&
        (backing_stat(req, place->occupant.fd, "", &attr) != 0 || attr.st.st_nlink > 0))
        return;
    if (S_ISLNK(node->type))
        free_long_target(req, place);
    node_mark_deleted(req->nodes, node, is_space_wanted(req, place));
}

static void note_move(struct request *req, const struct place *from, const struct place *to)
{
    if (!from->occupant.node)
        return;
    node_remove_name(req, from->occupant.node, from->directory.node, from->name.stored);
    node_add_name(req, from->occupant.node, to->directory.node, &to->name);
}

/* A directory that looks empty may hold what is not shown. True if the caller should try again. */
static bool clears_the_way(struct operation *op, int err, const struct place *place)
{
    struct directory directory;

    if ((err != -ENOTEMPTY && err != -EEXIST) || !place->occupant.node ||
        !S_ISDIR(place->occupant.node->type) || (op->in.flags & RENAME_NOREPLACE))
        return false;
    directory = held_directory(op->req, &place->occupant);
    return source_hides_names(directory.source)
               ? directory_clear(op->req, &directory) == 0
               : directory_drop_half_made(op->req, directory.source, directory.fd);
}

int op_remove(struct operation *op)
{
    const int flags = op->in.opcode == FUSE_RMDIR ? AT_REMOVEDIR : 0;
    struct place place = {0};
    int err = settle_twins(op, op->in.node, op->in.name);

    if (!err)
        err = find_place(op, op->in.node, op->in.name, false, &place);
    if (!err)
        err = note_vacancy(op, &place);
    if (!err)
        err = backing_unlink(op->req, place.directory.fd, place.name.stored, flags);
    if (clears_the_way(op, err, &place))
        err = backing_unlink(op->req, place.directory.fd, place.name.stored, flags);
    if (!err) {
        note_removal(op->req, &place);
        err = durability_after_naming(op, &place.directory);
    }
    leave_place(op, &place);
    return err;
}

static int check_move(struct operation *op, const struct place *from, const struct place *to)
{
    int guarded = policy_guards_move(op, &from->directory, &to->directory);

    if (guarded <= 0)
        return guarded;
    return from->occupant.node ? policy_admit(op, from->occupant.fd) : -ESTALE;
}

/* What replaces an encrypted file is encrypted first. */
static int prepare_successor(struct operation *op, const struct place *from, const struct place *to)
{
    if (!policy_was_encrypted(op, to->directory.node, to->name.shown))
        return 0;
    return from->occupant.node ? policy_encrypt_successor(op, from->occupant.node) : -ESTALE;
}

static int move(struct operation *op, const struct place *from, const struct place *to,
                unsigned flags)
{
    int err = check_move(op, from, to);

    if (!err && (flags & RENAME_EXCHANGE))
        err = check_move(op, to, from);
    if (!err)
        err = note_vacancy(op, from);
    if (!err)
        err = note_vacancy(op, to);
    if (!err)
        err = prepare_successor(op, from, to);
    if (!err && (flags & RENAME_EXCHANGE))
        err = prepare_successor(op, to, from);
    if (err)
        return err;
    if (to->occupant.node)
        durability_before_replacing(op, from->occupant.node);
    rotation_begin_move(op);
    err = backing_rename(op->req, from->directory.fd, from->name.stored, to->directory.fd,
                         to->name.stored, flags);
    rotation_end_move(op, &from->occupant, flags & RENAME_EXCHANGE ? &to->occupant : NULL);
    /* Renaming one link of a file onto another changes nothing. */
    if (err || from->occupant.node == to->occupant.node)
        return err;
    if (flags & RENAME_EXCHANGE)
        note_move(op->req, to, from);
    else
        note_removal(op->req, to);
    note_move(op->req, from, to);
    return 0;
}

int op_rename(struct operation *op)
{
    const unsigned flags = (unsigned)op->in.flags;
    struct place from = {0}, to = {0};
    int err = settle_twins(op, op->in.node, op->in.name);

    if (!err)
        err = settle_twins(op, op->in.other.node, op->in.other.name);
    if (!err)
        err = find_place(op, op->in.node, op->in.name, false, &from);
    if (!err)
        err = find_place(op, op->in.other.node, op->in.other.name, true, &to);
    caller_become_if_local(op);
    if (!err)
        err = move(op, &from, &to, flags);
    if (clears_the_way(op, err, &to))
        err = move(op, &from, &to, flags);
    if (!err)
        err = durability_after_naming(op, &to.directory);
    if (!err && from.directory.node != to.directory.node)
        err = durability_after_naming(op, &from.directory);
    leave_place(op, &to);
    leave_place(op, &from);
    return err;
}

/* The request does not say which name is being linked, so the one last seen stands for it. */
static int check_link(struct operation *op, const struct held *file, const struct held *directory)
{
    struct node *parent = node_parent(op->req->nodes, file->node);
    struct held origin;
    int guarded;

    hold_node(op->req, parent, &origin);
    guarded = policy_guards_move(op, &origin, directory);
    release(op->req, &origin);
    if (parent)
        node_unref(op->req, parent, 1);
    return guarded <= 0 ? guarded : policy_admit(op, file->fd);
}

int op_link(struct operation *op)
{
    struct held file, directory = {0};
    struct name name;
    struct entry entry;
    struct backing_stat attr;
    int err = hold(op->req, op->in.other.node, &file);

    if (!err)
        err = hold(op->req, op->in.node, &directory);
    if (!err)
        err = check_link(op, &file, &directory);
    caller_become_if_local(op);
    if (!err && policy_was_encrypted(op, directory.node, op->in.name))
        err = policy_encrypt_successor(op, file.node);
    if (!err)
        err = prepare_name(op, &directory, op->in.name, &name);
    if (!err) {
        rotation_begin_move(op);
        err = backing_link(op->req, file.fd, directory.fd, name.stored);
        rotation_end_move(op, &file, NULL);
        tidy_name(op, &directory, &name);
    }
    /* From its first name on, a file of O_TMPFILE follows its directory's policy. */
    if (!err && backing_stat(op->req, file.fd, "", &attr) == 0 && attr.st.st_nlink == 1)
        file.node->is_kept_plain = false;
    if (!err)
        err = durability_after_naming(op, &directory);
    if (!err)
        err = look_up_as(op, &directory, &name, &entry);
    release(op->req, &directory);
    release(op->req, &file);
    if (!err)
        reply_entry(&op->out, &entry);
    return err;
}
