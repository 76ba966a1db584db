/* Finding inodes, and reading and changing their attributes. */
#include "fs/ops/caller.h"
#include "fs/ops/control.h"
#include "fs/ops/durability.h"
#include "fs/ops/ops.h"
#include "fs/ops/page_cache.h"
#include "fs/ops/set_id.h"
#include "fs/store/directory.h"

#include <errno.h>

#define OWNER_FIELDS (FUSE_SET_ATTR_UID | FUSE_SET_ATTR_GID)
#define KNOWN_FIELDS                                                                               \
    (FUSE_SET_ATTR_MODE | OWNER_FIELDS | FUSE_SET_ATTR_SIZE | TIME_FIELDS |                        \
     FUSE_SET_ATTR_ATIME_NOW | FUSE_SET_ATTR_MTIME_NOW | FUSE_SET_ATTR_CTIME)
#define TIME_FIELDS (FUSE_SET_ATTR_ATIME | FUSE_SET_ATTR_MTIME)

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

static void op_lookup(fuse_req_t fuse, fuse_ino_t parent, const char *name)
{
    struct request *req = request_of(fuse);
    struct fuse_entry_param entry;
    struct held directory;
    int err;

    if (is_control(parent) || names_control(req, parent, name)) {
        prof_discard(&req->span);
        reply_entry(req, control_look_up(req, parent, name, &entry), &entry);
        return;
    }
    node_of(req, parent)->was_searched = true;
    err = hold(req, parent, &directory);
    if (!err)
        err = is_half_made_name(&req->mount->store.source, name)
                  ? -EPERM
                  : look_up(req, &directory, name, &entry);
    release(req, &directory);
    if (err == -ENOENT && negative_timeout_s(&req->mount->options)) {
        entry =
            (struct fuse_entry_param){.entry_timeout = negative_timeout_s(&req->mount->options)};
        req->span.failed = true;
        err = 0;
    }
    reply_entry(req, err, &entry);
}

static void op_forget(fuse_req_t fuse, fuse_ino_t ino, uint64_t count)
{
    struct request *req = request_of(fuse);

    forget_node(req, ino, count);
    fuse_reply_none(req->fuse);
}

static void op_forget_multi(fuse_req_t fuse, size_t count, struct fuse_forget_data *forgets)
{
    struct request *req = request_of(fuse);
    bool only_control = true;

    for (size_t i = 0; i < count; i++) {
        only_control = only_control && is_control(forgets[i].ino);
        forget_node(req, forgets[i].ino, forgets[i].nlookup);
    }
    if (only_control)
        prof_discard(&req->span);
    fuse_reply_none(req->fuse);
}

static void reply_attr(struct request *req, fuse_ino_t ino)
{
    struct node *node = node_of(req, ino);
    struct backing_stat attr;
    struct stat shown;
    int err = node ? node_stat(req, node, &attr, NULL) : 0;

    if (!node)
        control_stat(req, ino, &shown);
    else if (!err)
        err = present_attr(req, node, &attr, &shown);
    if (err)
        reply_status(req, err);
    else
        REPLY(req, fuse_reply_attr, &shown, CACHE_SECONDS);
}

static void op_getattr(fuse_req_t fuse, fuse_ino_t ino, struct fuse_file_info *info)
{
    struct request *req = request_of(fuse);

    /* The way to the control directory leads through the root's permission check. */
    if (ino == FUSE_ROOT_ID)
        prof_discard(&req->span);
    reply_attr(req, ino);
}

static int resize(struct request *req, struct node *node, off_t size)
{
    struct file *file;
    int err = node_open(req, node, true, &file);

    if (err)
        return err;
    err = file_resize(req, file, (uint64_t)size);
    node->is_vetted = false;
    node_close(req, node);
    return err;
}

static struct timespec chosen_time(struct timespec time, bool is_set, bool is_now)
{
    if (!is_set || is_now)
        time.tv_nsec = is_set ? UTIME_NOW : UTIME_OMIT;
    return time;
}

/*
 * Such a request is chown(-1, -1), or precedes a write that drops set-id bits. The same call in the
 * source does both jobs.
 */
static bool is_empty(int fields)
{
    return (fields & ~FUSE_SET_ATTR_CTIME) == 0;
}

/* The kernel lets anyone send an empty request, but only an owner or a writer may drop the bits. */
static int change_owner(struct request *req, const struct held *target, const struct stat *wanted,
                        int fields)
{
    struct backing_stat attr = {0};
    int err =
        is_empty(fields) || target->node->has_set_id ? backing_stat(req, target->fd, "", &attr) : 0;
    const mode_t dropped = set_id_droppable(req, &attr.st);

    if (!err && dropped && is_empty(fields) && !caller_is(req, attr.st.st_uid))
        return target->node->writers ? set_id_clear(req, target->fd, attr.st.st_mode, dropped)
                                     : -EPERM;
    if (!err)
        err =
            backing_chown(req, target->fd, fields & FUSE_SET_ATTR_UID ? wanted->st_uid : (uid_t)-1,
                          fields & FUSE_SET_ATTR_GID ? wanted->st_gid : (gid_t)-1);
    return err ? err : set_id_clear(req, target->fd, attr.st.st_mode, dropped);
}

