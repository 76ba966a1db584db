/*
 * One hidden name and its stored form, with no regard to the other entries of its directory.
 * Private to fs/names/.
 */
#pragma once

#include "fs/names/names.h"

/* What decides a stored name, beside the name and the key. */
struct spelling {
    uint64_t id;        /* of the directory that it was made in */
    bool is_long;       /* it is stored in the long form, though the short one would fit here */
    const char *suffix; /* what a sync tool has added to it; else empty */
};

/*
 * Seals name->shown, which ends in the suffix, with the key of that age. No two spellings give one
 * stored name: -ENOENT if this name cannot have that spelling.
 */
int stored_name_make(struct request *req, const struct directory *directory,
                     const struct spelling *spelling, size_t age, struct name *name);

/*
 * Returns an enum entry_kind, with ENTRY_USERS for any authentic name. It then fills `name`, and
 * `spelling`, which points into `stored`.
 */
int stored_name_open(struct request *req, const struct directory *directory, const char *stored,
                     struct name *name, struct spelling *spelling);

/* Whether `stored` is, by its looks alone, a short name that was made in this directory. */
bool stored_name_is_usual(const struct directory *directory, const char *stored);

/* Store and delete the file that has the rest of a long name. The first makes it durable. */
int long_name_store(struct request *req, int dir_fd, const struct name *name);
void long_name_drop(struct request *req, int dir_fd, const struct name *name);

/*
 * For the small files that hidden names need in a directory. The first returns the size, and 0 for
 * a file that is missing or cannot be ours. The second returns a descriptor, to be closed.
 */
ssize_t own_file_read(struct request *req, int dir_fd, const char *name, void *into,
                      size_t capacity);
int own_file_write(struct request *req, int dir_fd, const char *name, struct byte_span bytes);
