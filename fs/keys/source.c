#include "fs/keys/source.h"

#include "crypto/bytes.h"
#include "fs/backing/tree.h"
#include "fs/keys/default_key.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/param.h>
#include <unistd.h>

/* umount returns before the daemon has exited, so a remount finds the lock taken for a moment. */
#define CLAIM_ATTEMPTS   200
#define CLAIM_PAUSE_NS   10000000
#define MAX_CONTROL_NAME 64

#define POLICY_XATTR "user.measfs.policy"

bool is_valid_control_name(const char *name)
{
    return name[0] && strlen(name) <= MAX_CONTROL_NAME && !strchr(name, '/') &&
           !is_dot_or_dotdot(name);
}

int source_read_keystore(struct request *req, const struct source *source, struct keystore *keys,
                         struct error *error)
{
    char *text = malloc(KEYSTORE_MAX_BYTES);
    const ssize_t size =
        text ? tree_read_file(req, source->state_fd, KEYSTORE_NAME, text, KEYSTORE_MAX_BYTES)
             : -ENOMEM;
    const int err = size < 0 ? (int)size : keystore_from_json(keys, text, (size_t)size, error);

    free(text);
    if (size < 0)
        return fail_errno(error, err, "cannot read %s/%s/" KEYSTORE_NAME, source->path,
                          source->control_name);
    return fail_in(error, err, "%s/%s/" KEYSTORE_NAME " is unusable", source->path,
                   source->control_name);
}

/* In a mount, the control directory stands where the state directory would. */
static bool state_is_a_control_directory(struct request *req, const struct source *source)
{
    struct backing_stat attr;

    return backing_stat(req, source->state_fd, "stats.json", &attr) == 0 &&
           backing_stat(req, source->state_fd, "control", &attr) == 0;
}

static int load_keystore(struct request *req, struct source *source, struct error *error)
{
    int err;

    if (source->state_fd < 0)
        source->state_fd = tree_open_private_dir(req, source->root_fd, source->control_name, false);
    if (source->state_fd == -ENOENT)
        return 0;
    if (source->state_fd < 0)
        return fail_errno(error, source->state_fd,
                          "cannot open %s/%s, where measfs keeps its state", source->path,
                          source->control_name);

    err = source_read_keystore(req, source, &source->keystore, error);
    if (!err) {
        source->id = source->keystore.source;
        source->keyed = true;
    }
    if (err != -ENOENT || source->keyed)
        return err;
    if (state_is_a_control_directory(req, source))
        return fail(error, -EINVAL,
                    "%s is a measfs mount, not a source; to stack on it, choose another name for "
                    "%s with the control option",
                    source->path, source->control_name);
    return 0;
}

int source_open(struct request *req, struct source *source, const char *path,
                const char *control_name, struct error *error)
{
    const bool is_default = strcmp(control_name, DEFAULT_CONTROL_NAME) == 0;

    *source = (struct source){.control_name = control_name, .root_fd = -1, .state_fd = -1};
    snprintf(source->policy_xattr, sizeof(source->policy_xattr), POLICY_XATTR "%s%s",
             is_default ? "" : ".", is_default ? "" : control_name);
    snprintf(source->half_made_name, sizeof(source->half_made_name), "%s.half-made-directory",
             control_name);
    pthread_mutex_init(&source->key_lock, NULL);
    default_key_locate(source->default_key_dir);

    if (!realpath(path, source->path))
        return fail_errno(error, -errno, "source %s", path);
    source->holds_default_key_dir = default_key_is_within(source->default_key_dir, source->path);
    source->root_fd = backing_open(req, AT_FDCWD, source->path, O_RDONLY | O_DIRECTORY, 0);
    if (source->root_fd < 0)
        return fail_errno(error, source->root_fd, "source %s", path);
    return load_keystore(req, source, error);
}

void source_close(struct request *req, struct source *source)
{
    keyring_free(source->keyring);
    credential_free(source->offered);
    backing_close(req, source->state_fd);
    backing_close(req, source->root_fd);
    pthread_mutex_destroy(&source->key_lock);
}

/*
 * Writers of a source with keys hold its root's flock. Those of a source without show that they
 * are there with a read lock, because flock() would drop a shared lock that it cannot upgrade.
 */
static int try_claim(struct request *req, struct source *source, bool exclusive,
                     struct error *error)
{
    int err = backing_flock(req, source->root_fd, LOCK_EX | LOCK_NB);

