#include "fs/mount/submounts.h"

#include <ctype.h>
#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

/* Past so many, a namespace is read again for each of its processes. */
#define MAX_REMEMBERED_NAMESPACES 256

/* The start of a line of mountinfo. */
struct mount_line {
    char id[16];
    char parent_id[16];
    char device[32];
    char point[PATH_MAX];
};

static bool next_line(FILE *table, struct mount_line *line)
{
    return fscanf(table, "%15s %15s %31s %*s %4095s%*[^\n]", line->id, line->parent_id,
                  line->device, line->point) == 4;
}

/* One that covers all of `parent` is on no name of it. Leaves the table's position as it was. */
static bool find_child(FILE *table, const struct mount_line *parent, char path[PATH_MAX])
{
    const long position = ftell(table);
    struct mount_line line;

    rewind(table);
    while (next_line(table, &line)) {
        if (strcmp(line.parent_id, parent->id) == 0 && strcmp(line.point, parent->point) != 0) {
            memcpy(path, line.point, strlen(line.point) + 1);
            return true;
        }
    }
    fseek(table, position, SEEK_SET);
    return false;
}

static bool find_in_namespace(const char *process, const char *device, char path[PATH_MAX])
{
    char name[NAME_MAX + 32];
    struct mount_line line;
    bool is_found = false;
    FILE *table;

    snprintf(name, sizeof(name), "/proc/%s/mountinfo", process);
    table = fopen(name, "re");
    if (!table)
        return false;
    while (!is_found && next_line(table, &line))
        is_found = strcmp(line.device, device) == 0 && find_child(table, &line, path);
    fclose(table);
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
    char number[32];
    bool is_found;
    DIR *processes;

    snprintf(number, sizeof(number), "%u:%u", major(device), minor(device));
    is_found = find_in_namespace("self", number, path);
    processes = opendir("/proc");
    if (!processes)
        return is_found;
    while (!is_found && (entry = readdir(processes)))
        is_found = isdigit((unsigned char)entry->d_name[0]) &&
                   !is_in_seen_namespace(entry->d_name, &namespaces) &&
                   find_in_namespace(entry->d_name, number, path);
    closedir(processes);
    return is_found;
}
