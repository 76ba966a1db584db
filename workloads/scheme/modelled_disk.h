/*
 * A modelled device as a disk that any scheme can be put on. The model runs in a plain measfs
 * mount, the carrier. With root, an image in that mount becomes a loop device with ext4, so the
 * page cache, read-ahead and the journal above the model are the kernel's own. Without root, a
 * scheme's files lie in the carrier itself.
 */
#pragma once

#include "workloads/scheme/scheme.h"

/* All zero while there is none. */
struct modelled_disk {
    struct site carrier;
    struct site volume;  /* unused for a scheme that brings its own image, and without root */
    struct path profile; /* the carrier's, if that is not the device's own */
};

/*
 * Gives a site that is yet to be made its `store`, on a model of `device`. That gets a filesystem
 * if the site names one. The model is off until the carrier is told SITE_READY. Whatever this
 * returns, call modelled_disk_remove().
 */
int modelled_disk_make(struct modelled_disk *disk, struct site *site, const char *device,
                       struct error *error);

/* Removes the site too, which has to go first. */
void modelled_disk_remove(struct modelled_disk *disk, struct site *site);
