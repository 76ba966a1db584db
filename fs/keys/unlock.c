#include "fs/keys/unlock.h"

#include "base/log.h"
#include "crypto/secret.h"
#include "fs/backing/calls.h"
#include "fs/backing/identity.h"
#include "fs/keys/default_key.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

bool source_has_slot(const struct source *source, enum slot_kind kind)
{
    for (size_t i = 0; i < source->keystore.slot_count; i++)
        if (source->keystore.slots[i].kind == kind)
            return true;
    return false;
}

static void warn_if_swappable(void)
{
    if (!secret_memory_is_locked())
        log_line(LOG_WARNING, "keys may be swapped out: raise ulimit -l to 4096 or more");
}

void source_note_secret_file(struct source *source, struct credential_spec spec)
{
    const char *path = spec.keyfile ? spec.keyfile : spec.passfile;

    if (!path || stat(path, &source->secret_file) != 0)
        source->secret_file = (struct stat){0};
}

int source_fail_keys(const struct source *source, int err, struct error *error)
{
    if (err == -EKEYREJECTED)
        return fail(error, -EINVAL,
                    "an old key in %s/%s/" KEYSTORE_NAME " is damaged; restore that file",
                    source->path, source->control_name);
    return fail_errno(error, err, "cannot unlock %s", source->path);
}

/* Consumes `credential`. `what` names it in an error. */
static int unlock_with(struct source *source, struct credential *credential, const char *what,
                       struct error *error)
{
    struct master_key *master = secret_alloc(sizeof(*master));
    int slot = master ? credential_open_slot(credential, &source->keystore, master) : -ENOMEM;
    const int err = slot < 0 ? slot : keyring_open(&source->keystore, master, &source->keyring);

    source->unlocked_by = credential->kind;
    credential_free(credential);
    secret_free(master);
    if (!err) {
        source->unlocked_slot = (unsigned)slot;
        warn_if_swappable();
        return 0;
    }
    if (slot == -EKEYREJECTED)
        return fail(error, slot, "wrong %s: it opens no key slot of %s", what, source->path);
    return source_fail_keys(source, err, error);
}

int source_unlock_by_default(struct source *source, struct error *error)
{
    char path[PATH_MAX], what[PATH_MAX + 16];
    struct credential *credential;
    int err;

    if (!source_has_slot(source, SLOT_DEFAULT) || !source->default_key_dir[0])
        return -ENOENT;
    default_key_path(path, source->default_key_dir, &source->id);
    err = credential_load(&(struct credential_spec){.keyfile = path}, &credential, error);
    if (err)
        return err;
    source_note_secret_file(source, (struct credential_spec){.keyfile = path});
    credential->kind = SLOT_DEFAULT;
    snprintf(what, sizeof(what), "default key %s", path);
    return unlock_with(source, credential, what, error);
}

int source_unlock(struct source *source, const struct credential_spec *spec, struct error *error)
{
    struct credential *credential;
    int err = credential_load(spec, &credential, error);

    source_note_secret_file(source, *spec);
    if (err || !source->keyed) {
        source->offered = credential;
        return err;
    }
    if (credential)
        return unlock_with(source, credential, spec->keyfile ? "key file" : "passphrase", error);

    err = source_unlock_by_default(source, error);
    if (err != -ENOENT)
        return err;
    if (!source_has_slot(source, SLOT_PASSPHRASE) || !credential_can_prompt())
        return 0;
    err = credential_prompt("Passphrase: ", false, &credential, error);
    return err ? err : unlock_with(source, credential, "passphrase", error);
}

/* The default key is stored before the key store that needs it. */
static int save_first_key(struct request *req, struct source *source, struct master_key *master,
                          struct keyring **keyring, struct error *error)
{
    struct credential *made = NULL;
    const struct credential *credential = source->offered;
    const struct encryption_rules rules = source->keystore.rules;
    int err = keystore_generate(&source->keystore, master);

