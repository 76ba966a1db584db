#include "workloads/trace/inventory.h"

#include "base/text.h"
#include "base/units.h"
#include "workloads/trace/beneath.h"
#include "workloads/trace/footprint.h"
#include "workloads/trace/growth.h"

#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#define MAX_PATHS      250000
#define MAX_PATH_BYTES (32 * MIB) /* of all of those together */
#define MAX_REGIONS    65536

/* What is known of a path, besides the size that a file needs. */
enum {
    IS_DIRECTORY = -1,
    IS_THE_TRACES = -2, /* it made the path, or one above it */
};

struct known_path {
    struct text path;           /* first, so that a text alone can be the key of a search */
    int64_t need;               /* a size, or one of the above */
    bool is_final;              /* its later use says nothing of what was there at the start */
    bool is_changed;            /* the trace writes, replaces, moves or deletes what was there */
    uint64_t first_size;        /* as far as that is known, and still there */
    struct filling filling;     /* what the trace writes to it */
    struct footprint footprint; /* for a device, in place of `need` and `filling` */

    /* In `paths`, the next to appear; in `origins`, the path at the start. */
    struct known_path *link;
    char bytes[];
};

struct inventory {
    void *paths;       /* a tree of entries, by their paths at the start */
    void *origins;     /* another, of the names that a rename or link gave */
    size_t count;      /* in both */
    size_t path_bytes; /* likewise */
    struct known_path *first;
    struct known_path **end;
    bool lacks_memory;
    size_t regions; /* in all footprints */
    struct growth growth;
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
        inventory->path_bytes += length;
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

/* A link counts, since the trace may write through the new name after it has moved that. */
static bool changes_its_path(const struct trace_event *event)
{
    switch (event->action) {
    case TRACE_OPEN:
    case TRACE_CLOSE:
    case TRACE_READ:
    case TRACE_FSYNC:
    case TRACE_FDATASYNC:
    case TRACE_STAT:
    case TRACE_STATDIR:
    case TRACE_READDIR:
        return false;
    default:
        return strcmp(event->path, ".") != 0;
    }
}

/* A path that is not known lies below one that the trace has changed. */
static void note_change(struct inventory *inventory, const char *path)
{
    struct known_path *known = find(&inventory->paths, path, strlen(path));

    if (known)
        known->is_changed = true;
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
        inventory->path_bytes -= length;
        free(name);
    }
    trace_back(inventory, event->other, other);
    note_path(inventory, other, exchanges ? 0 : IS_THE_TRACES);
    note_change(inventory, other);
    original = exchanges ? NULL : find(&inventory->paths, origin, strlen(origin));
    name = original ? add(inventory, &inventory->origins, event->other, length) : NULL;
    if (name)
        name->link = original;
}

static void note_on_device(struct inventory *inventory, const struct trace_event *event)
{
    struct known_path *device;
    int added = 0;

    note_path(inventory, event->path, 0);
    if (changes_its_path(event))
        note_change(inventory, event->path);
    device = find(&inventory->paths, event->path, strlen(event->path));
    if (device && (event->action == TRACE_READ || event->action == TRACE_WRITE))
        added = footprint_add(&device->footprint, event->numbers[0], event->numbers[1]);
    inventory->lacks_memory |= added < 0;
    inventory->regions += (size_t)MAX(added, 0);
}

/* What a write replaced has to be there too, since overwriting can cost more than appending. */
static void note_content(struct known_path *file, const struct trace_event *event)
{
    const uint64_t *numbers = event->numbers;

    if (event->action == TRACE_OPEN && file->filling.written == 0)
        file->first_size = numbers[0];
    else if (event->action == TRACE_TRUNCATE)
        file->first_size = MIN(file->first_size, numbers[0]);
    else if (event->action == TRACE_WRITE && numbers[0] < file->first_size)
        file->need = MAX(file->need, (int64_t)MIN(numbers[0] + numbers[1], file->first_size));
    filling_note(&file->filling, event);
}

static void note_on_file(struct inventory *inventory, const struct trace_event *event)
{
    struct known_path *known;
    char origin[PATH_MAX];

    trace_back(inventory, event->path, origin);
    note_path(inventory, origin, need_of(event));
    if (changes_its_path(event))
        note_change(inventory, origin);
    known = find(&inventory->paths, origin, strlen(origin));
    if (known && known->need >= 0 && !known->is_final)
        note_content(known, event);
    if (event->action == TRACE_LINK || event->action == TRACE_RENAME)
        note_new_name(inventory, origin, event);
    growth_note(&inventory->growth, event);
}

