#include "cli/common/offline.h"

#include <errno.h>

int require_unlocked(const struct source *source, struct error *error)
{
    if (!source->keyed || source->master)
        return 0;
    return fail(error, -ENOKEY, "%s is locked: give --keyfile, --passfile or --passcmd",
                source->path);
}

int offline_open(struct store *store, const struct arguments *arguments, bool read_only,
                 struct error *error)
{
    const struct store_config config = {
        .path = arguments->operands[0],
        .control_name = arguments->flags[FLAG_CONTROL],
        .credential = credential_from_flags(arguments, FLAG_KEYFILE),
        .read_only = read_only,
        .noatime = true,
    };
    int err = store_open(arguments->req, store, &config, error);

    return err ? err : require_unlocked(&store->source, error);
}
