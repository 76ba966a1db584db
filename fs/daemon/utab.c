#include "fs/daemon/utab.h"

#include <libmount.h>
#include <unistd.h>

#define UTAB_PATH "/run/mount/utab"

bool utab_lacks(const char *mountpoint)
{
    struct libmnt_table *table = geteuid() == 0 ? mnt_new_table_from_file(UTAB_PATH) : NULL;
    const bool lacks = table && !mnt_table_find_target(table, mountpoint, MNT_ITER_BACKWARD);

    mnt_unref_table(table);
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
