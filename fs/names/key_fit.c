#include "fs/names/key_fit.h"

#include "fs/backing/tree.h"
#include "fs/keys/marks.h"
#include "fs/keys/unlock.h"
#include "fs/names/names.h"
#include "fs/store/suspect.h"

#include <errno.h>

int key_fit_refuse_lost_store(struct request *req, const struct source *source, struct error *error)
{
    char path[PATH_MAX];
    const int found = suspect_lost_keys(req, source, path);

    if (found <= 0)
        return found ? fail_errno(error, found, "source %s", source->path) : 0;
    return fail(error, -ENOKEY,
                "this source has encrypted files and no keys. If it is a copy, restore "
                "%s/" KEYSTORE_NAME " from the original; a pattern such as SOURCE/* leaves it out. "
                "If the files are meant to stay as they are, tell measfs fsck --accept. The first "
                "is %s/%s",
                source->control_name, source->path, path);
}

struct root_names {
    struct directory root;
    bool has_unreadable;
};

/* Ends the search with 1 at a name that the keys open. */
static int try_name(struct request *req, void *context, int dir_fd, const char *stored)
{
    struct root_names *names = context;
    struct name name;
    const int kind = name_reveal(req, &names->root, stored, &name);

    names->has_unreadable |= kind == ENTRY_DAMAGED;
    return kind < 0 ? kind : kind == ENTRY_USERS;
}

/* This also finds the key store of another source, and rotations that left no mark. */
static int refuse_unreadable_root(struct request *req, const struct source *source,
                                  struct error *error)
{
    struct directory_state state = {0};
    struct root_names names = {.root = {source, source->root_fd, &state}};
    const int found = tree_each_name(req, source->root_fd, try_name, &names);

    directory_state_release(&state);
    if (found < 0)
        return fail_errno(error, found, "source %s", source->path);
    if (found || !names.has_unreadable)
        return 0;
    return fail(error, -EKEYEXPIRED,
                "the keys in %s/%s/" KEYSTORE_NAME " open none of its hidden names. If that file "
                "is from before a key rotation or from another source, restore the right one%s",
                source->path, source->control_name,
                source->keystore.retired_key_count
                    ? ". If the names are from an old backup, they are under a retired key: see "
                      "measfs fsck"
                    : "");
}

int key_fit_refuse_wrong_store(struct request *req, const struct source *source,
                               struct error *error)
{
    char mark[NAME_MAX + 1];
    const int found = marks_find_unknown(req, source, mark);

    if (found < 0)
        return source_fail_keys(source, found, error);
    if (found)
        return fail(error, -EKEYEXPIRED,
                    "%s/%s/" KEYSTORE_NAME " is from before a key rotation, or from another copy, "
                    "and lacks the newer key. Restore the newer " KEYSTORE_NAME
                    ". If that is lost, "
                    "delete %s/%s to go on without the files that need it",
                    source->path, source->control_name, source->control_name, mark);
    return source_hides_names(source) ? refuse_unreadable_root(req, source, error) : 0;
}
