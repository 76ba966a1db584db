/*
 * What crashes have left in the staging directory. An image can be plaintext, so it must not stay.
 * It can also be the only copy of its file, so it goes only once that file is finished, or is sure
 * to be gone. No conversion may be running. Failures are negative errnos.
 */
#pragma once

#include "fs/keys/source.h"

/* Finishes the conversions and deletes their images. It searches for files that have moved. */
int recovery_run(struct request *req, const struct source *source);

struct leftovers {
    unsigned images;
    unsigned plain; /* the images, finished or not, that hold plaintext */
};

int recovery_count(struct request *req, const struct source *source, struct leftovers *leftovers);

/* Deletes all that is left, for a caller who knows that no file needs it. */
int recovery_discard(struct request *req, const struct source *source);
