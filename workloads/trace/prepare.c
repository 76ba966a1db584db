/* The files that were already there when a trace was recorded. */
#include "base/text.h"
#include "workloads/trace/beneath.h"
#include "workloads/trace/replay.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#define MAX_PATHS 250000

/* What is known of a path, besides the size that a file needs. */
enum {
    IS_DIRECTORY = -1,
    IS_THE_TRACES = -2, /* it made the path, or one above it */
};

struct known_path {
    struct text path; /* first, so that a text alone can be the key of a search */
    int64_t need;     /* a size, or one of the above */
    bool is_final;    /* its later use says nothing of what was there at the start */
    struct known_path
        *link; /* in `paths`, the next to appear; in `origins`, the path at the start */
    char bytes[];
};

struct inventory {
    void *paths;   /* a tree of entries, by their paths at the start */
    void *origins; /* another, of the names that a rename or link gave */
    size_t count;  /* in both */
    struct known_path *first;
    struct known_path **end;
    bool lacks_memory;
};

static int compare_paths(const void *left, const void *right)
{
    const struct text *a = left, *b = right;

    return a->size == b->size ? memcmp(a->bytes, b->bytes, a->size) : a->size < b->size ? -1 : 1;
}

static struct known_path *find(void *const *tree, const char *path, size_t length)
{
    struct known_path **found = tfind(&(struct text){path, length}, tree, compare_paths);

    return found ? *found : NULL;
}

/* Yields NULL without memory. */
static struct known_path *add(struct inventory *inventory, void **tree, const char *path,
                              size_t length)
{
    struct known_path *entry = calloc(1, sizeof(*entry) + length + 1);

    if (entry)
        entry->path = (struct text){memcpy(entry->bytes, path, length), length};
    if (entry && tsearch(entry, tree, compare_paths)) {
        inventory->count++;
        return entry;
    }
    inventory->lacks_memory = true;
    free(entry);
    return NULL;
}

static void add_path(struct inventory *inventory, const char *path, size_t length, int64_t need)
{
    struct known_path *entry = add(inventory, &inventory->paths, path, length);

    if (entry) {
        entry->need = need;
        *inventory->end = entry;
        inventory->end = &entry->link;
    }
}

/* Notes the directories above `path`. Returns false if the trace made one of them. */
static bool note_parents(struct inventory *inventory, const char *path)
{
    for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
        struct known_path *known = find(&inventory->paths, path, (size_t)(slash - path));

        if (!known)
            add_path(inventory, path, (size_t)(slash - path), IS_DIRECTORY);
        else if (known->need == IS_THE_TRACES || known->is_final)
            return false;
        else
            known->need = IS_DIRECTORY;
    }
    return true;
}

static void note_path(struct inventory *inventory, const char *path, int64_t need)
{
    struct known_path *known = find(&inventory->paths, path, strlen(path));

    if (!known && note_parents(inventory, path))
        add_path(inventory, path, strlen(path), need);
    else if (known && need == IS_THE_TRACES)
        known->is_final = true;
    else if (known && known->need >= 0 && !known->is_final)
        known->need = need == IS_DIRECTORY ? need : MAX(need, known->need);
}

static int64_t need_of(const struct trace_event *event)
{
    switch (event->action) {
    case TRACE_CREATE:
    case TRACE_MKDIR:
    case TRACE_MKFIFO:
    case TRACE_SYMLINK:
        return IS_THE_TRACES;
    case TRACE_STATDIR:
    case TRACE_READDIR:
    case TRACE_RMDIR:
        return IS_DIRECTORY;
    case TRACE_READ:
        return (int64_t)(event->numbers[0] + event->numbers[1]);
    default:
        return 0;
    }
}

/* Where `path` was at the start, if it or a directory above it has been renamed. */
static void trace_back(const struct inventory *inventory, const char *path, char origin[PATH_MAX])
{
    size_t length = strlen(path);
    const struct known_path *moved;

    while (!(moved = find(&inventory->origins, path, length)) && length)
        while (length && path[--length] != '/')
            continue;
    snprintf(origin, PATH_MAX, "%s%s", moved ? moved->link->bytes : "", path + length);
}

