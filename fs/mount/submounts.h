/* The filesystems that are mounted inside a mount. The kernel tells a FUSE daemon of none. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <sys/types.h>

/*
 * Yields the mount point of one that is inside the filesystem with this device number. It looks at
 * the mount namespace of every process that it can see.
 */
bool submount_find(dev_t device, char path[PATH_MAX]);
