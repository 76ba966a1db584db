#include "crypto/keystore.h"

#include "crypto/secret.h"

#include <errno.h>
#include <openssl/evp.h>
#include <string.h>

#define WRAPPING_KEY_BYTES 32
#define HIDING_LABEL       "hide names"
#define OLD_LABEL          "measfs old keys"
#define RETIRED_LABEL      "measfs retired keys"

/* 64 MiB, twice over: a few tenths of a second, and within the daemon's memory budget. */
static const struct scrypt_cost default_cost = {.n = 65536, .r = 8, .p = 2};

const char *slot_kind_name(enum slot_kind kind)
{
    static const char *const names[SLOT_KINDS] = {"passphrase", "keyfile", "default"};

    return names[kind];
}

int keystore_generate(struct keystore *keys, struct master_key *master)
{
    int err;

    *keys = (struct keystore){0};
    err = source_id_generate(&keys->source);
    return err ? err : random_bytes(master->bytes, MASTER_KEY_BYTES);
}

/*
 * Binds the slot to the source id, so that a key store with a damaged id opens nothing, and to the
 * hiding of names, so that nobody without a secret can turn that off.
 */
static int derive_wrapping_key(uint8_t *key, const struct keystore *keys,
                               const struct key_slot *slot, struct byte_span secret)
{
    const struct {
        struct id source;
        char label[sizeof(HIDING_LABEL)];
    } info = {keys->source, HIDING_LABEL};
    const struct byte_span salt = {slot->salt, SLOT_SALT_BYTES};
    uint8_t *stretched = key + WRAPPING_KEY_BYTES;

    if (slot->kind == SLOT_PASSPHRASE) {
        int err = kdf_scrypt(stretched, WRAPPING_KEY_BYTES, secret, salt, slot->cost);

        if (err)
            return err;
        secret = (struct byte_span){stretched, WRAPPING_KEY_BYTES};
    }
    return kdf_hkdf(
        key, WRAPPING_KEY_BYTES, secret, salt,
        (struct byte_span){(const uint8_t *)&info,
                           ID_BYTES + (keys->rules.hides_names ? strlen(HIDING_LABEL) : 0)});
}

/* AES key wrap (RFC 3394) in either direction. `out` needs room for SLOT_WRAPPED_BYTES. */
static int run_key_wrap(const uint8_t *key, bool wrap, const uint8_t *in, uint8_t *out)
{
    EVP_CIPHER *cipher = EVP_CIPHER_fetch(NULL, "AES-256-WRAP", NULL);
    EVP_CIPHER_CTX *evp;
    int written, err = 0;

    secret_scope_begin();
    evp = EVP_CIPHER_CTX_new();
    if (!cipher || !evp || !EVP_CipherInit_ex2(evp, cipher, key, NULL, wrap, NULL))
        err = -ENOMEM;
    secret_scope_end();
    if (!err &&
        EVP_CipherUpdate(evp, out, &written, in, wrap ? MASTER_KEY_BYTES : SLOT_WRAPPED_BYTES) <= 0)
        err = -EKEYREJECTED;
    EVP_CIPHER_CTX_free(evp);
    EVP_CIPHER_free(cipher);
    return err;
}

int derive_from_master(uint8_t *out, size_t size, const struct master_key *master,
                       const struct id *source, const char *label)
{
    return kdf_hkdf(out, size, (struct byte_span){master->bytes, MASTER_KEY_BYTES},
                    (struct byte_span){source->bytes, ID_BYTES},
                    (struct byte_span){(const uint8_t *)label, strlen(label)});
}

int master_fingerprint(uint8_t out[KEY_FINGERPRINT_BYTES], const struct master_key *master,
                       const struct id *source)
{
    return derive_from_master(out, KEY_FINGERPRINT_BYTES, master, source, "measfs fingerprint");
}

/* What wraps a master key: a slot with its secret, or else a newer master key with a label. */
struct wrapper {
    const struct key_slot *slot;
    struct byte_span secret;
    const struct master_key *master;
    const char *label;
};

static int run_wrapper(const struct keystore *keys, struct wrapper wrapper, bool wrap,
                       const uint8_t *in, uint8_t *out)
{
    struct {
        uint8_t keys[2 * WRAPPING_KEY_BYTES];
        uint8_t result[SLOT_WRAPPED_BYTES];
    } *work = secret_alloc(sizeof(*work));
    int err;

    if (!work)
        return -ENOMEM;
    err = wrapper.slot ? derive_wrapping_key(work->keys, keys, wrapper.slot, wrapper.secret)
                       : derive_from_master(work->keys, WRAPPING_KEY_BYTES, wrapper.master,
                                            &keys->source, wrapper.label);
    if (!err)
        err = run_key_wrap(work->keys, wrap, in, work->result);
    if (!err)
        memcpy(out, work->result, wrap ? SLOT_WRAPPED_BYTES : MASTER_KEY_BYTES);
    secret_free(work);
    return err;
}

static struct wrapper old_wrapper(const struct master_key *master)
{
    return (struct wrapper){.master = master, .label = OLD_LABEL};
}

