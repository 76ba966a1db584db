/*
 * Holds are known by inode and not by path, because a hard link, a bind mount or a container gives
 * one file many paths. Processes come and go meanwhile, and most are closed to a normal user, so
 * whatever cannot be read is passed over.
 */
#include "base/holds.h"

#include "base/files.h"
#include "base/process.h"
#include "base/text.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

/* Any beyond these count as strangers, which errs on the safe side. */
#define MAX_OURS 64

struct gathering {
    struct holds *holds;
    size_t room;
    bool lacks_memory;
    size_t our_count;
    struct {
        pid_t process;
        ino_t output; /* the pipe on its standard output, or 0 */
    } ours[MAX_OURS];
};

struct proc_path {
    char text[64];
};

static struct proc_path proc_path(pid_t process, const char *name)
{
    struct proc_path path;

    snprintf(path.text, sizeof(path.text), "/proc/%d/%s", process, name);
    return path;
}

int inode_id_of(int dir_fd, const char *path, int flags, struct inode_id *id)
{
    struct statx attr;

    *id = (struct inode_id){0};
    if (statx(dir_fd, path, flags | AT_STATX_DONT_SYNC | AT_NO_AUTOMOUNT, STATX_TYPE | STATX_INO,
              &attr) != 0)
        return -errno;
    *id = (struct inode_id){makedev(attr.stx_dev_major, attr.stx_dev_minor), attr.stx_ino,
                            attr.stx_mode};
    return 0;
}

/* 0 if it has none. The program's name, which comes before it, may hold any character. */
static pid_t parent_of(pid_t process)
{
    char line[2048] = "";
    const char *name_end;

    read_path_to_end(proc_path(process, "stat").text, line, sizeof(line) - 1);
    name_end = strrchr(line, ')');
    return name_end ? (pid_t)strtol(name_end + strlen(") S "), NULL, 10) : 0;
}

/* 0 if the descriptor is no pipe. */
static ino_t pipe_at(pid_t process, const char *descriptor)
{
    struct inode_id id;

    inode_id_of(AT_FDCWD, proc_path(process, descriptor).text, 0, &id);
    return S_ISFIFO(id.mode) ? id.inode : 0;
}

static bool add_to_ours(struct gathering *gathering, pid_t process)
{
    if (gathering->our_count == MAX_OURS)
        return false;
    gathering->ours[gathering->our_count].process = process;
    gathering->ours[gathering->our_count++].output = pipe_at(process, "fd/1");
    return true;
}

/* A shell starts a pipeline from the left, so /proc lists each reader after its writer. */
static bool joins_ours(struct gathering *gathering, pid_t process)
{
    const ino_t input = pipe_at(process, "fd/0");
    bool reads_ours = false;

    for (size_t i = 0; i < gathering->our_count; i++) {
        if (gathering->ours[i].process == process)
            return true;
        reads_ours |= input && gathering->ours[i].output == input;
    }
    return reads_ours && add_to_ours(gathering, process);
}

/* Copies `name`, which may be NULL. */
static void add(struct gathering *gathering, struct hold hold, const char *name)
{
    struct holds *holds = gathering->holds;

    if (holds->count == gathering->room) {
        const size_t room = 2 * gathering->room + 256;
        struct hold *items = reallocarray(holds->items, room, sizeof(*items));

        if (!items) {
            gathering->lacks_memory = true;
            return;
        }
        holds->items = items;
        gathering->room = room;
    }
    hold.name = name ? strdup(name) : NULL;
    gathering->lacks_memory |= name && !hold.name;
    holds->items[holds->count++] = hold;
}

/* In these functions, `hold` says whose it is. */
static void add_link(struct gathering *gathering, struct hold hold, int dir_fd, const char *link)
{
    struct inode_id id;

    if (inode_id_of(dir_fd, link, 0, &id) != 0 || S_ISSOCK(id.mode))
        return;
    hold.device = id.device;
    hold.inode = id.inode;
    add(gathering, hold, NULL);
}

static void add_places(struct gathering *gathering, struct hold hold)
{
    hold.kind = HOLD_PLACE;
    add_link(gathering, hold, AT_FDCWD, proc_path(hold.process, "cwd").text);
    add_link(gathering, hold, AT_FDCWD, proc_path(hold.process, "root").text);
}

static void add_descriptors(struct gathering *gathering, struct hold hold)
{
    DIR *list = opendir(proc_path(hold.process, "fd").text);
    struct stat link;

    if (!list)
        return;
    hold.kind = HOLD_DESCRIPTOR;
    for (const struct dirent *entry; (entry = readdir(list));) {
        if (entry->d_name[0] == '.' ||
            fstatat(dirfd(list), entry->d_name, &link, AT_SYMLINK_NOFOLLOW) != 0)
            continue;
        /* The link's own permissions say how the file was opened. */
        hold.is_written = link.st_mode & S_IWUSR;
        hold.is_updated = hold.is_written && (link.st_mode & S_IRUSR);
        add_link(gathering, hold, dirfd(list), entry->d_name);
    }
    closedir(list);
}

