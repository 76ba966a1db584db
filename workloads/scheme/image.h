/*
 * An image is a scratch file that a loop device of our own turns into a disk, with a new ext4
 * filesystem on it. It needs root. The kernel frees the loop device when its last user is gone.
 */
#pragma once

#include "workloads/scheme/scheme.h"

/* Makes the scratch folder, the file and the loop device. */
int image_attach(struct site *site, struct error *error);

struct path image_loop_path(const struct site *site);

/* Makes the filesystem and the top on `device`: the loop device, or a mapping of all its blocks. */
int image_mount(struct site *site, const char *device, struct error *error);

/* The operations of a scheme on an image. The first does both of the steps above. */
int image_make(struct site *site, struct error *error);
int image_evict(const struct site *site);
int image_stores_plainly(const struct site *site, const struct canary *canary);
void image_remove(struct site *site);
