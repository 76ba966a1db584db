/* What the schemes share that are FUSE mounts on a folder with their stored files. */
#pragma once

#include "workloads/scheme/scheme.h"

/* Both are in the scratch folder. */
#define SOURCE_NAME "source"
#define KEY_NAME    "key"

/* Makes the scratch folder with the source, the mount point and the key, but does not mount. */
int stacked_make(struct site *site, struct error *error);

int stacked_flush(const struct site *site);
int stacked_evict(const struct site *site);
int stacked_stores_plainly(const struct site *site, const struct canary *canary);
void stacked_remove(struct site *site);
