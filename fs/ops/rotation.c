#include "fs/ops/rotation.h"

#include "fs/backing/tree.h"

#include <errno.h>
#include <stdio.h>
#include <sys/param.h>

#define NEW_LINK_NAME ".measfs.link"

/* The news that a program has closed a directory can be overtaken by its next request. */
#define MAX_RELEASE_WAIT_MS 100

#define MAX_MOVE_WAIT_MS 5000

static const struct source *source_of(const struct request *req)
{
    return &req->nodes->store->source;
}

/* Returns the target's length if it is under an old key, and else 0. */
static ssize_t read_old_target(struct request *req, int fd, char target[PATH_MAX])
{
    size_t age;
    const ssize_t length = target_read(req, source_of(req), fd, target, &age);

    return length == -EBADMSG || (length >= 0 && age == 0) ? 0 : length;
}

/* For any entry. It yields the entry's descriptor, or a negative one. */
static ssize_t open_old_link(struct request *req, int dir_fd, const char *stored, int *fd,
                             struct backing_stat *attr, char target[PATH_MAX])
{
    const int err = node_stat_child(req, dir_fd, stored, attr);

    *fd = err                         ? err
          : S_ISLNK(attr->st.st_mode) ? backing_open(req, dir_fd, stored, O_PATH, 0)
                                      : -ENOENT;
    return *fd == -ENOENT ? 0 : *fd < 0 ? *fd : read_old_target(req, *fd, target);
}

static int entry_is_due(struct request *req, void *directory, int dir_fd, const char *stored)
{
    char target[PATH_MAX];
    struct backing_stat attr;
    struct name name;
    ssize_t result = name_reveal(req, directory, stored, &name);
    int fd = -1;

    if (result != ENTRY_USERS && result != ENTRY_MISPLACED)
        return result < 0 ? (int)result : strcmp(stored, NEW_LINK_NAME) == 0;
    result = name.key_age ? 1 : open_old_link(req, dir_fd, stored, &fd, &attr, target);
    backing_close(req, fd);
    return (int)MIN(result, 1);
}

int rotation_is_due(struct request *req, int fd, const struct stat *attr)
{
    const struct source *source = source_of(req);
    struct attribute_counts attributes;
    char target[PATH_MAX];
    struct head head;
    int err;

    if (!source_has_old_keys(source))
        return 0;
    if (S_ISLNK(attr->st_mode))
        return (int)MIN(read_old_target(req, fd, target), 1);
    err = attributes_count(req, source, fd, &attributes);
    if (err || attributes.old)
        return err ? err : 1;
    if (S_ISDIR(attr->st_mode) && source_hides_names(source))
        return tree_each_name(req, fd, entry_is_due,
                              &(struct directory){source, fd, &(struct directory_id){0}});
    if (!S_ISREG(attr->st_mode))
        return 0;
    err = head_look(req, &head, source, fd);
    return err ? err
               : head.header.kind == HEADER_CONVERTING || header_needs_old_key(head.bytes, source);
}

/* A node of the inode that had the name, held; or none. */
static struct held hold_occupant(struct request *req, const struct backing_stat *attr)
{
    struct node *node = node_find(req->nodes, attr);
    struct held held;

    hold_node(req, node, &held);
    if (node)
        node_unref(req, node, 1);
    return held;
}

static int move_name(struct request *req, struct node *parent, const struct directory *directory,
                     const struct name *old, struct name *new)
{
    struct backing_stat attr;
    struct held occupant;
    int err = node_stat_child(req, directory->fd, old->stored, &attr);

    if (!err)
        err = name_prepare_anew(req, directory, old->shown, new);
    if (err)
        return err;
    occupant = hold_occupant(req, &attr);
    err = tree_rename_unless_taken(req, directory->fd, old->stored, new->stored);
    if (!err && occupant.node) {
        node_add_name(req, occupant.node, parent, new);
        node_remove_name(req, occupant.node, parent, old->stored);
    }
    release(req, &occupant);
    name_tidy(req, directory, err ? new : old);
    return err;
}

