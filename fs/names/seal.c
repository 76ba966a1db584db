#include "fs/names/seal.h"

#include "crypto/secret.h"

#include <errno.h>

int seal_text(struct request *req, const struct source *source, enum text_kind kind, size_t age,
              uint64_t prefix, struct byte_span text, uint8_t *sealed)
{
    int err;

    if (!source->keyring)
        return -ENOKEY;
    account_start(&req->span);
    err = siv_seal(&req->ciphers, source->keyring->text_keys[age][kind], prefix, text.data,
                   text.size, sealed);
    account_cipher(&req->span, AES_SIV, 0);
    return err;
}

int seal_uniquely(struct request *req, const struct source *source, enum text_kind kind,
                  struct byte_span text, uint8_t *sealed)
{
    uint64_t prefix;
    const int err = random_bytes(&prefix, sizeof(prefix));

    return err ? err : seal_text(req, source, kind, 0, prefix, text, sealed);
}

int unseal_text(struct request *req, const struct source *source, enum text_kind kind,
                struct byte_span sealed, void *text)
{
    const struct keyring *keyring = source->keyring;
    int err = -EBADMSG;
    size_t age;

    if (!keyring || sealed.size <= SEAL_BYTES)
        return keyring ? -EBADMSG : -ENOKEY;
    account_start(&req->span);
    for (age = 0; err == -EBADMSG && age < keyring->count; age++)
        err = siv_open(&req->ciphers, keyring->text_keys[age][kind], sealed.data,
                       sealed.size - SEAL_BYTES, text);
    account_cipher(&req->span, AES_SIV, 0);
    return err ? err : (int)age - 1;
}