/* The owner comes first, because changing it drops set-id bits that the mode may ask for. */
static int change_metadata(struct request *req, const struct held *target,
                           const struct stat *wanted, int fields)
{
    const struct timespec times[2] = {
        chosen_time(wanted->st_atim, fields & FUSE_SET_ATTR_ATIME,
                    fields & FUSE_SET_ATTR_ATIME_NOW),
        chosen_time(wanted->st_mtim, fields & FUSE_SET_ATTR_MTIME,
                    fields & FUSE_SET_ATTR_MTIME_NOW),
    };
    int err = 0;

    if ((fields & OWNER_FIELDS) || is_empty(fields))
        err = change_owner(req, target, wanted, fields);
    if (!err && (fields & FUSE_SET_ATTR_MODE))
        err = backing_chmod(req, target->fd, wanted->st_mode);
    if (!err && (fields & TIME_FIELDS))
        err = backing_utimens(req, target->fd, times);
    return err;
}

/*
 * The kernel sets times and drops set-id bits on behalf of a writer, who need not be the owner. A
 * daemon that is not the owner either is refused, but the source has done the same by itself.
 */
static bool is_side_effect_of_writing(int fields)
{
    return (fields & FUSE_SET_ATTR_SIZE) || fields == (FUSE_SET_ATTR_MTIME | FUSE_SET_ATTR_CTIME);
}

static int set_metadata(struct request *req, const struct held *target, const struct stat *wanted,
                        int fields)
{
    struct node_change change;
    int err = node_begin_change(req, target->node, &change);

    if (err)
        return err;
    err = change_metadata(req, target, wanted, fields);
    node_end_change(req, target->node, &change);
    return err == -EPERM && is_side_effect_of_writing(fields) ? 0 : err;
}

static int set_attr(struct request *req, fuse_ino_t ino, const struct stat *wanted, int fields)
{
    struct held target;
    int err = hold(req, ino, &target);

    caller_become_if_local(req);
    if (!err && (fields & FUSE_SET_ATTR_SIZE) && req->caller.drops_set_id)
        err = set_id_drop(req, ino);
    if (!err && (fields & FUSE_SET_ATTR_SIZE))
        err = resize(req, target.node, wanted->st_size);
    if (!err && fields != FUSE_SET_ATTR_SIZE)
        err = set_metadata(req, &target, wanted, fields);
    if (!err)
        err = durability_after_setting(req, &target);
    if (err && target.node)
        page_cache_expire_attributes(req, ino);
    release(req, &target);
    return err;
}

static void op_setattr(fuse_req_t fuse, fuse_ino_t ino, struct stat *wanted, int fields,
                       struct fuse_file_info *info)
{
    struct request *req = request_of(fuse);
    /* A shell truncates a control file that it writes to, which is to have no effect. */
    bool is_harmless = is_control(ino) && !(fields & (OWNER_FIELDS | FUSE_SET_ATTR_MODE));
    int err = is_harmless ? 0 : set_attr(req, ino, wanted, fields & KNOWN_FIELDS);

    if (err)
        reply_status(req, err);
    else
        reply_attr(req, ino);
}

static void op_readlink(fuse_req_t fuse, fuse_ino_t ino)
{
    struct request *req = request_of(fuse);
    char target[PATH_MAX];
    struct held link;
    ssize_t length = hold(req, ino, &link);

    if (length == 0)
        length = backing_readlink(req, link.fd, target, sizeof(target));
    release(req, &link);
    reply_data(req, target, length == sizeof(target) ? -ENAMETOOLONG : length);
}

static void op_statfs(fuse_req_t fuse, fuse_ino_t ino)
{
    struct request *req = request_of(fuse);
    struct statvfs filesystem;
    struct held target;
    int err = hold(req, is_control(ino) ? FUSE_ROOT_ID : ino, &target);

    if (!err)
        err = backing_statvfs(req, target.fd, &filesystem);
    release(req, &target);
    if (err)
        reply_status(req, err);
    else
        REPLY(req, fuse_reply_statfs, &filesystem);
}

void attrs_register(struct fuse_lowlevel_ops *ops)
{
    ops->lookup = op_lookup;
    ops->forget = op_forget;
    ops->forget_multi = op_forget_multi;
    ops->getattr = op_getattr;
    ops->setattr = op_setattr;
    ops->readlink = op_readlink;
    ops->statfs = op_statfs;
}
