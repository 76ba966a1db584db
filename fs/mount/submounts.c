#include "fs/mount/submounts.h"

#include <ctype.h>
#include <dirent.h>
#include <libmount.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

/* Past so many, a namespace is read again for each of its processes. */
#define MAX_REMEMBERED_NAMESPACES 256

/* One that covers the filesystem's root is on no name. A bind mount's top may be any directory. */
static bool is_inside(struct libmnt_fs *mount, struct libmnt_fs *parent)
{
    const bool covers_root = mnt_fs_streq_target(mount, mnt_fs_get_target(parent)) &&
                             strcmp(mnt_fs_get_root(parent), "/") == 0;

    return mnt_fs_get_parent_id(mount) == mnt_fs_get_id(parent) && !covers_root;
}

static bool find_child(struct libmnt_table *table, struct libmnt_fs *parent, char path[PATH_MAX])
{
    struct libmnt_iter *position = mnt_new_iter(MNT_ITER_FORWARD);
    struct libmnt_fs *mount;
    bool is_found = false;

    while (position && !is_found && mnt_table_next_fs(table, position, &mount) == 0)
        is_found = is_inside(mount, parent);
    if (is_found)
        snprintf(path, PATH_MAX, "%s", mnt_fs_get_target(mount));
    mnt_free_iter(position);
    return is_found;
}

static bool find_in_namespace(const char *process, dev_t device, char path[PATH_MAX])
{
    struct libmnt_iter *position = mnt_new_iter(MNT_ITER_FORWARD);
    struct libmnt_table *table;
    struct libmnt_fs *mount;
    char name[NAME_MAX + 32];
    bool is_found = false;

    snprintf(name, sizeof(name), "/proc/%s/mountinfo", process);
    table = mnt_new_table_from_file(name);
    while (table && position && !is_found && mnt_table_next_fs(table, position, &mount) == 0)
        is_found = mnt_fs_get_devno(mount) == device && find_child(table, mount, path);
    mnt_unref_table(table);
    mnt_free_iter(position);
    return is_found;
}

struct namespaces {
    ino_t seen[MAX_REMEMBERED_NAMESPACES];
    size_t count;
};

/* Only root can tell the namespace of another user's process, but anyone can read its table. */
static bool is_in_seen_namespace(const char *process, struct namespaces *namespaces)
{
    char name[NAME_MAX + 32];
    struct stat attr;

    snprintf(name, sizeof(name), "/proc/%s/ns/mnt", process);
    if (stat(name, &attr) != 0)
        return false;
    for (size_t i = 0; i < namespaces->count; i++)
        if (namespaces->seen[i] == attr.st_ino)
            return true;
    if (namespaces->count < MAX_REMEMBERED_NAMESPACES)
        namespaces->seen[namespaces->count++] = attr.st_ino;
    return false;
}

bool submount_find(dev_t device, char path[PATH_MAX])
{
    struct namespaces namespaces = {0};
    const struct dirent *entry;
    bool is_found;
    DIR *processes;

    is_found = find_in_namespace("self", device, path);
    processes = opendir("/proc");
    if (!processes)
        return is_found;
    while (!is_found && (entry = readdir(processes)))
        is_found = isdigit((unsigned char)entry->d_name[0]) &&
                   !is_in_seen_namespace(entry->d_name, &namespaces) &&
                   find_in_namespace(entry->d_name, device, path);
    closedir(processes);
    return is_found;
}
