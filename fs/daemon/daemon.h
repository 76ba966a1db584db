/* The life of a mount, from opening its source to the last flush. */
#pragma once

#include "fs/mount/mount.h"

struct daemon_config {
    const char *mountpoint;
    bool foreground;
};

/* Serves until unmounted or told to stop. Needs mount->options. Returns 0 or a negative errno. */
int daemon_run(struct mount *mount, const struct daemon_config *config, struct error *error);