    source->keystore.rules = rules;
    if (err)
        return fail_errno(error, err, "cannot make a key");
    if (!credential && source->holds_default_key_dir)
        return fail(error, -ENOKEY,
                    "the default key would be stored in %s, among the files that it protects; give "
                    "a key file or passphrase, or set XDG_DATA_HOME to another place",
                    source->default_key_dir);
    if (!credential) {
        err = default_key_create(req, source->default_key_dir, &source->keystore.source, &made,
                                 error);
        if (err)
            return err;
        credential = made;
    }
    source->unlocked_by = credential->kind;
    err = credential_add_slot(credential, &source->keystore, master);
    credential_free(made);
    if (err < 0)
        return fail_errno(error, err, "cannot make a key slot");
    err = keyring_open(&source->keystore, master, keyring);
    return err ? fail_errno(error, err, "cannot make a key")
               : source_save_keystore(req, source, &source->keystore, error);
}

int source_make_first_key(struct request *req, struct source *source, struct error *error)
{
    struct master_key *master = secret_alloc(sizeof(*master));
    struct keyring *keyring = NULL;
    int err =
        master ? source_claim(req, source, true, error) : fail(error, -ENOMEM, "out of memory");

    if (!err && source->keyed)
        err = fail(error, -ENOKEY, "%s got its keys elsewhere: mount it again", source->path);
    else if (!err)
        err = save_first_key(req, source, master, &keyring, error);
    secret_free(master);
    if (err) {
        keyring_free(keyring);
        if (!source->keyed)
            backing_flock(req, source->root_fd, LOCK_UN);
        return err;
    }
    credential_free(source->offered);
    source->offered = NULL;
    source->id = source->keystore.source;
    source->keyring = keyring;
    source->keyed = true;
    return 0;
}

int source_require_key(struct request *req, struct source *source)
{
    int err = 0;

    if (!source->keyed) {
        const struct identity callers = identity_assume(req, OWN_IDENTITY);

        pthread_mutex_lock(&source->key_lock);
        if (!source->keyed) {
            char note[KEY_NOTE_BYTES];
            struct error error;

            err = source_make_first_key(req, source, &error);
            if (err) {
                log_line(LOG_ERR, "%s", error.text);
            } else {
                source_describe_key(source, note);
                log_line(LOG_NOTICE, "made a key for %s: %s", source->path, note);
                warn_if_swappable();
            }
        }
        pthread_mutex_unlock(&source->key_lock);
        identity_assume(req, callers);
    }
    if (err)
        return err;
    return source->keyring ? 0 : -ENOKEY;
}

const char *source_key_state(const struct source *source)
{
    if (!source->keyed)
        return "none";
    return source->keyring ? "unlocked" : "locked";
}

void source_describe_key(const struct source *source, char note[KEY_NOTE_BYTES])
{
    char path[PATH_MAX];

    if (!source->keyed) {
        snprintf(note, KEY_NOTE_BYTES, "none yet: the first encryption makes one");
    } else if (!source->keyring && source_has_slot(source, SLOT_DEFAULT)) {
        default_key_path(path, source->default_key_dir, &source->id);
        snprintf(note, KEY_NOTE_BYTES,
                 "locked: its default key %s is missing, so encrypted files cannot be opened; "
                 "restore that file, or mount with keyfile=, passfile= or passcmd=",
                 path);
    } else if (!source->keyring) {
        snprintf(note, KEY_NOTE_BYTES,
                 "locked: encrypted files cannot be opened; run measfs unlock, or mount with "
                 "keyfile=, passfile= or passcmd=");
    } else if (source->unlocked_by == SLOT_DEFAULT) {
        default_key_path(path, source->default_key_dir, &source->id);
        snprintf(note, KEY_NOTE_BYTES,
                 "default key %s needs a backup, as does %s/" KEYSTORE_NAME
                 " in the source: without both, encrypted files are lost",
                 path, source->control_name);
    } else {
        snprintf(note, KEY_NOTE_BYTES,
                 "unlocked by a %s; %s/" KEYSTORE_NAME " in the source needs a backup",
                 source->unlocked_by == SLOT_PASSPHRASE ? "passphrase" : "key file",
                 source->control_name);
    }
    snprintf(note + strlen(note), KEY_NOTE_BYTES - strlen(note), "%s%s",
             source_hides_names(source) ? "; names are hidden" : "",
             source_has_old_keys(source) ? "; an old key is kept until measfs upgrade -r" : "");
}
