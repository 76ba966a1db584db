/* A source directory: its lock, its state directory and its key store. */
#pragma once

#include "base/text.h"
#include "crypto/keyring.h"
#include "fs/keys/credential.h"
#include "fs/request/request.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/stat.h>

#define DEFAULT_CONTROL_NAME ".measfs"
#define KEYSTORE_NAME        "keys.json"

struct source {
    /* Fixed once the source is open. */
    char path[PATH_MAX];
    const char *control_name;
    char policy_xattr[XATTR_NAME_MAX + 1]; /* these two follow from it, so that mounts can stack */
    char half_made_name[NAME_MAX + 1];
    int root_fd;
    char default_key_dir[PATH_MAX];
    bool holds_default_key_dir; /* the source or its mountpoint does */
    struct stat secret_file;    /* the key or passphrase file in use; zero if none */

    /* Set at most once, before `keyed` is; read only after seeing it. */
    atomic_bool keyed;
    int state_fd;
    struct id id;

    /* These too, and later they change only while no request is being served. */
    struct keyring *keyring; /* NULL while locked */
    enum slot_kind unlocked_by;
    unsigned unlocked_slot;

    pthread_mutex_t key_lock; /* guards making the first key, and the fields below */
    struct keystore keystore;
    struct credential *offered; /* wraps the first key, if one is ever made */
};

static inline bool source_requires_encryption(const struct source *source)
{
    return source->keyed && source->keystore.rules.is_required;
}

static inline bool source_encrypts_by_default(const struct source *source)
{
    return source->keyed && source->keystore.rules.is_default;
}

static inline bool source_hides_names(const struct source *source)
{
    return source->keyed && source->keystore.rules.hides_names;
}

static inline bool source_has_old_keys(const struct source *source)
{
    return source->keyed && source->keyring && source->keyring->trusted_count > 1;
}

/* Functions with an `error` return 0 or a negative errno. */

/* Opens a directory and reads its key store, if it has one. Always pair with source_close(). */
int source_open(struct request *req, struct source *source, const char *path,
                const char *control_name, struct error *error);
void source_close(struct request *req, struct source *source);

/*
 * Claims the right to change the source. Claims on a source with keys exclude each other; the
 * others may coexist unless one is `exclusive`. Gives a mount that is going away time to go.
 */
int source_claim(struct request *req, struct source *source, bool exclusive, struct error *error);

/* Keeps others from changing the key store until source_close(), and reads it afresh. */
int source_edit_keystore(struct request *req, struct source *source, struct error *error);

/* Reads the key store as it is now, which others may have changed since the source was opened. */
int source_read_keystore(struct request *req, const struct source *source, struct keystore *keys,
                         struct error *error);

/* Replaces the stored key store with `keys`, atomically and durably. */
int source_save_keystore(struct request *req, struct source *source, const struct keystore *keys,
                         struct error *error);

/*
 * Sets the key store aside as `name` in the state directory, durably, so that the source has no
 * keys from its next opening on.
 */
int source_retire_keystore(struct request *req, struct source *source, char name[NAME_MAX],
                           struct error *error);

/* Whether `name` can stand for the control directory. */
bool is_valid_control_name(const char *name);