/* Such as a label of SELinux. A symlink has none that is sealed. */
static int copy_attributes(struct request *req, int from_fd, int to_fd)
{
    char *names = (char *)scratch(req, SCRATCH_STAGING),
         *value = names ? names + XATTR_LIST_MAX : NULL;
    const ssize_t size = names ? backing_listxattr(req, from_fd, names, XATTR_LIST_MAX) : -ENOMEM;
    ssize_t result = size == -EOPNOTSUPP ? 0 : size;

    for (ssize_t at = 0; result >= 0 && at < size; at += (ssize_t)strlen(names + at) + 1) {
        result = backing_getxattr(req, from_fd, names + at, value, XATTR_SIZE_MAX);
        if (result >= 0)
            result = backing_setxattr(req, to_fd, names + at, value, (size_t)result, 0);
    }
    return (int)MIN(result, 0);
}

/* A symlink cannot be changed, so another takes its place. That parts it from any hard links. */
static int replace_link(struct request *req, struct node *parent, int dir_fd, const char *stored,
                        int old_fd, const struct backing_stat *attr, const char *target)
{
    struct held occupant = hold_occupant(req, attr);
    int fd, err;

    err = target_link(req, source_of(req), target, dir_fd, NEW_LINK_NAME);
    fd = err ? err : backing_open(req, dir_fd, NEW_LINK_NAME, O_PATH, 0);
    err = fd < 0 ? fd : backing_chown(req, fd, attr->st.st_uid, attr->st.st_gid);
    if (!err)
        err = copy_attributes(req, old_fd, fd);
    if (!err)
        err = backing_utimens(req, fd, (struct timespec[]){attr->st.st_atim, attr->st.st_mtim});
    if (!err)
        err = backing_rename(req, dir_fd, NEW_LINK_NAME, dir_fd, stored, 0);
    if (err)
        backing_unlink(req, dir_fd, NEW_LINK_NAME, 0);
    if (!err && occupant.node) {
        node_remove_name(req, occupant.node, parent, stored);
        if (attr->st.st_nlink == 1)
            node_mark_deleted(req->nodes, occupant.node, true);
    }
    backing_close(req, fd);
    release(req, &occupant);
    return err;
}

struct moving {
    struct node *parent;
    struct directory directory;
    int error; /* the first. It does not keep the other entries from moving */
};

static int move_entry(struct request *req, void *context, int dir_fd, const char *stored)
{
    struct moving *moving = context;
    char target[PATH_MAX];
    struct backing_stat attr;
    struct name old, new;
    ssize_t result = name_reveal(req, &moving->directory, stored, &old);
    int fd = -1;

    if (result == ENTRY_USERS)
        result = name_find(req, &moving->directory, old.shown, &new);
    if (result == 0)
        result = name_drop_twins(req, &moving->directory, &new);
    if (result == 0) {
        result = open_old_link(req, dir_fd, stored, &fd, &attr, target);
        if (result > 0)
            result = replace_link(req, moving->parent, dir_fd, stored, fd, &attr, target);
        backing_close(req, fd);
        if (result == 0 && old.key_age)
            result = move_name(req, moving->parent, &moving->directory, &old, &new);
    }
    if (result < 0 && result != -ENOENT && !moving->error)
        moving->error = (int)result;
    return 0;
}

int rotation_move_entries(struct operation *op, const struct held *directory)
{
    struct request *req = op->req;
    struct moving moving = {directory->node, node_directory(req, directory->node, directory->fd),
                            0};
    struct backing_stat attr;
    mode_t mode;
    int err;

    if (!source_hides_names(source_of(req)) || !source_has_old_keys(source_of(req)))
        return 0;
    request_stall(req, true);
    for (unsigned waited_ms = 0; directory->node->listings && waited_ms < MAX_RELEASE_WAIT_MS;
         waited_ms++)
        sleep_for(NS_PER_MS);
    err = directory->node->listings ? -ETXTBSY : backing_stat(req, directory->fd, "", &attr);
    if (!err) {
        mode = tree_open_up(req, directory->fd);
        /* A crash may have left it. */
        backing_unlink(req, directory->fd, NEW_LINK_NAME, 0);
        err = tree_each_name(req, directory->fd, move_entry, &moving);
        tree_close_up(req, directory->fd, mode);
        backing_utimens(req, directory->fd, (struct timespec[]){attr.st.st_atim, attr.st.st_mtim});
    }
    request_stall(req, false);
    return err ? err : moving.error;
}

struct search {
    bool has_seen_covered;
    bool has_seen_mount; /* of another filesystem, which `error` then names */
    struct error *error; /* may be NULL */
};

/* An image counts only through a file that is converting, and such a file keeps the key itself. */
static bool is_staging_directory(const struct source *source, const struct walk_entry *entry)
{
    const size_t length = strlen(source->control_name);

    return strncmp(entry->path, source->control_name, length) == 0 &&
           strcmp(entry->path + length, "/" STAGING_DIR) == 0;
}

