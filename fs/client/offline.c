#include "fs/client/offline.h"

#include "fs/format/content.h"
#include "fs/keys/unlock.h"
#include "fs/names/names.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

int require_unlocked(const struct source *source, struct error *error)
{
    if (!source->keyed || source->keyring)
        return 0;
    return fail(error, -ENOKEY, "%s is locked: give --keyfile, --passfile or --passcmd",
                source->path);
}

int offline_open(struct request *req, struct store *store, struct store_config config,
                 struct error *error)
{
    int err = store_open(req, store, &config, error);

    if (!err && !store->source.keyed && credential_is_given(config.credential))
        return fail(error, -ENOKEY,
                    "a secret was given, but %s has no keys: %s/" KEYSTORE_NAME " is missing. If "
                    "this is a copy, restore that file; a pattern such as SOURCE/* leaves it out",
                    store->source.path, config.control_name);
    return err ? err : require_unlocked(&store->source, error);
}

int offline_open_with_retired(struct request *req, struct store *store, struct store_config config,
                              struct error *error)
{
    struct source *source = &store->source;
    int err = offline_open(req, store, config, error);

    if (err || !source->keyed)
        return err;
    err = keyring_add_retired(source->keyring, &source->keystore);
    return err ? source_fail_keys(source, err, error) : 0;
}

bool is_retired_age(const struct source *source, size_t key_age)
{
    return source->keyed && key_age >= source->keyring->trusted_count;
}

size_t retired_age_of_file(struct request *req, const struct source *source, int fd)
{
    struct file_key *key = NULL;
    struct head head;
    int age;

    if (!source->keystore.retired_key_count || head_look(req, &head, source, fd) != 0 ||
        !format_is_encrypted(head_format(&head)))
        return 0;
    age = keyring_unlock_header(source->keyring, head.bytes, &key);
    file_key_free(key);
    return age > 0 && is_retired_age(source, (size_t)age) ? (size_t)age : 0;
}

int offline_find(struct request *req, const struct source *source, const char *path,
                 bool may_be_outside, struct error *error)
{
    const char *inner = path_is_within(path, source->path) ? path + strlen(source->path) : path;
    int fd = inner == path && path[0] == '/' ? -ENOENT : name_open_path(req, source, inner);
    char resolved[PATH_MAX];

    if (fd == -ENOENT && path[0] != '/' && source_hides_names(source))
        fd = tree_open_path(req, source->root_fd, path);
    if (fd < 0 && realpath(path, resolved)) {
        if (!may_be_outside && !path_is_within(resolved, source->path))
            return fail(error, -EXDEV, "%s is not in %s", path, source->path);
        fd = backing_open(req, AT_FDCWD, resolved, O_PATH, 0);
    }
    return fd < 0 ? fail_errno(error, fd, "%s in %s", path, source->path) : fd;
}

bool is_state_directory(const struct source *source, const struct walk_entry *entry)
{
    return entry->depth == 1 && strcmp(entry->name, source->control_name) == 0;
}
