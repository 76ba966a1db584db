#include "fs/backing/tree.h"

#include "crypto/secret.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

static const struct dirent64 *current_entry(const struct listing *listing)
{
    return (const void *)(listing->entries + listing->next);
}

int listing_peek(struct request *req, struct listing *listing, const struct dirent64 **entry)
{
    *entry = NULL;
    if (listing->next == listing->filled) {
        ssize_t got =
            backing_getdents(req, listing->fd, listing->entries, sizeof(listing->entries));

        /* A directory that was removed while open is simply empty. */
        if (got <= 0)
            return got == -ENOENT ? 0 : (int)got;
        listing->next = listing->foreseen = 0;
        listing->filled = (size_t)got;
    }
    *entry = current_entry(listing);
    return 0;
}

void listing_advance(struct listing *listing)
{
    listing->consumed++;
    listing->position = current_entry(listing)->d_off;
    listing->next += current_entry(listing)->d_reclen;
}

const struct dirent64 *listing_foresee(struct listing *listing)
{
    const size_t at = MAX(listing->foreseen, listing->next);
    const struct dirent64 *entry = (const void *)(listing->entries + at);

    if (at >= listing->filled)
        return NULL;
    listing->foreseen = at + entry->d_reclen;
    return entry;
}

int listing_seek(struct request *req, struct listing *listing, int64_t position)
{
    int64_t result = backing_seek(req, listing->fd, position, SEEK_SET);

    if (result < 0)
        return (int)result;
    listing->position = position;
    listing->next = listing->filled = listing->foreseen = 0;
    return 0;
}

bool is_dot_or_dotdot(const char *name)
{
    return strcmp(name, ".") == 0 || strcmp(name, "..") == 0;
}

int tree_each_name_from(struct request *req, int dir_fd, int64_t *position, name_visitor *visit,
                        void *context)
{
    struct listing *listing = calloc(1, sizeof(*listing));
    const struct dirent64 *entry;
    int result;

    if (!listing)
        return -ENOMEM;
    listing->fd = backing_reopen(req, dir_fd, O_RDONLY | O_DIRECTORY | O_NOATIME);
    result = listing->fd < 0 ? listing->fd : 0;
    if (result == 0 && *position)
        result = listing_seek(req, listing, *position);
    while (result == 0 && (result = listing_peek(req, listing, &entry)) == 0 && entry) {
        if (!is_dot_or_dotdot(entry->d_name))
            result = visit(req, context, listing->fd, entry->d_name);
        listing_advance(listing);
    }
    *position = listing->position;
    backing_close(req, listing->fd);
    free(listing);
    return result;
}

int tree_each_name(struct request *req, int dir_fd, name_visitor *visit, void *context)
{
    return tree_each_name_from(req, dir_fd, &(int64_t){0}, visit, context);
}

int tree_each_private_name(struct request *req, int dir_fd, const char *name, name_visitor *visit,
                           void *context)
{
    const int fd = tree_open_private_dir(req, dir_fd, name, false);
    int result;

    if (fd < 0)
        return fd == -ENOENT ? 0 : fd;
    result = tree_each_name(req, fd, visit, context);
    backing_close(req, fd);
    return result;
}

/*
 * A visitor can leave hidden names on the stack, deeper than locking wipes it. So many levels take
 * about 40 KiB, which one wipe covers together with the visitor's own frames.
 */
#define LEVELS_PER_WIPE 64

struct walk_level {
    walk_visitor *visit;
    void *context;
    const char *path;
    unsigned depth;
    bool stopped; /* by the visitor, as opposed to an error in listing */
};

static int walk_name(struct request *req, void *context, int dir_fd, const char *name);

/* Takes over `entry->fd`, which may be a negative errno. */
static int walk_entry(struct request *req, const struct walk_level *parent,
                      struct walk_entry *entry)
{
    struct walk_level level = {parent->visit, parent->context, entry->path, entry->depth + 1,
                               false};
    struct backing_stat attr = {0};
    int result;

    entry->error = entry->fd < 0 ? entry->fd : backing_stat_reached(req, entry->fd, "", &attr);
    entry->st = attr.st;
    entry->is_mountpoint = attr.is_mountpoint;
    result = level.visit(req, level.context, entry);
    if (result == 0 && !entry->error && S_ISDIR(attr.st.st_mode)) {
        int dir_fd = entry->fd;

        result =
            level.depth > WALK_MAX_DEPTH ? -ELOOP : tree_each_name(req, dir_fd, walk_name, &level);
        if (result && !level.stopped) {
            entry->error = result;
            result = level.visit(req, level.context, entry);
        }
        if (level.depth % LEVELS_PER_WIPE == 0)
            secret_wipe_traces();
    }
    backing_close(req, entry->fd);
    return result == WALK_SKIP ? 0 : result;
}

static int walk_name(struct request *req, void *context, int dir_fd, const char *name)
{
    struct walk_level *level = context;
    struct walk_entry entry = {.name = name, .depth = level->depth, .dir_fd = dir_fd};
    size_t length = strlen(level->path);
    bool needs_slash = length && level->path[length - 1] != '/';
    char *path;
    int result = 0;

    if (asprintf(&path, "%s%s%s", level->path, needs_slash ? "/" : "", name) < 0)
        return -ENOMEM;
    entry.path = path;
    entry.fd = backing_open(req, dir_fd, name, O_PATH, 0);
    if (entry.fd != -ENOENT)
        result = walk_entry(req, level, &entry);
    free(path);
    level->stopped = result != 0;
    return result;
}

