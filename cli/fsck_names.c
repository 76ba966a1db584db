/* Checks the hidden names, targets and attributes of an entry, for measfs fsck. */
#include "cli/fsck.h"
#include "fs/backing/tree.h"

#include <errno.h>
#include <stdio.h>
#include <sys/param.h>

/* It is what a copy from a backup of a directory that was since made anew looks like. */
static int adopt(struct request *req, struct check *check, const struct directory *directory,
                 const struct name *found)
{
    struct name name;
    int err = name_prepare(req, directory, found->shown, &name);

    if (err)
        return err;
    err = tree_rename_unless_taken(req, directory->fd, found->stored, name.stored);
    name_tidy(req, directory, err ? &name : found);
    if (!err || err == -EEXIST)
        check_report(check, err, NULL,
                     err ? "its name was made for another directory, and is taken in this one"
                         : "gave it its name in this directory");
    return err == -EEXIST ? 0 : err;
}

int check_name(struct request *req, struct check *check, const struct directory *directory,
               const char *stored, char *shown)
{
    struct name name;
    const int kind = name_reveal(req, directory, stored, &name);
    const bool is_authentic = kind == ENTRY_USERS || kind == ENTRY_MISPLACED;

    snprintf(shown, NAME_MAX + 1, "%s", is_authentic ? name.shown : stored);
    check->strays += kind == ENTRY_STRAY;
    if (kind == ENTRY_STRAY)
        check_report(check, !is_usual_stray(stored), NULL,
                     "another program has put it here, so it is not encrypted and is not shown");
    if (kind == ENTRY_DAMAGED)
        check_report(check, true, NULL,
                     "its name is not authentic, so it is not shown; measfs cat can still read a "
                     "file by this stored name");
    if (kind == ENTRY_MISPLACED && check->repairs)
        return adopt(req, check, directory, &name);
    if (kind == ENTRY_MISPLACED)
        check_report(check, true, NULL,
                     "its name was made for another directory, so it is not shown; --repair shows "
                     "it in this one");
    /* What it holds may be the last copy of something, and a conversion of it needs its image. */
    check->saw_every_header &= is_authentic || kind == ENTRY_OWN || is_usual_stray(stored);
    return is_authentic ? 0 : kind < 0 ? kind : WALK_SKIP;
}

int check_hidden_texts(struct request *req, struct check *check, const struct walk_entry *entry)
{
    const struct source *source = &check->store.source;
    struct attribute_counts attributes;
    char target[PATH_MAX];
    int err;

    if (S_ISLNK(entry->st.st_mode)) {
        err = (int)MIN(target_read(req, source, entry->fd, target, NULL), 0);
        if (err == -EBADMSG)
            check_report(check, true, NULL, "the target of this symlink is not authentic");
        return err == -EBADMSG ? 0 : err;
    }
    err = attributes_count(req, source, entry->fd, &attributes);
    if (!err && attributes.damaged)
        check_report(check, true, NULL, "it has an extended attribute that is not authentic");
    return err;
}