static int refuse_if_due(struct request *req, void *context, const struct walk_entry *entry)
{
    struct search *search = context;
    int result = entry->error ? entry->error : rotation_is_due(req, entry->fd, &entry->st);

    if (search->error && is_staging_directory(source_of(req), entry))
        return WALK_SKIP;
    /* The mount lies in its own source, and shows the directory that it covers there. */
    if (result == -ELOOP && entry->st.st_dev == req->backing->own_device) {
        if (search->has_seen_covered)
            return 0;
        search->has_seen_covered = true;
        return tree_walk(req, req->nodes->covered_fd, entry->path, refuse_if_due, search);
    }
    if (request_is_abandoned(req))
        result = -EINTR;
    if (!result && entry->depth && entry->is_mountpoint && search->error) {
        search->has_seen_mount = true;
        fail(search->error, -EBUSY,
             "all is moved, but a filesystem is mounted on %s/%s, and could cover files that need "
             "it. Unmount that, and run this again",
             source_of(req)->path, entry->path);
    }
    if (result && search->error)
        fail(search->error, -EBUSY, "%s/%s %s%s", source_of(req)->path, entry->path,
             result > 0 ? "still needs it" : "cannot be checked: ",
             result > 0 ? "" : strerror(-result));
    return result ? -EBUSY : 0;
}

/* A file that has no name now can be given one. */
static void look_at_open_file(struct request *req, void *is_due, struct node *node)
{
    pthread_mutex_lock(&node->lock);
    *(bool *)is_due |= node->file && file_has_old_key(node->file);
    pthread_mutex_unlock(&node->lock);
}

int rotation_check_done(struct request *req, struct mount *mount, struct error *error)
{
    const unsigned moves = mount->old_key_moves;
    struct search search = {.error = error};
    bool is_open = false;
    int err;

    /* In this order, either the walk sees an entry in its new place, or its mover sees the count.
     */
    mount->old_key_checks++;
    err = tree_walk(req, source_of(req)->root_fd, "", refuse_if_due, &search);
    if (!err)
        err = node_each_open(req, look_at_open_file, &is_open);
    for (unsigned waited_ms = 0; !err && mount->moves; waited_ms++) {
        err = waited_ms < MAX_MOVE_WAIT_MS ? 0 : fail(error, -EBUSY, "files keep being moved");
        sleep_for(NS_PER_MS);
    }
    mount->old_key_checks--;
    if (!err && is_open)
        return fail(error, -EBUSY, "a file that was deleted and is still open needs it");
    if (!err && mount->old_key_moves != moves)
        return fail(error, -EBUSY, "something that may need it was moved meanwhile");
    return err == -ENOMEM          ? fail(error, err, "out of memory")
           : search.has_seen_mount ? -EBUSY
                                   : err;
}

static int drop_if_old(struct request *req, void *context, int dir_fd, const char *name)
{
    const int fd = backing_open(req, dir_fd, name, O_PATH, 0);
    struct backing_stat attr;
    const bool is_old = fd >= 0 && backing_stat(req, fd, "", &attr) == 0 &&
                        S_ISREG(attr.st.st_mode) && rotation_is_due(req, fd, &attr.st) > 0;

    backing_close(req, fd);
    return is_old ? backing_unlink(req, dir_fd, name, 0) : 0;
}

int rotation_drop_leftovers(struct request *req)
{
    const struct source *source = source_of(req);
    const int fd = tree_open_private_dir(req, source->state_fd, STAGING_DIR, false);
    const int err = fd == -ENOENT ? 0 : fd < 0 ? fd : tree_each_name(req, fd, drop_if_old, NULL);

    backing_close(req, fd);
    return err || !source_hides_names(source) ? err : targets_drop_old(req, source);
}

void rotation_begin_move(struct operation *op)
{
    op->mount->moves++;
}

static bool may_be_due(struct request *req, const struct held *moved)
{
    return !moved->node || tree_walk(req, moved->fd, "", refuse_if_due, &(struct search){0}) != 0;
}

void rotation_end_move(struct operation *op, const struct held *moved, const struct held *other)
{
    if (op->mount->old_key_checks &&
        (may_be_due(op->req, moved) || (other && may_be_due(op->req, other))))
        op->mount->old_key_moves++;
    op->mount->moves--;
}
