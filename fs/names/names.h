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

struct variant;

/*
 * What is known of a directory of hidden names. It starts as zeros, any number of threads may share
 * it, and directory_state_release() ends it.
 */
struct directory_state {
    _Atomic uint64_t id;      /* 0 until it is known */
    atomic_bool is_id_stored; /* in the directory's file for it */
    _Atomic uint8_t name_max; /* the longest name that the source takes here; 0 until it is known */
    _Atomic(struct variant *) variants; /* see variants.h */
    _Atomic uint64_t surveyed_ns;       /* when all variants were last known, by monotonic_ns() */
    _Atomic uint64_t survey_allowed_ns; /* until then, another would take too much of the time */
};

struct directory {
    const struct source *source;
    int fd;
    struct directory_state *state;
};

/* Room for a shown name, with what a sync tool has added to it and the tag of a conflict. */
#define SHOWN_NAME_BYTES (2 * (NAME_MAX + 1))

/* Both forms of one name. It points into itself, so it must not be copied. */
struct name {
    const char *shown;
    const char *stored;
    size_t key_age;
    size_t long_size; /* of `sealed` if the name is too long to be stored whole; else 0 */
    uint8_t sealed[NAME_MAX + 32];
    char text[SHOWN_NAME_BYTES];

    /* Only name_reveal() sets these. */
    size_t sealed_length; /* how much of `shown` was sealed. Any more is a suffix or a tag */
};

/* An upgrade makes a symlink anew under this name, and then renames it over the old one. */
#define NEW_LINK_NAME ".measfs.link"

/* directory_id.c */

#define DIRECTORY_ID_NAME "measfs.id"

/* Fills in the directory's id, unless it has never had an entry. */
int directory_learn_id(struct request *req, const struct directory *directory);

/* The id of the directory that a hidden name was made in. */
uint64_t name_directory_id(const struct name *name);

/* variants.c */

/*
 * Looks for entries that sync tools have brought, which name_find() otherwise knows only from
 * listings. Due after a name was not found. It does nothing if it has looked within a second, or if
 * looking so often would take over 1% of the time.
 */
void directory_survey(struct request *req, const struct directory *directory);

bool directory_has_variants(const struct directory *directory);

/*
 * Whether a sync tool has put a copy of some entry into the directory. It is asked before something
 * that a copy would need is deleted, so it looks again whenever that 1% allows.
 */
bool directory_has_copies(struct request *req, const struct directory *directory);

/* A listing that has revealed every entry is as good as a survey. */
void directory_note_listed(const struct directory *directory);

void directory_state_release(struct directory_state *state);

/* entry.c */

/* How `shown` is stored in the directory if it is there, and else how it would be. */
int name_find(struct request *req, const struct directory *directory, const char *shown,
              struct name *name);

/*
 * The same before an entry is given that name, which then survives a crash if the entry does.
 * Follow with name_tidy(), whatever comes of it.
 */
int name_prepare(struct request *req, const struct directory *directory, const char *shown,
                 struct name *name);

/* Deletes what the name needed, unless an entry has it. */
void name_tidy(struct request *req, const struct directory *directory, const struct name *name);

/* What a listed entry is. Only the first kind is shown in a mount. */
enum entry_kind {
    ENTRY_USERS,
    ENTRY_ALIAS,   /* it has the name and the inode of one that is shown */
    ENTRY_OWN,     /* a directory's id, the rest of a long name, or NEW_LINK_NAME */
    ENTRY_STRAY,   /* it does not look like a sealed name */
    ENTRY_DAMAGED, /* it does, but it is not authentic */
};

/* Returns an enum entry_kind. `name` is filled for the first two kinds. */
int name_reveal(struct request *req, const struct directory *directory, const char *stored,
                struct name *name);

/* Gives an entry that name_reveal() has found the stored name that a new entry would get. */
int name_reseal(struct request *req, const struct directory *directory, const struct name *found,
                struct name *name);

/*
 * Due before an entry loses its name or is replaced, so that no other takes its place unnoticed.
 * Each entry that has the same name keeps its tagged name for good, and each alias is removed.
 * That changes stored names, so it comes before name_find().
 */
int name_settle_twins(struct request *req, const struct directory *directory, const char *shown);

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

/* target.c */

#define TARGETS_DIR "targets"

/* As symlinkat(). */
int target_link(struct request *req, const struct source *source, const char *target, int dir_fd,
                const char *stored_name);

/* Whether a target that is stored in so many bytes lies in a file of its own. */
bool target_is_long(const struct source *source, off_t stored_length);

/* Deletes that file, once its symlink has lost its last name, which was in this directory. */
void target_release(struct request *req, const struct directory *directory, int link_fd);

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
    size_t oldest_key_age;
    unsigned damaged; /* they look sealed, and are not authentic */
};

int attributes_count(struct request *req, const struct source *source, int fd,
                     struct attribute_counts *counts);

/* Moves them all to the present key. Nothing else may change them meanwhile. */
int attributes_upgrade(struct request *req, const struct source *source, int fd);
