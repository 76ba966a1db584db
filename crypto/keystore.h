/* Key slots: each holds the source's master key, wrapped by one passphrase or key file. */
#pragma once

#include "base/error.h"
#include "crypto/header.h"
#include "crypto/kdf.h"

#define KEYSTORE_MAX_SLOTS   32
#define KEYSTORE_MAX_BYTES   65536
#define KEYSTORE_MAX_SLOT_ID 1000000
#define MAX_OLD_KEYS         15
#define SLOT_SALT_BYTES      32
#define SLOT_WRAPPED_BYTES   (MASTER_KEY_BYTES + 8)

enum slot_kind {
    SLOT_PASSPHRASE,
    SLOT_KEYFILE,
    SLOT_DEFAULT, /* a key file that measfs made and finds by itself */
    SLOT_KINDS,
};

struct key_slot {
    unsigned id;
    enum slot_kind kind;
    struct scrypt_cost cost; /* SLOT_PASSPHRASE only */
    uint8_t salt[SLOT_SALT_BYTES];
    uint8_t wrapped[SLOT_WRAPPED_BYTES];
};

/* They are kept with the keys, so that every copy which can be opened has them. */
struct encryption_rules {
    bool is_default;  /* for new files whose directory has no policy */
    bool is_required; /* of all that is written, whatever its directory says */
    bool hides_names; /* implies the other two. No slot opens if it is changed */
};

struct keystore {
    struct id source;
    unsigned next_slot_id; /* ids are not reused, so a repeated removal cannot hit a new slot */
    struct encryption_rules rules;
    size_t slot_count;
    struct key_slot slots[KEYSTORE_MAX_SLOTS];
    size_t old_key_count;
    uint8_t old_keys[MAX_OLD_KEYS][SLOT_WRAPPED_BYTES]; /* by the master key, the latest first */
};

const char *slot_kind_name(enum slot_kind kind);

/* Makes a key store without slots, with a random source id and master key. */
int keystore_generate(struct keystore *keys, struct master_key *master);

/* Returns the new slot's id, -ENOSPC if the key store is full, or another negative errno. */
int keystore_add_slot(struct keystore *keys, enum slot_kind kind, struct byte_span secret,
                      const struct master_key *master);

/* Returns -ENOENT for an unknown slot and -EPERM for the last one. */
int keystore_remove_slot(struct keystore *keys, unsigned id);

/*
 * Returns the id of the slot that `secret` opens, or -EKEYREJECTED. The default key is a key file
 * like any other, so a copy of it can be given as one.
 */
int keystore_unlock(const struct keystore *keys, enum slot_kind kind, struct byte_span secret,
                    struct master_key *master);

/* A key for one purpose, which `label` names. */
int derive_from_master(uint8_t *out, size_t size, const struct master_key *master,
                       const struct id *source, const char *label);

/*
 * Makes a new master key, keeps the `count` keys before it as the old ones, and removes every slot.
 * -ENOSPC if they are too many.
 */
int keystore_rotate(struct keystore *keys, const struct master_key *before, size_t count,
                    struct master_key *master);

/* Puts the old keys after the master key in masters[0]. -EKEYREJECTED if that is the wrong one. */
int keystore_unwrap_old_keys(const struct keystore *keys, struct master_key *masters);

/* The key store as JSON text, to be freed; NULL without memory. */
char *keystore_to_json(const struct keystore *keys);

/* Returns 0 or -EINVAL. */
int keystore_from_json(struct keystore *keys, const char *text, size_t size, struct error *error);
