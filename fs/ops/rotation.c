#include "fs/ops/rotation.h"

#include "fs/backing/identity.h"
#include "fs/backing/tree.h"
#include "fs/store/recovery.h"
#include "fs/store/staging.h"

#include <errno.h>
#include <stdio.h>
#include <sys/param.h>
#include <unistd.h>

/* The news that a program has closed a directory can be overtaken by its next request. */
#define MAX_RELEASE_WAIT_MS 100

#define MAX_MOVE_WAIT_MS 5000

/* The kernel holds up every lookup in a directory while its names move. */
#define SLICE_NS (50 * NS_PER_MS)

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

    if (result != ENTRY_USERS && result != ENTRY_ALIAS)
        return result < 0 ? (int)result : strcmp(stored, NEW_LINK_NAME) == 0;
    result = name.key_age ? 1 : open_old_link(req, dir_fd, stored, &fd, &attr, target);
    backing_close(req, fd);
    return (int)MIN(result, 1);
}

static int entries_are_due(struct request *req, int dir_fd)
{
    struct directory_state state = {0};
    const int result = tree_each_name(req, dir_fd, entry_is_due,
                                      &(struct directory){source_of(req), dir_fd, &state});

    directory_state_release(&state);
    return result;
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
    if (err || attributes.oldest_key_age)
        return err ? err : 1;
    if (S_ISDIR(attr->st_mode) && source_hides_names(source))
        return entries_are_due(req, fd);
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
                     const struct name *old)
{
    struct backing_stat attr;
    struct held occupant;
    struct name new;
    int err = node_stat_child(req, directory->fd, old->stored, &attr);

    if (err)
        return err;
    occupant = hold_occupant(req, &attr);
    err = name_reseal(req, directory, old, &new);
    if (!err && occupant.node) {
        node_add_name(req, occupant.node, parent, &new);
        node_remove_name(req, occupant.node, parent, old->stored);
    }
    release(req, &occupant);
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
    const struct identity owner = {true, attr->st.st_uid, attr->st.st_gid};
    const struct identity before = req->identity;
    int fd, err;

    /* A long target is a file, which is to belong to the link's owner. */
    if (geteuid() == 0 && req->backing->local_device)
        identity_assume(req, owner);
    err = target_link(req, source_of(req), target, dir_fd, NEW_LINK_NAME);
    identity_assume(req, before);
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

struct slice {
    struct node *parent;
    struct directory directory;
    uint64_t ends_ns;
};

/* Returns 1 if the entry was a symlink with an old target, and else 0. */
static int move_target(struct request *req, const struct slice *slice, const char *stored)
{
    const int dir_fd = slice->directory.fd;
    char target[PATH_MAX];
    struct backing_stat attr;
    int fd;
    const ssize_t length = open_old_link(req, dir_fd, stored, &fd, &attr, target);
    const int err = length > 0 ? replace_link(req, slice->parent, dir_fd, stored, fd, &attr, target)
                               : (int)length;

    backing_close(req, fd);
    return err ? err : length > 0;
}

/* Returns whether anything has moved: 1 or 0. */
static int move_entry(struct request *req, const struct slice *slice, const char *stored)
{
    struct name name;
    const int kind = name_reveal(req, &slice->directory, stored, &name);
    int has_moved_target, err;

    if (kind != ENTRY_USERS && kind != ENTRY_ALIAS)
        return MIN(kind, 0);
    if (kind == ENTRY_ALIAS) {
        err = name_settle_twins(req, &slice->directory, name.shown);
        return err ? err : 1;
    }
    has_moved_target = move_target(req, slice, stored);
    if (has_moved_target < 0 || !name.key_age)
        return has_moved_target;
    err = move_name(req, slice->parent, &slice->directory, &name);
    return err ? err : 1;
}

/* Ends the slice with 1 when its time is up. */
static int visit_in_slice(struct request *req, void *context, int dir_fd, const char *stored)
{
    const struct slice *slice = context;
    struct upgrade_pass *pass = &slice->parent->directory->upgrade;
    const int moved = move_entry(req, slice, stored);

    pass->has_moved |= moved > 0;
    if (moved < 0 && moved != -ENOENT && !pass->error)
        pass->error = moved;
    return monotonic_ns() >= slice->ends_ns;
}

/*
 * Entries can be renamed between two slices, and so slip past. A pass that took several is
 * therefore repeated until one finds nothing to move.
 */
static int move_slice(struct request *req, const struct held *directory)
{
    struct slice slice = {directory->node, held_directory(req, directory),
                          monotonic_ns() + SLICE_NS};
    struct upgrade_pass *pass = &directory->node->directory->upgrade;
    const bool is_first = pass->position == 0;
    const int result =
        tree_each_name_from(req, directory->fd, &pass->position, visit_in_slice, &slice);
    const struct upgrade_pass ended = *pass;

    if (result > 0)
        return -EINPROGRESS;
    *pass = (struct upgrade_pass){0};
    if (result < 0)
        return result;
    return ended.has_moved && !is_first ? -EINPROGRESS : ended.error;
}

int rotation_move_entries(struct operation *op, const struct held *directory)
{
    struct request *req = op->req;
    const atomic_uint *listings = &directory->node->directory->listings;
    struct backing_stat attr;
    int err;

    if (!source_hides_names(source_of(req)) || !source_has_old_keys(source_of(req)))
        return 0;
    request_stall(req, true);
    for (unsigned waited_ms = 0; *listings && waited_ms < MAX_RELEASE_WAIT_MS; waited_ms++)
        sleep_for(NS_PER_MS);
    err = *listings ? -ETXTBSY : backing_stat(req, directory->fd, "", &attr);
    if (!err) {
        const mode_t mode = tree_open_up(req, directory->fd);

        /* A crash may have left it. */
        backing_unlink(req, directory->fd, NEW_LINK_NAME, 0);
        err = move_slice(req, directory);
        tree_close_up(req, directory->fd, mode);
        backing_utimens(req, directory->fd, (struct timespec[]){attr.st.st_atim, attr.st.st_mtim});
    }
    request_stall(req, false);
    return err;
}

struct search {
    bool has_seen_covered;
    bool has_seen_mount; /* of another filesystem, which `error` then names */
    struct error *error; /* may be NULL */
};

static bool is_in_state_folder(const struct source *source, const struct walk_entry *entry,
                               const char *folder)
{
    char path[2 * (NAME_MAX + 1)];

    snprintf(path, sizeof(path), "%s/%s", source->control_name, folder);
    return path_is_within(entry->path, path);
}

static void explain_obstacle(const struct source *source, const struct walk_entry *entry,
                             int is_due, struct error *error)
{
    if (is_due < 0)
        fail_errno(error, is_due, "%s/%s cannot be checked", source->path, entry->path);
    else if (is_in_state_folder(source, entry, STAGING_DIR))
        fail(error, -EBUSY, "%s/%s/" STAGING_DIR " still needs it. It " KEPT_IMAGE_ADVICE,
             source->path, source->control_name);
    else if (is_in_state_folder(source, entry, STRAYS_DIR))
        fail(error, -EBUSY,
             "%s/%s was set aside, and still needs it. Save what you want of it with measfs cat, "
             "delete it, and run this again",
             source->path, entry->path);
    else
        fail(error, -EBUSY,
             "%s/%s still needs it. Run measfs upgrade -r on the whole mount; if that does not "
             "move it, measfs fsck says what is wrong with it",
             source->path, entry->path);
}

static int refuse_if_due(struct request *req, void *context, const struct walk_entry *entry)
{
    struct search *search = context;
    int result = entry->error ? entry->error : rotation_is_due(req, entry->fd, &entry->st);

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
        explain_obstacle(source_of(req), entry, result, search->error);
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
        err = waited_ms < MAX_MOVE_WAIT_MS
                  ? 0
                  : fail(error, -EBUSY, "files keep being moved; run this again");
        sleep_for(NS_PER_MS);
    }
    mount->old_key_checks--;
    if (!err && is_open)
        return fail(
            error, -EBUSY,
            "a file that was deleted and is still open needs it; close it, and run this again");
    if (!err && mount->old_key_moves != moves)
        return fail(error, -EBUSY,
                    "something that may need it was moved meanwhile; run this again");
    return err == -ENOMEM          ? fail(error, err, "out of memory")
           : search.has_seen_mount ? -EBUSY
                                   : err;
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
