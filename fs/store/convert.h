/*
 * The parts of a conversion that file_convert.c shares with batch.c and recovery.c.
 * Private to fs/store/.
 */
#pragma once

#include "fs/store/file.h"

/* What is wanted of a file. With all zero, that is only to complete an earlier conversion. */
struct order {
    const struct format *format;
    bool upgrades;
    bool is_in_batch;
    uint64_t max_size; /* of an upgrade: the content past it is left behind */
    abandon_test *is_abandoned;
    struct identity payer; /* whose limits on space hold for the image */
};

/* A file's content in its new format. The file itself is untouched so far. */
struct image {
    struct staged *staged; /* NULL if there is no image */
    struct content content;
};

/* Counts a conversion, unless the file is passed through. Take it from `conversions` afterwards. */
bool conversion_may_begin(struct request *req, struct file *file);

/*
 * The rest need the file's gate to themselves. The first leaves no image if the file needs none, or
 * if it fails. `growth` is as for staging_finish().
 */
int file_make_image(struct request *req, struct file *file, struct order order, struct image *image,
                    uint64_t *growth);
void discard_unused_image(struct request *req, struct image *image);

/* Serves the file from a committed image, which it takes over. */
void file_enter_image(struct request *req, struct file *file, const struct image *image);

/* Serves it from its own bytes again, once they are installed, and deletes the image. */
int file_leave_image(struct request *req, struct file *file);
