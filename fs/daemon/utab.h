/*
 * An entry in libmount's table of mounts, whose only purpose is that umount(8) finds our helper.
 *
 * When root gives it an absolute path, umount(8) takes the type from statfs(), which says "fuse"
 * for every FUSE filesystem. It looks up the whole type, "fuse.measfs", only if the table has an
 * entry for that path. Only root can write to the table, and failures are of no consequence to the
 * mount, so none is reported.
 */
#pragma once

#include <stdbool.h>

/* Whether the path has no entry, and we could add one. */
bool utab_lacks(const char *mountpoint);

void utab_add(const char *mountpoint);

/* Removes the latest entry for that path, whoever made it. */
void utab_remove(const char *mountpoint);
