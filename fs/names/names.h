/*
 * Between what users call things and what the source stores: the names of entries, the targets of
 * symlinks, and extended attributes. Unless the source hides names, each is stored as it is, and
 * these functions pass it through. docs/format.md has the stored forms.
 *
 * Failures are negative errnos, with -ENOKEY while a source that hides names is locked, and
 * -EBADMSG for what is not authentic.
 */
#pragma once

#include "fs/keys/source.h"

/* What is known of a directory's id. It starts as zeros, and any number of threads may share it. */
struct directory_id {
    _Atomic uint64_t value; /* 0 until it is known */
    atomic_bool is_stored;  /* in the directory's file for it */
};

struct directory {
    const struct source *source;
    int fd;
    struct directory_id *id;
};

/* Both forms of one name. It points into itself, so it must not be copied. */
struct name {
    const char *shown;
    const char *stored;
    size_t key_age;
    size_t long_size; /* of `sealed` if the name is too long to be stored whole; else 0 */
    uint8_t sealed[NAME_MAX + 32];
    char text[NAME_MAX + 1];
};

/* entry.c */

#define DIRECTORY_ID_NAME "measfs.id"

/* How `shown` is stored in the directory if it is there, and else how it would be. */
int name_find(struct request *req, const struct directory *directory, const char *shown,
              struct name *name);

/*
 * The same before an entry is given that name, which then survives a crash if the entry does.
 * Follow with name_tidy(), whatever comes of it. The second is for a name that is to leave an old
 * key.
 */
int name_prepare(struct request *req, const struct directory *directory, const char *shown,
                 struct name *name);
int name_prepare_anew(struct request *req, const struct directory *directory, const char *shown,
                      struct name *name);

/* Deletes what the name needed, unless an entry has it. */
void name_tidy(struct request *req, const struct directory *directory, const struct name *name);

/* Finds the next entry that has the same name under an older key. -ENOENT if there is none. */
int name_find_twin(struct request *req, const struct directory *directory, const struct name *name,
                   struct name *twin);

/* What a listed entry is. Only the first kind is shown in a mount. */
enum entry_kind {
    ENTRY_USERS,
    ENTRY_OWN,       /* a directory's id, or the rest of a long name */
    ENTRY_STRAY,     /* it does not look like a sealed name */
    ENTRY_DAMAGED,   /* it does, but it is not authentic */
    ENTRY_MISPLACED, /* it is authentic, but was made for another directory */
};

/* Returns an enum entry_kind. `name` is filled for the first and the last kind. */
int name_reveal(struct request *req, const struct directory *directory, const char *stored,
                struct name *name);

/* Opens a relative path of shown names with O_PATH, following no symlink and refusing "..". */
int name_open_path(struct request *req, const struct source *source, const char *path);

/* strays.c */

#define STRAYS_DIR "strays"

/* Whether a stray entry is of the kind that desktops, sync tools and filesystems leave everywhere.
 */
bool is_usual_stray(const char *stored);

/*
 * Empties a directory of hidden names that only looks empty, so that it can be removed. What is not
 * measfs's own moves to STRAYS_DIR in the state directory. -ENOTEMPTY if it has an entry of its
 * users.
 */
int directory_clear(struct request *req, const struct directory *directory);

/*
 * A copy from a backup, or a power cut on btrfs, can leave a name under an older key too, which
 * would show once the newer is gone. This moves those to STRAYS_DIR, unless they are the same
 * inode.
 */
int name_drop_twins(struct request *req, const struct directory *directory,
                    const struct name *name);

/* target.c */

/* As symlinkat(). */
int target_link(struct request *req, const struct source *source, const char *target, int dir_fd,
                const char *stored_name);

/* Returns the length, and adds a NUL. `key_age` may be NULL. */
ssize_t target_read(struct request *req, const struct source *source, int link_fd,
                    char target[PATH_MAX], size_t *key_age);

/* The same for a sealed target that has been read. `stored` may be `target`. */
ssize_t target_reveal(struct request *req, const struct source *source, const char *stored,
                      char target[PATH_MAX], size_t *key_age);

/* The length of a target that is stored in so many bytes, or 0 if only target_read() can tell. */
off_t target_length(const struct source *source, off_t stored_length);

/* Deletes the long targets that are under an old key. No symlink may need them. */
int targets_drop_old(struct request *req, const struct source *source);

/* attribute.c. These are as the system calls. A NULL value removes the attribute. */

ssize_t attribute_get(struct request *req, const struct source *source, int fd, const char *name,
                      void *value, size_t size);
ssize_t attribute_list(struct request *req, const struct source *source, int fd,
                       char names[XATTR_LIST_MAX]);
int attribute_change(struct request *req, const struct source *source, int fd, const char *name,
                     struct byte_span value, int flags);

struct attribute_counts {
    unsigned old;     /* under an old key */
    unsigned damaged; /* they look sealed, and are not authentic */
};

int attributes_count(struct request *req, const struct source *source, int fd,
                     struct attribute_counts *counts);

/* Moves them all to the present key. Nothing else may change them meanwhile. */
int attributes_upgrade(struct request *req, const struct source *source, int fd);
