#include "fs/keys/default_key.h"

#include "base/text.h"
#include "crypto/bytes.h"
#include "fs/backing/tree.h"
#include "fs/keys/user_dirs.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define KEY_NAME_BYTES (HEX_SIZE(ID_BYTES) + sizeof(".key"))

void default_key_locate(char directory[PATH_MAX])
{
    user_dir_locate(directory, "XDG_DATA_HOME", ".local/share", "measfs/keys");
    if (strlen(directory) >= PATH_MAX - KEY_NAME_BYTES)
        directory[0] = '\0';
}

bool default_key_is_within(const char *directory, const char *top)
{
    char path[PATH_MAX], resolved[PATH_MAX];
    char *slash;

    snprintf(path, sizeof(path), "%s", directory);
    while (!realpath(path, resolved)) {
        slash = strrchr(path, '/');
        if (!slash)
            return false;
        *slash = '\0';
    }
    return path_is_within(resolved, top);
}

static void key_name(char name[KEY_NAME_BYTES], const struct id *source)
{
    char hex[HEX_SIZE(ID_BYTES)];

    hex_encode(hex, source->bytes, ID_BYTES);
    snprintf(name, KEY_NAME_BYTES, "%s.key", hex);
}

void default_key_path(char path[PATH_MAX], const char *directory, const struct id *source)
{
    char name[KEY_NAME_BYTES];

    key_name(name, source);
    snprintf(path, PATH_MAX, "%s/%s", directory, name);
}

static int save_key(struct request *req, const char *directory, const struct id *source,
                    const struct credential *key)
{
    char name[KEY_NAME_BYTES];
    int path_fd = user_dir_make(req, directory);
    int dir_fd = path_fd < 0 ? path_fd : backing_reopen(req, path_fd, O_RDONLY);
    int err;

    key_name(name, source);
    err = dir_fd < 0 ? dir_fd : tree_replace_file(req, dir_fd, name, key->bytes, key->size, 0);
    backing_close(req, dir_fd);
    backing_close(req, path_fd);
    return err;
}

int default_key_create(struct request *req, const char *directory, const struct id *source,
                       struct credential **out, struct error *error)
{
    int err;

    if (!directory[0])
        return fail(error, -ENOKEY, "no place for the default key: set HOME or XDG_DATA_HOME");
    err = credential_generate(out);
    if (err)
        return fail_errno(error, err, "cannot make a key");
    err = save_key(req, directory, source, *out);
    if (err) {
        credential_free(*out);
        *out = NULL;
        return fail_errno(error, err, "cannot store the default key in %s", directory);
    }
    return 0;
}
