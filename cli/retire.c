/* measfs retire. */
#include "base/log.h"
#include "cli/common/output.h"
#include "fs/client/offline.h"
#include "fs/store/file.h"
#include "fs/store/recovery.h"
#include "fs/store/staging.h"

#include <errno.h>

struct search {
    struct store store;
    uint64_t obstacles;
};

/* Without the keys, any file with a header would be shown as its stored bytes. */
static int look_for_header(struct request *req, void *context, const struct walk_entry *entry)
{
    struct search *search = context;
    const struct format *format = &plain_format;
    struct backing_stat attr;
    bool is_settled = true;
    int err = entry->error;

    if (is_state_directory(&search->store.source, entry))
        return WALK_SKIP;
    if (!err && S_ISREG(entry->st.st_mode))
        err = file_inspect(req, &search->store, entry->fd, &attr, &format, &is_settled);
    if (!err && is_settled && format->is_bare)
        return 0;
    search->obstacles++;
    log_line(LOG_ERR, "%s: %s", entry->depth ? entry->path : ".",
             err                           ? explain(err)
             : !is_settled                 ? "a change to it was interrupted; run measfs fsck"
             : format_is_encrypted(format) ? "it is still encrypted"
             : format->is_plaintext        ? "its content is ciphertext of these very keys"
                                           : "its header is damaged");
    return 0;
}

static int retire(struct request *req, struct search *search, struct error *error)
{
    struct source *source = &search->store.source;
    struct leftovers left;
    char name[NAME_MAX];
    int err;

    if (!source->keyed)
        return fail(error, -ENOKEY, "%s has no keys", source->path);
    if (source_hides_names(source))
        return fail(error, -EPERM, "%s hides names; copy its files out through a mount",
                    source->path);
    if (source_requires_encryption(source))
        return fail(error, -EPERM, "%s requires encryption; measfs require SOURCE off ends that",
                    source->path);
    err = source_edit_keystore(req, source, error);
    if (err)
        return err;
    store_recover(req, &search->store);
    err = tree_walk(req, source->root_fd, "", look_for_header, search);
    if (!err)
        err = recovery_count(req, source, &left);
    if (err)
        return fail_errno(error, err, "cannot check %s", source->path);
    if (search->obstacles)
        return fail(error, -EBUSY, "the keys stay, because of the %ju paths above",
                    (uintmax_t)search->obstacles);
    if (left.images)
        return fail(error, -EBUSY,
                    "the keys stay, because %s/%s/" STAGING_DIR " " KEPT_IMAGE_ADVICE, source->path,
                    source->control_name);
    err = source_retire_keystore(req, source, name, error);
    if (!err)
        print_line(
            "%s has no encrypted file and now no keys. Keep %s/%s in it while a backup needs them",
            source->path, source->control_name, name);
    return err;
}

static int run(const struct arguments *arguments)
{
    struct search search = {0};
    struct error error;
    int err =
        offline_open(arguments->req, &search.store, source_from_flags(arguments, false), &error);

    if (!err)
        err = retire(arguments->req, &search, &error);
    store_close(arguments->req, &search.store);
    return conclude(err, &error);
}

const struct command retire_command = {
    .name = "retire",
    .operands = "SOURCE",
    .summary = "set the keys aside, once nothing is encrypted",
    .details = "Checks that no file in SOURCE, which must not be mounted, still needs its keys,\n"
               "and then renames the key store. From then on SOURCE mounts with no secret.\n"
               "Mount every filesystem that belongs under SOURCE first.",
    .example = "measfs retire /data    # after measfs decrypt -r /mnt",
    .flags = TAKES_SOURCE_FLAGS,
    .run = run,
};