int inventory_note(struct inventory *inventory, const struct trace_event *event,
                   struct error *error)
{
    /* Nobody waits for a close, so it can bear a name that a later line is yet to make. */
    if (event->is_on_device)
        note_on_device(inventory, event);
    else if (event->action != TRACE_CLOSE)
        note_on_file(inventory, event);
    if (inventory->count > MAX_PATHS)
        return fail(error, -EINVAL, "line %ju: more than %d paths", (uintmax_t)event->line,
                    MAX_PATHS);
    if (inventory->path_bytes > MAX_PATH_BYTES)
        return fail(error, -EINVAL,
                    "line %ju: its paths and their directories have more than %s of names",
                    (uintmax_t)event->line, format_bytes(MAX_PATH_BYTES).text);
    if (inventory->regions > MAX_REGIONS)
        return fail(error, -EINVAL, "line %ju: its requests are spread over more than %s",
                    (uintmax_t)event->line, format_bytes(MAX_REGIONS * REGION_BYTES).text);
    return inventory->lacks_memory ? fail(error, -ENOMEM, "out of memory") : 0;
}

struct inventory *inventory_new(void)
{
    struct inventory *inventory = calloc(1, sizeof(*inventory));

    if (inventory)
        inventory->end = &inventory->first;
    return inventory;
}

void inventory_free(struct inventory *inventory)
{
    if (!inventory)
        return;
    for (struct known_path *entry = inventory->first; entry; entry = entry->link)
        footprint_release(&entry->footprint);
    tdestroy(inventory->paths, free);
    tdestroy(inventory->origins, free);
    growth_release(&inventory->growth);
    free(inventory);
}

const char *inventory_find_victim(const struct inventory *inventory, int dir_fd)
{
    for (const struct known_path *entry = inventory->first; entry; entry = entry->link) {
        const int fd =
            entry->is_changed ? open_beneath(dir_fd, entry->bytes, O_PATH | O_NOFOLLOW, 0) : -1;

        if (fd >= 0) {
            close(fd);
            return entry->bytes;
        }
    }
    return NULL;
}

static int make_path(int dir_fd, const struct known_path *entry, const atomic_bool *stop)
{
    const char *name;
    const int fd = entry->need == IS_DIRECTORY
                       ? open_parent(dir_fd, entry->bytes, &name)
                       : open_beneath(dir_fd, entry->bytes, O_WRONLY | O_CREAT | O_EXCL, 0600);
    int err;

    if (fd < 0)
        return fd == -EEXIST || fd == -EISDIR || fd == -ELOOP ? 0 : fd;
    if (entry->need == IS_DIRECTORY)
        return close_after(fd, errno_unless(mkdirat(fd, name, 0700) == 0 || errno == EEXIST));
    err = write_noise(fd, 0, (uint64_t)entry->need);
    return close_after(fd, err ? err : footprint_fill(&entry->footprint, fd, stop));
}

/* Less what the directory holds under the same names, which an earlier replay may have left. */
static double needed_bytes(const struct inventory *inventory, int dir_fd)
{
    double needed = (double)inventory->growth.peak_bytes;

    for (const struct known_path *entry = inventory->first; entry; entry = entry->link) {
        const int fd = open_beneath(dir_fd, entry->bytes, O_PATH, 0);
        const bool is_made = fd < 0 && entry->need > 0;
        struct stat attr;

        needed +=
            (double)MAX(MAX(is_made ? (uint64_t)entry->need : 0, filling_bytes(entry->filling)),
                        entry->footprint.bytes);
        if (fd >= 0 && fstat(fd, &attr) == 0 && S_ISREG(attr.st_mode))
            needed -= (double)MIN(attr.st_blocks * S_BLKSIZE, attr.st_size);
        close_after(fd, 0);
    }
    return needed;
}

int inventory_prepare(const struct inventory *inventory, int dir_fd, const atomic_bool *stop,
                      struct error *error)
{
    const double needed = needed_bytes(inventory, dir_fd);
    struct statvfs filesystem;

    if (fstatvfs(dir_fd, &filesystem) == 0 && filesystem.f_blocks &&
        needed > (double)filesystem.f_bavail * (double)filesystem.f_frsize)
        return fail(error, -ENOSPC, "it needs at least %s, but the directory has %s free",
                    format_bytes((uint64_t)MIN(needed, 0x1p63)).text,
                    format_bytes(filesystem.f_bavail * filesystem.f_frsize).text);
    for (const struct known_path *entry = inventory->first; entry && !*stop; entry = entry->link) {
        const int err = entry->need == IS_THE_TRACES ? 0 : make_path(dir_fd, entry, stop);

        if (err)
            return fail_errno(error, err, "cannot make %.200s", entry->bytes);
    }
    return *stop ? fail(error, -EINTR, "interrupted") : 0;
}
