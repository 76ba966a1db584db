/* Finding inodes, and reading and changing their attributes. */
#include "fs/ops/caller.h"
#include "fs/ops/control.h"
#include "fs/ops/conversion.h"
#include "fs/ops/durability.h"
#include "fs/ops/ops.h"
#include "fs/ops/page_cache.h"
#include "fs/ops/set_id.h"
#include "fs/store/directory.h"

#include <errno.h>

#define OWNER_FIELDS (FATTR_UID | FATTR_GID)
#define TIME_FIELDS  (FATTR_ATIME | FATTR_MTIME)

/*
 * A missing name that is not cached makes racing creators drop each other's entry. The inode can
 * then come back with an old size, which the writeback cache never corrects, and an append is lost.
 */
static unsigned negative_timeout_s(const struct options *options)
{
    return options->cache == CACHE_WRITEBACK && options->negative_timeout_s == 0
               ? CACHE_SECONDS
               : options->negative_timeout_s;
}

static int look_up_in_source(struct operation *op, struct entry *entry)
{
    struct held directory;
    int err = hold(op->req, op->in.node, &directory);

    node_of(op->req, op->in.node)->was_searched = true;
    if (!err)
        err = is_half_made_name(&op->mount->store.source, op->in.name)
                  ? -EPERM
                  : look_up(op, &directory, op->in.name, entry);
    release(op->req, &directory);
    if (err != -ENOENT || !negative_timeout_s(&op->mount->options))
        return err;
    *entry = (struct entry){.valid_s = negative_timeout_s(&op->mount->options)};
    op->req->span.failed = true;
    return 0;
}

int op_lookup(struct operation *op)
{
    const bool is_for_control =
        is_control(op->in.node) || names_control(op->req, op->in.node, op->in.name);
    struct entry entry;
    const int err = is_for_control ? control_look_up(op, &entry) : look_up_in_source(op, &entry);

    if (is_for_control)
        prof_discard(&op->req->span);
    if (!err)
        reply_entry(&op->out, &entry);
    return err;
}

int op_forget(struct operation *op)
{
    forget_node(op->req, op->in.node, op->in.forget.references);
    return 0;
}

int op_batch_forget(struct operation *op)
{
    const struct fuse_forget_one *forgets = op->in.data;
    bool only_control = true;

    for (size_t i = 0; i < op->in.forget.count; i++) {
        only_control = only_control && is_control(forgets[i].nodeid);
        forget_node(op->req, forgets[i].nodeid, forgets[i].nlookup);
    }
    if (only_control)
        prof_discard(&op->req->span);
    return 0;
}

static int tell_attributes(struct operation *op)
{
    struct node *node = node_of(op->req, op->in.node);
    struct backing_stat attr;
    struct stat shown;
    int err = node ? node_stat(op->req, node, &attr, NULL) : 0;

    if (!node)
        control_stat(op, op->in.node, &shown);
    else if (!err)
        err = present_attr(op, node, &attr, &shown);
    if (!err)
        reply_attr(&op->out, &shown, CACHE_SECONDS);
    return err;
}

int op_getattr(struct operation *op)
{
    /* The way to the control directory leads through the root's permission check. */
    if (op->in.node == FUSE_ROOT_ID)
        prof_discard(&op->req->span);
    return tell_attributes(op);
}

static int resize(struct request *req, struct node *node, uint64_t size)
{
    struct file *file;
    int err = node_open(req, node, true, &file);

    if (err)
        return err;
    err = file_resize(req, file, size);
    node->is_vetted = false;
    node->was_emptied_unopened = !err && size == 0 && !node->writers;
    node_close(req, node);
    return err;
}

/*
 * Such a request is chown(-1, -1), or precedes a write that drops set-id bits. The same call in the
 * source does both jobs.
 */
static bool is_empty(unsigned fields)
{
    return (fields & ~(unsigned)FATTR_CTIME) == 0;
}

