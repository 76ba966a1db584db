#include "crypto/keyring.h"

#include "crypto/secret.h"

#include <errno.h>
#include <string.h>

static int derive_text_keys(struct file_key **text_keys, const struct id *source,
                            const struct master_key *master)
{
    static const char *const labels[TEXT_KINDS] = {"measfs names", "measfs targets",
                                                   "measfs attributes"};
    uint8_t *derived = secret_alloc(FILE_KEY_BYTES);
    int err = derived ? 0 : -ENOMEM;

    for (enum text_kind kind = 0; !err && kind < TEXT_KINDS; kind++) {
        err = derive_from_master(derived, FILE_KEY_BYTES, master, source, labels[kind]);
        if (!err && !(text_keys[kind] = file_key_new(derived)))
            err = -ENFILE;
    }
    secret_free(derived);
    return err;
}

/* Fills the keyring up to `count` keys. It has its master key. */
static int extend(struct keyring *keyring, const struct keystore *keys, size_t count)
{
    int err = 0;

    while (!err && keyring->count < count) {
        const size_t age = keyring->count++;

        if (age)
            err = keystore_unwrap_earlier_key(keys, keyring->masters, age - 1,
                                              &keyring->masters[age]);
        if (!err && keys->rules.hides_names)
            err = derive_text_keys(keyring->text_keys[age], &keys->source, &keyring->masters[age]);
    }
    return err;
}

int keyring_open(const struct keystore *keys, const struct master_key *master, struct keyring **out)
{
    struct keyring *keyring = secret_alloc(sizeof(*keyring));
    int err;

    if (!keyring)
        return -ENOMEM;
    keyring->masters[0] = *master;
    keyring->trusted_count = 1 + keys->old_key_count;
    err = extend(keyring, keys, keyring->trusted_count);
    if (err)
        keyring_free(keyring);
    else
        *out = keyring;
    return err;
}

int keyring_add_retired(struct keyring *keyring, const struct keystore *keys)
{
    return extend(keyring, keys, keyring->trusted_count + keys->retired_key_count);
}

void keyring_free(struct keyring *keyring)
{
    for (size_t age = 0; keyring && age < keyring->count; age++)
        for (enum text_kind kind = 0; kind < TEXT_KINDS; kind++)
            file_key_free(keyring->text_keys[age][kind]);
    secret_free(keyring);
}

int keyring_unlock_header(const struct keyring *keyring, const uint8_t *head, struct file_key **key)
{
    for (size_t age = 0; age < keyring->count; age++) {
        const int err = header_unlock(head, &keyring->masters[age], key);

        if (err != -EBADMSG)
            return err ? err : (int)age;
    }
    return -EBADMSG;
}

bool keyring_salvage_header(const struct keyring *keyring, uint8_t *head, const struct id *source)
{
    for (size_t age = 0; keyring && age < keyring->count; age++)
        if (header_salvage(head, source, &keyring->masters[age]))
            return true;
    return false;
}