/* Reads "fe:01:1234" or "fe:01 1234": a device in hexadecimal, and an inode. */
static void read_inode(const char *text, struct hold *hold)
{
    char *rest;
    const unsigned long major = strtoul(text, &rest, 16);
    const unsigned long minor = *rest ? strtoul(rest + 1, &rest, 16) : 0;

    hold->device = makedev((unsigned)major, (unsigned)minor);
    hold->inode = *rest ? strtoull(rest + 1, NULL, 10) : 0;
}

/* "7f00-7f80 rw-s 00000000 fe:01 1234 /data/db-shm" */
static void add_mapping(struct gathering *gathering, struct hold hold, const char *line)
{
    const char *slash = strrchr(line, '/');
    char access[5];
    int device_at = 0;

    if (!slash || sscanf(line, "%*s %4s %*s %n", access, &device_at) != 1)
        return;
    read_inode(line + device_at, &hold);
    hold.kind = HOLD_MAPPING;
    hold.is_updated = access[1] == 'w' && access[3] == 's';
    add(gathering, hold, slash + 1);
}

/* "1: POSIX ADVISORY WRITE 12 fe:01:1234 0 EOF". One who waits for it has "->" after the number. */
static void add_lock(struct gathering *gathering, struct hold hold, const char *line)
{
    char process[16];
    int device_at = 0;

    if (strstr(line, "->") || sscanf(line, "%*s %*s %*s %*s %15s %n", process, &device_at) != 1)
        return;
    read_inode(line + device_at, &hold);
    hold.kind = HOLD_LOCK;
    hold.process = (pid_t)strtol(process, NULL, 10);
    add(gathering, hold, NULL);
}

static void add_lines(struct gathering *gathering, struct hold hold, const char *path,
                      void (*add_line)(struct gathering *, struct hold, const char *))
{
    FILE *in = fopen(path, "re");
    char *line = NULL;
    size_t room = 0;

    if (!in)
        return;
    while (getline(&line, &room, in) > 0) {
        line[strcspn(line, "\n")] = '\0';
        add_line(gathering, hold, line);
    }
    free(line);
    fclose(in);
}

static int by_inode(const void *left, const void *right)
{
    const struct hold *a = left, *b = right;

    if (a->inode != b->inode)
        return a->inode < b->inode ? -1 : 1;
    return (int)a->kind - (int)b->kind;
}

int holds_gather(struct holds *holds)
{
    struct gathering gathering = {.holds = holds};
    DIR *processes = opendir("/proc");
    pid_t ancestor = getpid();

    *holds = (struct holds){0};
    if (!processes)
        return -errno;
    while (ancestor > 0 && add_to_ours(&gathering, ancestor))
        ancestor = parent_of(ancestor);
    for (const struct dirent *entry; (entry = readdir(processes));) {
        struct hold whose = {0};
        uint64_t number;

        if (!text_to_number(entry->d_name, 1, INT_MAX, &number))
            continue;
        whose.process = (pid_t)number;
        whose.is_ours = joins_ours(&gathering, whose.process);
        add_places(&gathering, whose);
        add_descriptors(&gathering, whose);
        add_lines(&gathering, whose, proc_path(whose.process, "maps").text, add_mapping);
    }
    closedir(processes);
    add_lines(&gathering, (struct hold){0}, "/proc/locks", add_lock);
    if (holds->count)
        qsort(holds->items, holds->count, sizeof(*holds->items), by_inode);
    return gathering.lacks_memory ? -ENOMEM : 0;
}

void holds_free(struct holds *holds)
{
    for (size_t i = 0; i < holds->count; i++)
        free(holds->items[i].name);
    free(holds->items);
    *holds = (struct holds){0};
}

size_t holds_first(const struct holds *holds, ino_t inode)
{
    size_t low = 0, high = holds->count;

    while (low < high) {
        const size_t middle = low + (high - low) / 2;

        if (holds->items[middle].inode < inode)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct hold_words hold_describe(const struct hold *hold, const char *what)
{
    static const struct {
        const char *before, *after;
    } verbs[] = {
        [HOLD_DESCRIPTOR] = {"has", " open"},
        [HOLD_MAPPING] = {"has", " mapped"},
        [HOLD_LOCK] = {"has a lock on", ""},
        [HOLD_PLACE] = {"works in", ""},
    };
    const struct process_name name = process_name(hold->process);
    char who[96] = "another program";
    struct hold_words words;

    if (*name.text)
        snprintf(who, sizeof(who), "%s (process %d)", name.text, hold->process);
    snprintf(words.text, sizeof(words.text), "%s %s %s%s", who, verbs[hold->kind].before, what,
             verbs[hold->kind].after);
    return words;
}