/* The kernel lets anyone send an empty request, but only an owner or a writer may drop the bits. */
static int change_owner(struct operation *op, const struct held *target)
{
    const unsigned fields = op->in.change.fields;
    struct backing_stat attr = {0};
    int err = is_empty(fields) || target->node->has_set_id
                  ? backing_stat(op->req, target->fd, "", &attr)
                  : 0;
    const mode_t dropped = set_id_droppable(op, &attr.st);

    if (!err && dropped && is_empty(fields) && !caller_is(op, attr.st.st_uid))
        return target->node->writers ? set_id_clear(op->req, target->fd, attr.st.st_mode, dropped)
                                     : -EPERM;
    if (!err)
        err = backing_chown(op->req, target->fd, op->in.change.uid, op->in.change.gid);
    return err ? err : set_id_clear(op->req, target->fd, attr.st.st_mode, dropped);
}

/* The owner comes first, because changing it drops set-id bits that the mode may ask for. */
static int change_metadata(struct operation *op, const struct held *target)
{
    const unsigned fields = op->in.change.fields;
    int err = 0;

    if ((fields & OWNER_FIELDS) || is_empty(fields))
        err = change_owner(op, target);
    if (!err && (fields & FATTR_MODE))
        err = backing_chmod(op->req, target->fd, op->in.mode);
    if (!err && (fields & TIME_FIELDS) && !conversion_overrules_mtime(op, target))
        err = backing_utimens(op->req, target->fd, op->in.change.times);
    return err;
}

/*
 * The kernel sets times and drops set-id bits on behalf of a writer, who need not be the owner. A
 * daemon that is not the owner either is refused, but the source has done the same by itself.
 */
static bool is_side_effect_of_writing(unsigned fields)
{
    return (fields & FATTR_SIZE) || fields == (FATTR_MTIME | FATTR_CTIME);
}

static int set_metadata(struct operation *op, const struct held *target)
{
    struct node_change change;
    int err = node_begin_change(op->req, target->node, &change);

    if (err)
        return err;
    err = change_metadata(op, target);
    node_end_change(op->req, target->node, &change);
    return err == -EPERM && is_side_effect_of_writing(op->in.change.fields) ? 0 : err;
}

static int set_attr(struct operation *op, uint64_t ino)
{
    const unsigned fields = op->in.change.fields;
    struct held target;
    int err = hold_briefly(op->req, ino, &target);

    caller_become_if_local(op);
    if (!err && (fields & FATTR_SIZE) && op->in.caller.drops_set_id)
        err = set_id_drop(op, ino);
    if (!err && (fields & FATTR_SIZE))
        err = resize(op->req, target.node, op->in.size);
    if (!err && fields != FATTR_SIZE)
        err = set_metadata(op, &target);
    if (!err)
        err = durability_after_setting(op, &target);
    if (err && target.node)
        page_cache_expire_attributes(op, ino);
    release(op->req, &target);
    return err;
}

int op_setattr(struct operation *op)
{
    /* A shell truncates a control file that it writes to, which is to have no effect. */
    const bool is_harmless =
        is_control(op->in.node) && !(op->in.change.fields & (OWNER_FIELDS | FATTR_MODE));
    const int err = is_harmless ? 0 : set_attr(op, op->in.node);

    return err ? err : tell_attributes(op);
}

int op_readlink(struct operation *op)
{
    struct held link;
    ssize_t length = hold(op->req, op->in.node, &link);

    if (length == 0) {
        link.node->may_be_cached = true;
        length = target_read(op->req, &op->mount->store.source, link.fd, (char *)op->buffer, NULL);
    }
    release(op->req, &link);
    return reply_data(&op->out, op->buffer, length);
}

int op_statfs(struct operation *op)
{
    struct statvfs filesystem;
    struct held target;
    int err = hold(op->req, is_control(op->in.node) ? FUSE_ROOT_ID : op->in.node, &target);

    if (!err)
        err = backing_statvfs(op->req, target.fd, &filesystem);
    release(op->req, &target);
    if (source_hides_names(&op->mount->store.source))
        filesystem.f_namemax = NAME_MAX;
    if (!err)
        reply_statfs(&op->out, &filesystem);
    return err;
}
