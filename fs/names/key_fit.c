#include "fs/names/key_fit.h"

#include "base/log.h"
#include "fs/backing/tree.h"
#include "fs/keys/marks.h"
#include "fs/keys/unlock.h"
#include "fs/names/names.h"
#include "fs/names/seal.h"
#include "fs/store/suspect.h"

#include <errno.h>
#include <string.h>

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

    /* A long name may only lack its other file, which says nothing of the keys. */
    names->has_unreadable |= kind == ENTRY_DAMAGED && strlen(stored) != REFERENCE_LENGTH;
    return kind < 0 ? kind : kind == ENTRY_USERS;
}

/* Whether the root has hidden names and the keys open none: 1 or 0. */
static int is_root_unreadable(struct request *req, const struct source *source)
{
    struct directory_state state = {0};
    struct root_names names = {.root = {source, source->root_fd, &state}};
    const int found = tree_each_name(req, source->root_fd, try_name, &names);

    directory_state_release(&state);
    return found < 0 ? found : !found && names.has_unreadable;
}

/* This finds the key store of another source, and rotations that left no mark. */
static int check_root(struct request *req, const struct source *source, const struct marks *marks,
                      struct error *error)
{
    const int is_unreadable = is_root_unreadable(req, source);

    if (is_unreadable <= 0)
        return is_unreadable ? fail_errno(error, is_unreadable, "source %s", source->path) : 0;
    /* The key store is the right one then, and the names are from an older copy. */
    if (marks->has_present_key) {
        log_line(LOG_WARNING,
                 "none of the hidden names in %s is under a key in use; see measfs fsck",
                 source->path);
        return 0;
    }
    return fail(
        error, -EKEYEXPIRED,
        "the keys in %s/%s/" KEYSTORE_NAME " open none of its hidden names. If that file "
        "is from before a key rotation or from another source, restore the right one. "
        "Otherwise measfs fsck names the entries, which are damaged or under a retired key; "
        "move them out of the source to go on without them",
        source->path, source->control_name);
}

int key_fit_refuse_wrong_store(struct request *req, const struct source *source,
                               struct error *error)
{
    struct marks marks;
    const int err = marks_read(req, source, &marks);

    if (err)
        return source_fail_keys(source, err, error);
    if (marks.unknown[0])
        return fail(error, -EKEYEXPIRED,
                    "%s/%s/" KEYSTORE_NAME " is from before a key rotation, or from another copy, "
                    "and lacks the newer key. Restore the newer " KEYSTORE_NAME
                    ". If that is lost, "
                    "delete %s/%s to go on without the files that need it",
                    source->path, source->control_name, source->control_name, marks.unknown);
    return source_hides_names(source) ? check_root(req, source, &marks, error) : 0;
}