    if (err)
        return fail_errno(error, err, "cannot lock %s", source->path);
    /* Whoever held the lock may have made the first key meanwhile. */
    err = source->keyed ? 0 : load_keystore(req, source, error);
    if (!err && !source->keyed) {
        err = backing_announce(req, source->root_fd, exclusive);
        if (err)
            fail_errno(error, err, "cannot lock %s", source->path);
    }
    if (err || !(exclusive || source->keyed))
        backing_flock(req, source->root_fd, LOCK_UN);
    return err;
}

int source_claim(struct request *req, struct source *source, bool exclusive, struct error *error)
{
    for (int attempt = 0; attempt < CLAIM_ATTEMPTS; attempt++) {
        int err = try_claim(req, source, exclusive, error);

        if (err != -EWOULDBLOCK)
            return err;
        sleep_for(CLAIM_PAUSE_NS);
    }
    return fail(error, -EBUSY,
                "%s is in use by a writable mount or a measfs command; encrypted files can have "
                "only one writer, or they would be corrupted",
                source->path);
}

int source_edit_keystore(struct request *req, struct source *source, struct error *error)
{
    int err = backing_flock(req, source->state_fd, LOCK_EX);

    if (err)
        return fail_errno(error, err, "cannot lock the key store of %s", source->path);
    return load_keystore(req, source, error);
}

/* When root edits a user's key store, the user must still be able to read it. */
static void keep_owner(struct request *req, const struct source *source)
{
    struct backing_stat state;
    int fd;

    if (backing_stat(req, source->state_fd, "", &state) != 0 || state.st.st_uid == geteuid())
        return;
    fd = backing_open(req, source->state_fd, KEYSTORE_NAME, O_PATH, 0);
    if (fd >= 0)
        backing_chown(req, fd, state.st.st_uid, state.st.st_gid);
    backing_close(req, fd);
}

/* Raises `*latest` to the modification time of the present key store, or of one set aside. */
static int note_store_time(struct request *req, void *latest, int dir_fd, const char *name)
{
    const char *suffix = strrchr(name, '.');
    struct backing_stat attr;

    if (suffix && strcmp(suffix, ".json") == 0 && backing_stat(req, dir_fd, name, &attr) == 0)
        *(time_t *)latest = MAX(*(time_t *)latest, attr.st.st_mtime);
    return 0;
}

/* Two key stores often have one size, and rsync would not copy one of the same second. */
static int write_keystore(struct request *req, const struct source *source, const char *text)
{
    time_t latest = 0;
    const int err = tree_each_name(req, source->state_fd, note_store_time, &latest);

    if (err)
        return err;
    return tree_replace_file(req, source->state_fd, KEYSTORE_NAME, text, strlen(text), latest + 1);
}

int source_save_keystore(struct request *req, struct source *source, const struct keystore *keys,
                         struct error *error)
{
    char *text = keystore_to_json(keys);
    int err = text ? 0 : -ENOMEM;

    if (!err && !source->keyed) {
        backing_close(req, source->state_fd);
        source->state_fd = tree_open_private_dir(req, source->root_fd, source->control_name, true);
        err = source->state_fd < 0 ? source->state_fd : 0;
    }
    if (!err)
        err = write_keystore(req, source, text);
    free(text);
    if (err)
        return fail_errno(error, err, "cannot write %s/%s/" KEYSTORE_NAME, source->path,
                          source->control_name);
    keep_owner(req, source);
    return 0;
}

int source_retire_keystore(struct request *req, struct source *source, char name[NAME_MAX],
                           struct error *error)
{
    char id[HEX_SIZE(ID_BYTES)];
    int err;

    hex_encode(id, source->id.bytes, ID_BYTES);
    snprintf(name, NAME_MAX, "retired-%s.json", id);
    err = tree_rename_unless_taken(req, source->state_fd, KEYSTORE_NAME, name);
    /* The store of that name may have keys that this one, put back from a backup, lacks. */
    for (unsigned number = 2; err == -EEXIST; number++) {
        snprintf(name, NAME_MAX, "retired-%s-%u.json", id, number);
        err = tree_rename_unless_taken(req, source->state_fd, KEYSTORE_NAME, name);
    }
    if (!err)
        err = backing_sync(req, source->state_fd, false);
    return err ? fail_errno(error, err, "cannot retire the keys of %s", source->path) : 0;
}
