/* The ciphers by libcrypto, which is the reference and runs on every machine. */
#include "crypto/library.h"
#include "crypto/secret.h"

#include <errno.h>
#include <openssl/evp.h>

static EVP_CIPHER_CTX *new_context(const char *name, enum direction direction)
{
    EVP_CIPHER *cipher = EVP_CIPHER_fetch(NULL, name, NULL);
    EVP_CIPHER_CTX *evp;

    secret_scope_begin();
    evp = EVP_CIPHER_CTX_new();
    if (evp && !EVP_CipherInit_ex2(evp, cipher, NULL, NULL, (int)direction, NULL)) {
        EVP_CIPHER_CTX_free(evp);
        evp = NULL;
    }
    secret_scope_end();
    EVP_CIPHER_free(cipher);
    return evp;
}

/* One of the two `contexts` of the cipher `name`, ready for one block under `iv`, or NULL. */
static EVP_CIPHER_CTX *start_block(struct keyed_context *contexts, const char *name,
                                   const struct file_key *key, enum direction direction,
                                   const uint8_t *iv)
{
    struct keyed_context *context = &contexts[direction];
    const uint8_t *new_key = context->serial == key->serial ? NULL : key->bytes;

    if (!context->memory)
        context->memory = new_context(name, direction);
    context->serial = 0;
    if (!context->memory ||
        !EVP_CipherInit_ex2(context->memory, NULL, new_key, iv, (int)direction, NULL))
        return NULL;
    context->serial = key->serial;
    return context->memory;
}

int libcrypto_run_gcm(struct cipher_state *state, const struct file_key *key,
                      const struct gcm_block *block)
{
    EVP_CIPHER_CTX *evp =
        start_block(state->gcm, "AES-256-GCM", key, block->direction, block->nonce);
    int written;

    if (!evp)
        return -ENOMEM;
    if (!EVP_CipherUpdate(evp, NULL, &written, block->number, sizeof(block->number)) ||
        !EVP_CipherUpdate(evp, block->out, &written, block->in, (int)block->length))
        return -EIO;
    if (block->direction == DECRYPT &&
        !EVP_CIPHER_CTX_ctrl(evp, EVP_CTRL_AEAD_SET_TAG, GCM_TAG_BYTES, block->tag))
        return -EIO;
    if (!EVP_CipherFinal_ex(evp, block->out + block->length, &written))
        return -EBADMSG;
    if (block->direction == ENCRYPT &&
        !EVP_CIPHER_CTX_ctrl(evp, EVP_CTRL_AEAD_GET_TAG, GCM_TAG_BYTES, block->tag))
        return -EIO;
    return 0;
}

int libcrypto_run_xts(struct cipher_state *state, const struct file_key *key,
                      enum direction direction, const uint8_t tweak[XTS_UNIT_BYTES],
                      const uint8_t *in, size_t length, uint8_t *out)
{
    EVP_CIPHER_CTX *evp = start_block(state->xts, "AES-256-XTS", key, direction, tweak);
    int written;

    if (!evp)
        return -ENOMEM;
    return EVP_CipherUpdate(evp, out, &written, in, (int)length) ? 0 : -EIO;
}

void libcrypto_release(struct cipher_state *state)
{
    for (enum direction direction = DECRYPT; direction <= ENCRYPT; direction++) {
        EVP_CIPHER_CTX_free(state->gcm[direction].memory);
        EVP_CIPHER_CTX_free(state->xts[direction].memory);
    }
}
