/* mount -o remount: the one change that needs nothing of the running daemon. */
#pragma once

#include "fs/options/options.h"

/* Makes the mount read-only. Anything else is refused, with what to do instead. */
int remount(const char *mountpoint, const struct options *options, struct error *error);
