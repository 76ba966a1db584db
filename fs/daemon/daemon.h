/* The life of a mount, from opening its source to the last sync. */
#pragma once

#include "fs/mount/mount.h"

struct daemon_config {
    const char *mountpoint;
    bool foreground;
};

/*
 * Serves mount, which needs its options, until it is unmounted or told to stop. `req` is for
 * the work before and after. Returns 0 or a negative errno.
 */
int daemon_run(struct request *req, struct mount *mount, const struct daemon_config *config,
               struct error *error);
