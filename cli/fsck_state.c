/* Checks the state directory for measfs fsck: the keys, and what was left there or set aside. */
#include "cli/fsck.h"
#include "fs/client/offline.h"
#include "fs/names/key_fit.h"
#include "fs/store/recovery.h"

#include <errno.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Each counts as a path of its own. */
static void report_own(struct check *check, const char *name, bool is_damage, const char *what)
{
    char path[PATH_MAX];

    snprintf(path, sizeof(path), "%s/%s", check->store.source.control_name, name);
    check->path = path;
    check->is_damaged = false;
    check_report(check, is_damage, NULL, what);
    check->path = NULL;
}

void check_key_store(struct request *req, struct check *check)
{
    struct error error;

    if (check->store.source.keyed &&
        key_fit_refuse_wrong_store(req, &check->store.source, &error) != 0) {
        check->saw_everything = false;
        report_own(check, KEYSTORE_NAME, true, error.text);
    }
}

void check_key_age(struct check *check, size_t key_age)
{
    if (!is_retired_age(&check->store.source, key_age))
        return;
    check->is_key_accepted[key_age] |= check->place.is_accepted;
    if (check->is_retired)
        return;
    check->is_retired = true;
    check->retired++;
    check_report(check, false, NULL, "it is under a retired key, so a mount does not serve it");
}

/* Only a walk that saw every file can tell that what a crash left belongs to none. */
static bool knows_what_is_needed(const struct check *check)
{
    return check->saw_everything && !check->unfinished;
}

static int check_images(struct request *req, struct check *check)
{
    const struct source *source = &check->store.source;
    struct leftovers left;
    int err = recovery_count(req, source, &left);

    if (err || !left.images)
        return err;
    if (check->repairs && knows_what_is_needed(check)) {
        err = recovery_discard(req, source);
        if (!err)
            report_own(check, STAGING_DIR, false, "deleted conversion images that no file needs");
        return err;
    }
    if (left.plain) {
        check->unencrypted += check->requires_encryption;
        report_own(check, STAGING_DIR, false,
                   "an interrupted conversion has left plaintext here; a writable mount that has "
                   "the keys deletes or encrypts it");
    }
    if (knows_what_is_needed(check))
        report_own(check, STAGING_DIR, false,
                   "holds conversion images that no file needs; --repair deletes them");
    return 0;
}

static int mention_refuge(struct request *req, void *context, int dir_fd, const char *name)
{
    struct check *check = context;
    char path[sizeof(STRAYS_DIR) + NAME_MAX + 1];

    snprintf(path, sizeof(path), STRAYS_DIR "/%s", name);
    check->has_refuges = true;
    report_own(check, path, false,
               "holds what was not shown and was in the way; delete it when you like");
    return 0;
}

struct target_sweep {
    struct check *check;
    unsigned unused;
};

static int compare_texts(const void *a, const void *b)
{
    return strcmp(a, b);
}

int check_keep_target(struct check *check, const char *reference)
{
    char *copy;

    if (tfind(reference, &check->long_targets, compare_texts))
        return 0;
    copy = strdup(reference);
    if (copy && tsearch(copy, &check->long_targets, compare_texts))
        return 0;
    free(copy);
    return -ENOMEM;
}

static int sweep_target(struct request *req, void *context, int dir_fd, const char *name)
{
    struct target_sweep *sweep = context;

    if (tfind(name, &sweep->check->long_targets, compare_texts))
        return 0;
    sweep->unused++;
    return sweep->check->repairs ? backing_unlink(req, dir_fd, name, 0) : 0;
}

/* The walk has not been among what was set aside, where a symlink may lie too. */
static int check_long_targets(struct request *req, struct check *check)
{
    struct target_sweep sweep = {check, 0};
    int err;

    if (!check->saw_everything || check->has_refuges)
        return 0;
    err = tree_each_private_name(req, check->store.source.state_fd, TARGETS_DIR, sweep_target,
                                 &sweep);
    if (!err && sweep.unused)
        report_own(check, TARGETS_DIR, false,
                   check->repairs ? "deleted targets that no symlink has"
                                  : "holds targets that no symlink has; --repair deletes them");
    return err;
}

static int check_leftovers(struct request *req, struct check *check)
{
    const struct source *source = &check->store.source;
    int err;

    if (knows_what_is_needed(check) && !check->store.read_only)
        redo_drop_leftovers(req, &check->store.redo);
    err = check_images(req, check);
    if (err || !source_hides_names(source))
        return err;
    err = tree_each_private_name(req, source->state_fd, STRAYS_DIR, mention_refuge, check);
    return err ? err : check_long_targets(req, check);
}

static int recall_accepted_keys(struct request *req, struct check *check, struct error *error)
{
    struct source *source = &check->store.source;
    int err;

    if (!memchr(check->is_key_accepted, true, sizeof(check->is_key_accepted)))
        return 0;
    err = source_edit_keystore(req, source, error);
    if (err)
        return err;
    for (size_t age = 1; !err && age < source->keyring->count; age++)
        if (check->is_key_accepted[age])
            err = keystore_recall_key(&source->keystore, source->keyring->masters, age - 1);
    if (err == -ENOSPC)
        return fail(error, err,
                    "only %d old keys can be in use at once; accept less at a time, "
                    "and run measfs upgrade -r in between",
                    MAX_OLD_KEYS);
    if (err)
        return fail_errno(error, err, "cannot take a retired key back into use");
    err = source_save_keystore(req, source, &source->keystore, error);
    if (err)
        return err;
    check->retired = 0;
    report_own(check, KEYSTORE_NAME, false,
               "took a retired key back into use, so a mount serves all that is under it; measfs "
               "upgrade -r moves that to the present key");
    return 0;
}

int check_state_directory(struct request *req, struct check *check, struct error *error)
{
    const int err = check_leftovers(req, check);

    if (err)
        return fail_errno(error, err, "cannot check %s", check->store.source.path);
    return recall_accepted_keys(req, check, error);
}
