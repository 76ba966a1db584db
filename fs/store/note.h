/*
 * The note beside a conversion's image. It holds what writing to a file disturbs, to be put back
 * afterwards, and says where the file was. Failures are negative errnos.
 */
#pragma once

#include "fs/backing/data.h"
#include "fs/keys/source.h"

#define CAPABILITY_XATTR     "security.capability"
#define MAX_CAPABILITY_BYTES 32

struct note {
    bool is_known;
    bool is_trusted; /* only root or we can have written it, so it may give privileges back */
    uint64_t inode;
    mode_t mode;
    uid_t uid; /* these three are all ones in a note from before they were kept */
    gid_t gid;
    uint64_t length;
    int64_t birth_ns;         /* 0 if unknown */
    struct timespec times[2]; /* access, modification */
    size_t capability_size;
    uint8_t capability[MAX_CAPABILITY_BYTES];
};

/* Notes the present attributes of a file. */
int note_take(struct request *req, struct note *note, int target_fd);

/* Writes the note into an empty file, with the target's present path. */
int note_write(struct request *req, const struct note *note, const struct source *source,
               const struct backing_file *into, int target_fd);

/* Yields the path from the source's root too. -ENOENT for a note that is missing or unusable. */
int note_read(struct request *req, struct note *note, int dir_fd, const char *name,
              char path[PATH_MAX]);

/*
 * The mode that a file whose attributes are now `attr` is to have with the image's content. If that
 * is not trusted, the file loses even the set-id bits that it has.
 */
mode_t note_mode(const struct note *note, const struct stat *attr);

/* Puts back the times, set-id bits and capabilities, as far as we may. */
int note_restore(struct request *req, const struct note *note, int target_fd);