static void note_new_name(struct inventory *inventory, const char *origin,
                          const struct trace_event *event)
{
    const bool exchanges = event->action == TRACE_RENAME && (event->numbers[0] & RENAME_EXCHANGE);
    const size_t length = strlen(event->other);
    struct known_path *name = find(&inventory->origins, event->other, length), *original;
    char other[PATH_MAX];

    if (name) {
        tdelete(name, &inventory->origins, compare_paths);
        inventory->count--;
        free(name);
    }
    trace_back(inventory, event->other, other);
    note_path(inventory, other, exchanges ? 0 : IS_THE_TRACES);
    original = exchanges ? NULL : find(&inventory->paths, origin, strlen(origin));
    name = original ? add(inventory, &inventory->origins, event->other, length) : NULL;
    if (name)
        name->link = original;
}

static int note_event(void *context, const struct trace_event *event, struct error *error)
{
    struct inventory *inventory = context;
    char origin[PATH_MAX];

    /* Nobody waits for a close, so it can bear a name that a later line is yet to make. */
    if (event->action == TRACE_CLOSE)
        return 0;
    trace_back(inventory, event->path, origin);
    note_path(inventory, origin, need_of(event));
    if (event->action == TRACE_LINK || event->action == TRACE_RENAME)
        note_new_name(inventory, origin, event);
    if (inventory->count > MAX_PATHS)
        return fail(error, -EINVAL, "line %ju: more than %d paths", (uintmax_t)event->line,
                    MAX_PATHS);
    return inventory->lacks_memory ? fail(error, -ENOMEM, "out of memory") : 0;
}

int inventory_take(struct inventory **inventory, const char *trace, struct error *error)
{
    *inventory = calloc(1, sizeof(**inventory));
    if (!*inventory)
        return fail(error, -ENOMEM, "out of memory");
    (*inventory)->end = &(*inventory)->first;
    return trace_read_file(&(struct trace_reader){note_event, *inventory, 0}, trace, error);
}

void inventory_free(struct inventory *inventory)
{
    if (inventory) {
        tdestroy(inventory->paths, free);
        tdestroy(inventory->origins, free);
    }
    free(inventory);
}

static int make_path(int dir_fd, const char *path, int64_t need)
{
    const char *name;
    int64_t written;
    const int fd = need == IS_DIRECTORY
                       ? open_parent(dir_fd, path, &name)
                       : open_beneath(dir_fd, path, O_WRONLY | O_CREAT | O_EXCL, 0600);

    /* What is there already stays as it is. */
    if (fd < 0)
        return fd == -EEXIST || fd == -EISDIR || fd == -ELOOP ? 0 : fd;
    if (need == IS_DIRECTORY)
        return close_after(fd, errno_unless(mkdirat(fd, name, 0700) == 0 || errno == EEXIST));
    written = transfer_range(fd, true, 0, (uint64_t)need);
    return close_after(fd, (int)MIN(written, 0));
}

int replay_prepare(const struct replay *replay, const struct inventory *inventory,
                   struct error *error)
{
    const struct known_path *entry;
    struct statvfs filesystem;
    double needed = 0;

    for (entry = inventory->first; entry; entry = entry->link)
        needed += (double)MAX(entry->need, 0);
    if (fstatvfs(replay->dir_fd, &filesystem) == 0 && filesystem.f_blocks &&
        needed > (double)filesystem.f_blocks * (double)filesystem.f_frsize)
        return fail(error, -EINVAL,
                    "%s: it reads files of %.3g bytes in all, more than the filesystem holds",
                    replay->trace, needed);

    for (entry = inventory->first; entry && !*replay->stop; entry = entry->link) {
        const int err =
            entry->need == IS_THE_TRACES ? 0 : make_path(replay->dir_fd, entry->bytes, entry->need);

        if (err)
            return fail_errno(error, err, "%s: cannot make %.200s", replay->trace, entry->bytes);
    }
    return 0;
}
