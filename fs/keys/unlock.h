/* How a source comes by its master key: by unlocking it, or by making the first one. */
#pragma once

#include "fs/keys/source.h"

#define KEY_NOTE_BYTES (2 * PATH_MAX + 256)

/*
 * Unlocks with what `spec` names, else with the default key, else by asking on a terminal. With
 * none of these the source stays locked, which is no failure. A source without keys keeps the
 * credential for its first key. Returns 0 or a negative errno.
 */
int source_unlock(struct source *source, const struct credential_spec *spec, struct error *error);

/* Explains a failure to get at the keys behind a slot that has opened. Returns a negative errno. */
int source_fail_keys(const struct source *source, int err, struct error *error);

/* Remembers which file holds the secret, if any, so that it is not encrypted with itself. */
void source_note_secret_file(struct source *source, struct credential_spec spec);

bool source_has_slot(const struct source *source, enum slot_kind kind);

/* Returns -ENOENT if there is no default key to try. */
int source_unlock_by_default(struct source *source, struct error *error);

/*
 * Gives a source its keys, wrapped by `source->offered` or else by a new default key. Claims the
 * source for itself: another mount would take the new ciphertext for plain files. Set
 * `source->keystore.rules` beforehand, if it is to have any.
 */
int source_make_first_key(struct request *req, struct source *source, struct error *error);

/*
 * Makes sure that there is a master key: -ENOKEY if the source is locked. The first key is made
 * here, and is durable on return. Thread-safe. Logs what it made, and why it could not.
 */
int source_require_key(struct request *req, struct source *source);

/* "none", "locked" or "unlocked". */
const char *source_key_state(const struct source *source);

/* For people: how the source is unlocked, and what has to be backed up. */
void source_describe_key(const struct source *source, char note[KEY_NOTE_BYTES]);
