/* Checks the hidden names, targets and attributes of an entry, for measfs fsck. */
#include "cli/fsck.h"
#include "fs/backing/tree.h"
#include "fs/client/offline.h"

#include <errno.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

static int compare_ids(const void *left, const void *right)
{
    const uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;

    return (a > b) - (a < b);
}

static int collect_id(struct request *req, void *context, const struct walk_entry *entry)
{
    struct check *check = context;
    struct directory_state state = {0};
    const struct directory directory = {&check->store.source, entry->fd, &state};
    uint64_t *id, **kept;

    if (is_state_directory(directory.source, entry))
        return WALK_SKIP;
    if (entry->error || !S_ISDIR(entry->st.st_mode) || directory_learn_id(req, &directory) != 0)
        return 0;
    id = malloc(sizeof(*id));
    if (!id)
        return -ENOMEM;
    *id = state.id;
    kept = tsearch(id, &check->directory_ids, compare_ids);
    if (!kept || *kept != id)
        free(id);
    return kept ? 0 : -ENOMEM;
}

/*
 * Whether a name was made for another directory of this source: 1 or 0. If no directory has its id,
 * it was made for this one in another copy.
 */
static int was_moved(struct request *req, struct check *check, const struct name *name)
{
    const uint64_t id = name_directory_id(name);
    const int err = check->directory_ids
                        ? 0
                        : tree_walk(req, check->store.source.root_fd, "", collect_id, check);

    return err ? err : tfind(&id, &check->directory_ids, compare_ids) != NULL;
}

static int check_moved(struct request *req, struct check *check, const struct directory *directory,
                       const struct name *found)
{
    struct name resealed;
    int err;

    if (strlen(found->shown) > NAME_MAX) {
        check_report(check, true, NULL,
                     "another program has moved it here from another directory; rename it in a "
                     "mount to keep it here");
        return 0;
    }
    if (!check->repairs) {
        check_report(check, true, NULL,
                     "another program has moved it here from another directory; --repair keeps it "
                     "here");
        return 0;
    }
    err = name_reseal(req, directory, found, &resealed);
    if (!err)
        check_report(check, false, NULL, "gave it its name in this directory");
    return err;
}

static void report_copy(struct check *check, const struct name *name)
{
    char what[SHOWN_NAME_BYTES + 64];

    snprintf(what, sizeof(what), "it is a conflicting copy of %.*s; keep the one that you want",
             (int)name->sealed_length, name->shown);
    check_report(check, false, NULL, what);
}

/* Sealing a retired name anew would make a mount trust it. */
static int check_authentic(struct request *req, struct check *check,
                           const struct directory *directory, const struct name *name)
{
    int is_moved;

    check_key_age(check, name->key_age);
    if (is_retired_age(directory->source, name->key_age)) {
        check->place.has_retired_name = true;
        return 0;
    }
    if (name->shown[name->sealed_length])
        report_copy(check, name);
    is_moved = name_directory_id(name) == directory->state->id ? 0 : was_moved(req, check, name);
    return is_moved > 0 ? check_moved(req, check, directory, name) : is_moved;
}

static int stop_at_once(struct request *req, void *context, int dir_fd, const char *name)
{
    return 1;
}

/* As a sync tool's folder of earlier versions does. A symlink may itself be such a version. */
static bool may_hold_entries(struct request *req, int dir_fd, const char *stored)
{
    struct backing_stat attr;

    if (backing_stat(req, dir_fd, stored, &attr) != 0 || S_ISLNK(attr.st.st_mode))
        return true;
    return S_ISDIR(attr.st.st_mode) &&
           tree_each_private_name(req, dir_fd, stored, stop_at_once, NULL) != 0;
}

int check_name(struct request *req, struct check *check, const struct directory *directory,
               const char *stored, char *shown)
{
    struct name name;
    const int kind = name_reveal(req, directory, stored, &name);

    snprintf(shown, SHOWN_NAME_BYTES, "%s", kind == ENTRY_USERS ? name.shown : stored);
    if (kind == ENTRY_USERS)
        return check_authentic(req, check, directory, &name);
    check->strays += kind == ENTRY_STRAY;
    if (kind == ENTRY_STRAY)
        check_report(check, !is_usual_stray(stored), NULL,
                     "another program has put it here, so it is not shown; measfs cat can read it "
                     "by this stored name if it is a copy of an encrypted file");
    if (kind == ENTRY_DAMAGED)
        check_report(check, true, NULL,
                     "its name is not authentic, so it is not shown; measfs cat can still read a "
                     "file by this stored name");
    /* What it holds may be the last copy of something, and a conversion of it needs its image. */
    check->saw_everything &=
        kind == ENTRY_ALIAS || kind == ENTRY_OWN ||
        (is_usual_stray(stored) && !may_hold_entries(req, directory->fd, stored));
    return kind < 0 ? kind : WALK_SKIP;
}

static int check_target(struct request *req, struct check *check, int link_fd)
{
    const struct source *source = &check->store.source;
    char stored[PATH_MAX], target[PATH_MAX];
    const ssize_t stored_length = backing_readlink(req, link_fd, stored, sizeof(stored) - 1);
    ssize_t length;
    size_t key_age;

    if (stored_length < 0)
        return (int)stored_length;
    stored[stored_length] = '\0';
    if (target_is_long(source, stored_length) && check_keep_target(check, stored) != 0)
        return -ENOMEM;
    length = target_reveal(req, source, stored, target, &key_age);
    if (length == -EBADMSG)
        check_report(check, true, NULL, "the target of this symlink is not authentic");
    else if (length >= 0)
        check_key_age(check, key_age);
    return length == -EBADMSG ? 0 : (int)MIN(length, 0);
}

int check_hidden_texts(struct request *req, struct check *check, const struct walk_entry *entry)
{
    const struct source *source = &check->store.source;
    struct attribute_counts attributes;
    int err;

    if (S_ISLNK(entry->st.st_mode))
        return check_target(req, check, entry->fd);
    err = attributes_count(req, source, entry->fd, &attributes);
    if (err)
        return err;
    if (attributes.damaged)
        check_report(check, true, NULL, "it has an extended attribute that is not authentic");
    check_key_age(check, attributes.oldest_key_age);
    return 0;
}

void check_hidden_end(struct check *check)
{
    tdestroy(check->directory_ids, free);
    tdestroy(check->long_targets, free);
}
