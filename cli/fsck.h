/* What the two halves of measfs fsck share: fsck.c walks a source, and fsck_file.c checks a file.
 */
#pragma once

#include "cli/common/progress.h"
#include "fs/client/foreign.h"
#include "fs/store/file.h"

/* What holds for the entry at hand. */
struct check_place {
    bool encrypts;    /* its directory does, or for a directory, it does itself */
    bool is_accepted; /* --accept names it, or a directory above it */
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
    int end_error; /* of its piece without length, or 0 */

    json_int_t authenticated;
    json_int_t unauthenticated;
    json_int_t plain;
    json_int_t damaged;
    json_int_t unchecked;   /* files and trees past a limit, of which nothing is known */
    json_int_t unfinished;  /* conversions */
    json_int_t outdated;    /* files of format version 1 */
    json_int_t unencrypted; /* files and directories that are against requires_encryption */
    struct foreign_files foreign;
    bool saw_every_header;
};

/* `range` may be NULL. `is_damage` is false for what loses nothing, or has been put right. */
void check_report(struct check *check, bool is_damage, const struct piece *range, const char *what);

/* Checks the regular file behind `fd`. Returns 0, or the negative errno that kept it from that. */
int check_file(struct request *req, struct check *check, int fd);
