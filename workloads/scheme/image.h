/*
 * An image is a scratch file that a loop device of our own turns into a disk, with a new
 * filesystem on it. It needs root. The kernel frees the loop device when its last user is gone.
 */
#pragma once

#include "workloads/scheme/scheme.h"

/* The type of the directory's filesystem if an image can have that, and else "ext4". */
const char *image_filesystem_like(const char *directory);

/* The size of an image of that type in which so much data fits. */
uint64_t image_bytes_for(const char *filesystem, double data_bytes);

/* Makes the scratch folder, the file and the loop device. */
int image_attach(struct site *site, struct error *error);

struct path image_loop_path(const struct site *site);

/*
 * Makes the filesystem and the top on `device`: the loop device, or a mapping of all its blocks.
 * `mkfs_option` may be empty.
 */
int image_mount(struct site *site, const char *device, const char *mkfs_option,
                struct error *error);

/* The operations of a scheme on an image. */
int image_evict(const struct site *site);
int image_stores_plainly(const struct site *site, const struct canary *canary);
void image_remove(struct site *site);