int tree_walk(struct request *req, int fd, const char *path, walk_visitor *visit, void *context)
{
    struct walk_level top = {.visit = visit, .context = context};
    struct walk_entry entry = {.path = path, .name = path, .fd = backing_reopen(req, fd, O_PATH)};

    return walk_entry(req, &top, &entry);
}

int tree_open_path(struct request *req, int dir_fd, const char *path)
{
    char *copy = strdup(path);
    char *rest = copy;
    const char *name;
    int fd = copy ? backing_reopen(req, dir_fd, O_PATH) : -ENOMEM;

    while (fd >= 0 && (name = strsep(&rest, "/"))) {
        int parent = fd;

        if (!*name)
            continue;
        fd = strcmp(name, "..") == 0 ? -EXDEV : backing_open(req, parent, name, O_PATH, 0);
        backing_close(req, parent);
    }
    free(copy);
    return fd;
}

int tree_open_private_dir(struct request *req, int dir_fd, const char *name, bool create)
{
    if (create) {
        int err = backing_mkdir(req, dir_fd, name, S_IRWXU);

        /* Also when it exists: whoever made it may not have lived to sync it. */
        if (!err || err == -EEXIST)
            err = backing_sync(req, dir_fd, false);
        if (err)
            return err;
    }
    return backing_open(req, dir_fd, name, O_RDONLY | O_DIRECTORY, 0);
}

int tree_rename_unless_taken(struct request *req, int dir_fd, const char *from, const char *to)
{
    struct backing_stat attr;
    int err = backing_rename(req, dir_fd, from, dir_fd, to, RENAME_NOREPLACE);

    if (err != -EINVAL)
        return err;
    /* NFS lacks that flag. At worst this replaces what was just made below. */
    err = backing_stat(req, dir_fd, to, &attr);
    if (err == -ENOENT)
        return backing_rename(req, dir_fd, from, dir_fd, to, 0);
    return err ? err : -EEXIST;
}

/* Returns 0 if the mode was left alone. Any other has the bits of its type. */
mode_t tree_open_up(struct request *req, int fd)
{
    struct backing_stat attr;
    mode_t needed;

    if (geteuid() == 0 || req->backing->is_read_only || backing_stat(req, fd, "", &attr) != 0)
        return 0;
    needed = S_ISDIR(attr.st.st_mode) ? S_IRWXU : S_IRUSR | S_IWUSR;
    return (attr.st.st_mode & needed) != needed &&
                   backing_chmod(req, fd, attr.st.st_mode | needed) == 0
               ? attr.st.st_mode
               : 0;
}

void tree_close_up(struct request *req, int fd, mode_t mode)
{
    if (mode)
        backing_chmod(req, fd, mode);
}

ssize_t tree_read_file(struct request *req, int dir_fd, const char *name, void *into,
                       size_t capacity)
{
    /* O_NONBLOCK, so that a FIFO of that name cannot hang us. */
    struct backing_file file =
        buffered_file(backing_open(req, dir_fd, name, O_RDONLY | O_NONBLOCK, 0));
    const struct account_scope scope = account_enter(&req->span, FOR_STATE);
    ssize_t size = file.fd < 0 ? file.fd : backing_read(req, &file, into, capacity, 0);
    char extra;

    if (size == (ssize_t)capacity && backing_read(req, &file, &extra, 1, capacity) != 0)
        size = -EFBIG;
    account_leave(&req->span, scope);
    backing_file_close(req, &file);
    return size;
}

static int date_no_earlier(struct request *req, int fd, time_t earliest)
{
    struct backing_stat attr;
    const int err = backing_stat(req, fd, "", &attr);

    if (err || attr.st.st_mtime >= earliest)
        return err;
    return backing_utimens(req, fd, (struct timespec[]){{.tv_nsec = UTIME_OMIT}, {earliest, 0}});
}

int tree_replace_file(struct request *req, int dir_fd, const char *name, const void *data,
                      size_t size, time_t earliest)
{
    char partial[NAME_MAX + 1];
    struct account_scope scope;
    struct backing_file file;
    int err;

    snprintf(partial, sizeof(partial), "%s.partial", name);
    backing_unlink(req, dir_fd, partial, 0);
    file = buffered_file(
        backing_open(req, dir_fd, partial, O_WRONLY | O_CREAT | O_EXCL, S_IRUSR | S_IWUSR));
    if (file.fd < 0)
        return file.fd;
    scope = account_enter(&req->span, FOR_STATE);
    err = backing_write(req, &file, data, size, 0, NULL);
    account_leave(&req->span, scope);
    if (!err && earliest)
        err = date_no_earlier(req, file.fd, earliest);
    if (!err)
        err = backing_sync(req, file.fd, false);
    backing_file_close(req, &file);
    if (!err)
        err = backing_rename(req, dir_fd, partial, dir_fd, name, 0);
    if (!err)
        return backing_sync(req, dir_fd, false);
    backing_unlink(req, dir_fd, partial, 0);
    return err;
}
