/* What the parts of measfs fsck share. fsck.c walks a source, and the others check an entry. */
#pragma once

#include "cli/common/progress.h"
#include "fs/backing/tree.h"
#include "fs/client/foreign.h"
#include "fs/names/names.h"
#include "fs/store/file.h"

/* What holds for the entry at hand. */
struct check_place {
    bool encrypts;         /* its directory does, or for a directory, it does itself */
    bool is_accepted;      /* --accept names it, or a directory above it */
    bool has_retired_name; /* it has, or a directory above it */
};

struct check {
    struct store store;
    bool repairs;
    bool requires_encryption; /* the flag or the source says so */
    struct progress progress;
    json_t *findings; /* NULL unless the report is in JSON */

    const char *path; /* of the entry at hand */
    struct check_place place;
    bool is_damaged;
    bool is_retired; /* and has been counted as that */
    int end_error;   /* of its piece without length, or 0 */

    json_int_t authenticated;
    json_int_t unauthenticated;
    json_int_t plain;
    json_int_t damaged;
    json_int_t unchecked;   /* files and trees past a limit, of which nothing is known */
    json_int_t unfinished;  /* conversions */
    json_int_t outdated;    /* files of format version 1 */
    json_int_t unencrypted; /* files and directories that are against requires_encryption */
    json_int_t strays;      /* entries that other programs have put among hidden names */
    json_int_t retired;     /* entries that a mount does not serve, for a retired key */
    struct foreign_files foreign;
    bool saw_everything; /* so no file or symlink that it has missed can need a leftover */
    bool has_refuges;    /* something was set aside in the state directory */

    bool is_key_accepted[1 + MAX_EARLIER_KEYS]; /* by age: --accept has named something under it */
    void *directory_ids; /* for tsearch(): those of all directories, once they were needed */
    void *long_targets;  /* likewise: the stored targets that name a file */
};

/* `range` may be NULL. `is_damage` is false for what loses nothing, or has been put right. */
void check_report(struct check *check, bool is_damage, const struct piece *range, const char *what);

/* Checks the regular file behind `fd`. Returns 0, or the negative errno that kept it from that. */
int check_file(struct request *req, struct check *check, int fd);

/*
 * For a source that hides names. The first writes the entry's name into `shown`, where check->path
 * must end, and returns WALK_SKIP for an entry that is not one of the users'.
 */
int check_name(struct request *req, struct check *check, const struct directory *directory,
               const char *stored, char *shown);
int check_hidden_texts(struct request *req, struct check *check, const struct walk_entry *entry);

/* Frees what those two have kept. */
void check_hidden_end(struct check *check);

/* The rest is for measfs's own files, before and after the walk. */

/* Reports a key store that lacks keys which the source has been written with. */
void check_key_store(struct request *req, struct check *check);

/* Takes note of the key that the entry at hand, its name or an attribute is under. */
void check_key_age(struct check *check, size_t key_age);

/* Takes note of a stored target that names a file, which is then no leftover. */
int check_keep_target(struct check *check, const char *reference);

/* Reports leftovers, deletes them if it may, and takes accepted keys back into use. */
int check_state_directory(struct request *req, struct check *check, struct error *error);
