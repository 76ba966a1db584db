/* Key slots: each holds the source's master key, wrapped by one passphrase or key file. */
#pragma once

#include "base/error.h"
#include "crypto/header.h"
#include "crypto/kdf.h"

#define KEYSTORE_MAX_SLOTS    32
#define KEYSTORE_MAX_BYTES    65536
#define KEYSTORE_MAX_SLOT_ID  1000000
#define MAX_OLD_KEYS          15
#define MAX_EARLIER_KEYS      128 /* old and retired ones together */
#define KEY_FINGERPRINT_BYTES 8
#define SLOT_SALT_BYTES       32
#define SLOT_WRAPPED_BYTES    (MASTER_KEY_BYTES + 8)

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
    /*
     * The master keys that rotations have replaced, each wrapped by the present one. The first are
     * *old*: files may still need them. The rest are *retired*, and are kept only for copies of the
     * source. The two kinds are wrapped differently, so no edit can make a retired key an old one.
     */
    size_t old_key_count;
    size_t retired_key_count;
    uint8_t earlier_keys[MAX_EARLIER_KEYS][SLOT_WRAPPED_BYTES];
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

/* Tells one master key from another, and gives nothing away. */
int master_fingerprint(uint8_t out[KEY_FINGERPRINT_BYTES], const struct master_key *master,
                       const struct id *source);

/*
 * In the next four, -EKEYREJECTED means that an earlier key is damaged, or is not wrapped by
 * `master`. The three that change `keys` leave it unusable if they fail.
 *
 * This one gives an earlier key, by its index in `earlier_keys`.
 */
int keystore_unwrap_earlier_key(const struct keystore *keys, const struct master_key *master,
                                size_t index, struct master_key *out);

/*
 * Makes a new master key, keeps `master` as an old one, and removes every slot. -ENOSPC if there
 * would be too many old keys, and -EDQUOT if there would be too many in all.
 */
int keystore_rotate(struct keystore *keys, const struct master_key *master,
                    struct master_key *new_master);

int keystore_retire_old_keys(struct keystore *keys, const struct master_key *master);

/* Makes a retired key an old one again. Higher indexes keep their keys. -ENOSPC as above. */
int keystore_recall_key(struct keystore *keys, const struct master_key *master, size_t index);

/* The key store as JSON text, to be freed; NULL without memory. */
char *keystore_to_json(const struct keystore *keys);

/* Returns 0 or -EINVAL. */
int keystore_from_json(struct keystore *keys, const char *text, size_t size, struct error *error);