static struct wrapper retired_wrapper(const struct master_key *master)
{
    return (struct wrapper){.master = master, .label = RETIRED_LABEL};
}

static struct wrapper wrapper_at(const struct keystore *keys, size_t index,
                                 const struct master_key *master)
{
    return index < keys->old_key_count ? old_wrapper(master) : retired_wrapper(master);
}

int keystore_unwrap_earlier_key(const struct keystore *keys, const struct master_key *master,
                                size_t index, struct master_key *out)
{
    return run_wrapper(keys, wrapper_at(keys, index, master), false, keys->earlier_keys[index],
                       out->bytes);
}

static int rewrap(struct keystore *keys, const struct master_key *master, size_t index,
                  struct wrapper anew)
{
    struct master_key *earlier = secret_alloc(sizeof(*earlier));
    int err = earlier ? keystore_unwrap_earlier_key(keys, master, index, earlier) : -ENOMEM;

    if (!err)
        err = run_wrapper(keys, anew, true, earlier->bytes, keys->earlier_keys[index]);
    secret_free(earlier);
    return err;
}

/* Moves a key to a lower index, and those in between one place up. */
static void move_key(struct keystore *keys, size_t from, size_t to)
{
    uint8_t moved[SLOT_WRAPPED_BYTES];

    memcpy(moved, keys->earlier_keys + from, sizeof(moved));
    memmove(keys->earlier_keys + to + 1, keys->earlier_keys + to, (from - to) * sizeof(moved));
    memcpy(keys->earlier_keys + to, moved, sizeof(moved));
}

int keystore_rotate(struct keystore *keys, const struct master_key *master,
                    struct master_key *new_master)
{
    const size_t count = keys->old_key_count + keys->retired_key_count;
    int err;

    if (keys->old_key_count == MAX_OLD_KEYS)
        return -ENOSPC;
    if (count == MAX_EARLIER_KEYS)
        return -EDQUOT;
    err = random_bytes(new_master->bytes, MASTER_KEY_BYTES);
    for (size_t i = 0; !err && i < count; i++)
        err = rewrap(keys, master, i, wrapper_at(keys, i, new_master));
    if (!err)
        err = run_wrapper(keys, old_wrapper(new_master), true, master->bytes,
                          keys->earlier_keys[count]);
    if (err)
        return err;
    move_key(keys, count, 0);
    keys->old_key_count++;
    keys->slot_count = 0;
    return 0;
}

int keystore_retire_old_keys(struct keystore *keys, const struct master_key *master)
{
    while (keys->old_key_count) {
        const int err = rewrap(keys, master, keys->old_key_count - 1, retired_wrapper(master));

        if (err)
            return err;
        keys->old_key_count--;
        keys->retired_key_count++;
    }
    return 0;
}

int keystore_recall_key(struct keystore *keys, const struct master_key *master, size_t index)
{
    int err;

    if (keys->old_key_count == MAX_OLD_KEYS)
        return -ENOSPC;
    err = rewrap(keys, master, index, old_wrapper(master));
    if (err)
        return err;
    /* It becomes the last of the old keys, so that its names never outrank theirs. */
    move_key(keys, index, keys->old_key_count);
    keys->old_key_count++;
    keys->retired_key_count--;
    return 0;
}

int keystore_add_slot(struct keystore *keys, enum slot_kind kind, struct byte_span secret,
                      const struct master_key *master)
{
    struct key_slot slot = {.id = keys->next_slot_id, .kind = kind, .cost = default_cost};
    int err;

    if (keys->slot_count == KEYSTORE_MAX_SLOTS || slot.id >= KEYSTORE_MAX_SLOT_ID)
        return -ENOSPC;
    err = random_bytes(slot.salt, SLOT_SALT_BYTES);
    if (!err)
        err = run_wrapper(keys, (struct wrapper){.slot = &slot, .secret = secret}, true,
                          master->bytes, slot.wrapped);
    if (err)
        return err;
    keys->slots[keys->slot_count++] = slot;
    keys->next_slot_id++;
    return (int)slot.id;
}

int keystore_remove_slot(struct keystore *keys, unsigned id)
{
    for (size_t i = 0; i < keys->slot_count; i++) {
        if (keys->slots[i].id != id)
            continue;
        if (keys->slot_count == 1)
            return -EPERM;
        keys->slot_count--;
        memmove(&keys->slots[i], &keys->slots[i + 1],
                (keys->slot_count - i) * sizeof(keys->slots[0]));
        return 0;
    }
    return -ENOENT;
}

int keystore_unlock(const struct keystore *keys, enum slot_kind kind, struct byte_span secret,
                    struct master_key *master)
{
    for (size_t i = 0; i < keys->slot_count; i++) {
        const struct key_slot *slot = &keys->slots[i];
        int err;

        if ((slot->kind == SLOT_PASSPHRASE) != (kind == SLOT_PASSPHRASE))
            continue;
        err = run_wrapper(keys, (struct wrapper){.slot = slot, .secret = secret}, false,
                          slot->wrapped, master->bytes);
        if (err != -EKEYREJECTED)
            return err ? err : (int)slot->id;
    }
    return -EKEYREJECTED;
}
