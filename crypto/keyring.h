/* The keys of an unlocked source: its master key, and the old ones that a rotation has replaced. */
#pragma once

#include "crypto/keystore.h"

/* What a source that hides names seals, each kind under a key of its own. */
enum text_kind {
    TEXT_NAME,
    TEXT_TARGET,
    TEXT_ATTRIBUTE,
    TEXT_KINDS,
};

/* It lies in secret memory. A key's *age* is its index: 0 for the present one, 1 for the last. */
struct keyring {
    size_t count;
    size_t trusted_count; /* the present key and the old ones. Any others are retired */
    struct master_key masters[1 + MAX_EARLIER_KEYS];
    struct file_key *text_keys[1 + MAX_EARLIER_KEYS][TEXT_KINDS]; /* NULL unless names are hidden */
};

/* -EKEYREJECTED if the key store's old keys do not belong to `master`. */
int keyring_open(const struct keystore *keys, const struct master_key *master,
                 struct keyring **out);

/* Adds the retired keys, with which a copy can be read. A mount never does that. */
int keyring_add_retired(struct keyring *keyring, const struct keystore *keys);

/* Wipes it. Ignores NULL. */
void keyring_free(struct keyring *keyring);

/* As header_unlock() with each key in turn. Returns the age of the one that fits. */
int keyring_unlock_header(const struct keyring *keyring, const uint8_t *head,
                          struct file_key **key);

/* As header_salvage() with each key in turn. */
bool keyring_salvage_header(const struct keyring *keyring, uint8_t *head, const struct id *source);
