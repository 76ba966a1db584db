#include "fs/daemon/utab.h"

#include <libmount.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define UTAB_PATH "/run/mount/utab"

/* libmount has no public call that reads this table alone. */
bool utab_lacks(const char *mountpoint)
{
    char *escaped = geteuid() == 0 ? mnt_mangle(mountpoint) : NULL, *line = NULL;
    FILE *table = escaped ? fopen(UTAB_PATH, "re") : NULL;
    char field[4 * PATH_MAX + sizeof(" TARGET= ")];
    bool lacks = table;
    size_t room = 0;

    snprintf(field, sizeof(field), " TARGET=%s ", escaped ? escaped : "");
    while (lacks && getline(&line, &room, table) > 0)
        lacks = !strstr(line, field);
    if (table)
        fclose(table);
    free(line);
    free(escaped);
    return lacks;
}

/* Adds `entry`, or with a `mountpoint` in its place, removes one. */
static void update_table(const char *mountpoint, struct libmnt_fs *entry)
{
    struct libmnt_update *update = geteuid() == 0 ? mnt_new_update() : NULL;

    if (update && mnt_update_set_fs(update, 0, mountpoint, entry) == 0)
        mnt_update_table(update, NULL);
    mnt_free_update(update);
}

/*
 * The entry names no helper and not the true source. So one that a killed daemon leaves behind does
 * nothing to a later mount, and mount(8) still records the user's options in an entry of its own.
 */
void utab_add(const char *mountpoint)
{
    struct libmnt_fs *entry = mnt_new_fs();

    if (entry && mnt_fs_set_source(entry, "measfs") == 0 &&
        mnt_fs_set_target(entry, mountpoint) == 0 && mnt_fs_set_options(entry, "x-measfs") == 0)
        update_table(NULL, entry);
    mnt_unref_fs(entry);
}

void utab_remove(const char *mountpoint)
{
    update_table(mountpoint, NULL);
}
