/* The kernel's own filesystems, such as tracefs, on a machine that has not mounted them. */
#pragma once

#include "base/files.h"

#include <sys/mount.h>

/* The root of a mount that is attached nowhere, and so leaves no trace; or a negative errno. */
static inline int open_unattached(const char *type)
{
    const int context = fsopen(type, FSOPEN_CLOEXEC);
    const int fd = context >= 0 && fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) == 0
                       ? fsmount(context, FSMOUNT_CLOEXEC, 0)
                       : -1;

    return close_after(context, fd < 0 ? -errno : fd);
}
