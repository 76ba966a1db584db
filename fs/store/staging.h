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
    bool was_interrupted; /* so its file may be half written */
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
int staging_install(struct request *req, struct staged *staged, const struct backing_file *target);

/* The same in steps, from 0, of which each must be durable before the next begins. */
#define INSTALL_STEPS 4
int staging_install_step(struct request *req, const struct staged *staged,
                         const struct backing_file *target, unsigned step);

/* Frees `staged`; with `discard`, also deletes the image, durably. Ignores NULL. */
int staging_close(struct request *req, struct staged *staged, bool discard);

/* The rest is for recovery.c. */

/* As staging_load(), and yields the file's path from the note, or else an empty one. */
int staging_load_with_path(struct request *req, const struct source *source, const struct id *id,
                           char path[PATH_MAX], struct staged **out);

/* Recovery needs no key, so ownership is all that vouches for a note and its image. */
bool staging_is_written_by(struct request *req, const struct staged *staged, uid_t user);

/* As staging_commit(), in place of the image of another conversion. */
int staging_commit_as(struct request *req, const struct staged *staged, const struct id *id);

/* Writes HEADER_BYTES. */
int staging_build_marker(const struct staged *staged, uint8_t *marker);

/*
 * A backup may have copied the file while it was half written. This keeps the finished file from
 * getting a modification time that it had then, at which the backup would not copy it again.
 */
void staging_pick_unseen_mtime(struct request *req, struct staged *staged, int target_fd);
