/*
 * What crashes have left in the staging directory. An image can be plaintext, which must not stay.
 * It can also be the only copy of a file that is out of sight: on a filesystem that is not mounted,
 * moved away, or not yet restored. So an image is deleted once its file is finished, and is
 * encrypted if that file cannot be found. No conversion may be running. Failures are negative
 * errnos.
 */
#pragma once

#include "fs/store/store.h"

/* Follows the name of the staging directory, where an image is in a command's way. */
#define KEPT_IMAGE_ADVICE                                                                          \
    "holds the copy of a file that went missing during a conversion. Unmount, put that file "      \
    "back if you still have it, and run measfs fsck --repair"

/* Finishes the conversions and deletes their images. It searches for files that have moved. */
int recovery_run(struct request *req, struct store *store);

/* Encrypts the images that recovery_run() could not, as when the store was locked then. */
void recovery_catch_up(struct request *req, struct store *store);

struct leftovers {
    unsigned images;
    unsigned plain; /* the images, finished or not, that hold plaintext */
};

int recovery_count(struct request *req, const struct source *source, struct leftovers *leftovers);

/* Deletes all that is left, for a caller who knows that no file needs it. */
int recovery_discard(struct request *req, const struct source *source);
