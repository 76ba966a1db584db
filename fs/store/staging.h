/*
 * Replaces the bytes of a backing file, in place and crash-safely. The new bytes are first written
 * to an image in the state directory. Then the file gets a marker, a header that says "my bytes
 * are in that image", and from there on the change can only be completed, which needs no key.
 * Failures are negative errnos.
 */
#pragma once

#include "crypto/header.h"
#include "fs/backing/data.h"
#include "fs/store/note.h"

#define STAGING_DIR "convert"

struct staged {
    const struct source *source;
    int dir_fd;
    struct id id;
    struct backing_file image;
    struct note note;
    bool is_in_batch; /* nothing is synced for it; the batch syncs the filesystem between the steps
                       */
};

/* Starts an empty image for the file at `target_fd`. Yields NULL on failure. */
int staging_begin(struct request *req, const struct source *source, int target_fd, bool is_in_batch,
                  struct staged **out);

/* Makes the image and its note durable. Adds to `*growth` how many bytes the target will gain. */
int staging_finish(struct request *req, struct staged *staged, int target_fd, uint64_t *growth);

/* -ENOSPC unless the filesystem of `fd` has room for that growth. */
int staging_check_room(struct request *req, int fd, uint64_t growth);

/* Declares a finished image complete, durably. */
int staging_commit(struct request *req, const struct staged *staged);

/* Opens the image that a marker names. -EBADMSG if it is missing. */
int staging_load(struct request *req, const struct source *source, const struct id *id,
                 struct staged **out);

/* Copies a committed image over its file. After a failure, only repeating this is safe. */
int staging_install(struct request *req, const struct staged *staged,
                    const struct backing_file *target);

/* The same in steps, from 0, of which each must be durable before the next begins. */
#define INSTALL_STEPS 4
int staging_install_step(struct request *req, const struct staged *staged,
                         const struct backing_file *target, unsigned step);

/* Frees `staged`; with `discard`, also deletes the image, durably. Ignores NULL. */
int staging_close(struct request *req, struct staged *staged, bool discard);

/* After a crash: deletes unfinished images, and installs those whose file is where it was. */
int staging_recover(struct request *req, const struct source *source);

/* Returns how many images there are; with `discard`, deletes them. No conversion may be running. */
int staging_sweep(struct request *req, const struct source *source, bool discard);
