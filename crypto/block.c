#include "crypto/block.h"

#include "crypto/bytes.h"
#include "crypto/secret.h"

#include <errno.h>
#include <openssl/evp.h>
#include <stdatomic.h>
#include <sys/param.h>

enum direction {
    DECRYPT = 0,
    ENCRYPT = 1,
};

struct file_key {
    uint64_t serial; /* never reused, unlike the address */
    uint8_t bytes[FILE_KEY_BYTES];
};

struct file_key *file_key_new(const uint8_t *bytes)
{
    static _Atomic uint64_t last_serial;
    struct file_key *key = secret_alloc(sizeof(*key));

    if (key) {
        key->serial = ++last_serial;
        memcpy(key->bytes, bytes, FILE_KEY_BYTES);
    }
    return key;
}

void file_key_free(struct file_key *key)
{
    secret_free(key);
}

void cipher_state_release(struct cipher_state *state)
{
    for (enum direction direction = DECRYPT; direction <= ENCRYPT; direction++) {
        EVP_CIPHER_CTX_free(state->gcm[direction].evp);
        EVP_CIPHER_CTX_free(state->xts[direction].evp);
    }
    *state = (struct cipher_state){0};
}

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

    if (!context->evp)
        context->evp = new_context(name, direction);
    context->serial = 0;
    if (!context->evp || !EVP_CipherInit_ex2(context->evp, NULL, new_key, iv, (int)direction, NULL))
        return NULL;
    context->serial = key->serial;
    return context->evp;
}

static int draw_nonce(struct cipher_state *state, uint8_t *nonce)
{
    if (state->nonces_left == 0) {
        int err = random_bytes(state->nonces, sizeof(state->nonces));

        if (err)
            return err;
        state->nonces_left = NONCES_PER_DRAW;
    }
    memcpy(nonce, state->nonces[--state->nonces_left], GCM_NONCE_BYTES);
    return 0;
}

/* Writes `tag` when encrypting and checks it when decrypting. */
static int run_gcm(struct cipher_state *state, const struct file_key *key, enum direction direction,
                   uint64_t block, const uint8_t *nonce, const uint8_t *in, size_t length,
                   uint8_t *out, uint8_t *tag)
{
    EVP_CIPHER_CTX *evp = start_block(state->gcm, "AES-256-GCM", key, direction, nonce);
    uint8_t number[8];
    int written;

    if (!evp)
        return -ENOMEM;
    put_le(number, block, sizeof(number));
    if (!EVP_CipherUpdate(evp, NULL, &written, number, sizeof(number)) ||
        !EVP_CipherUpdate(evp, out, &written, in, (int)length))
        return -EIO;
    if (direction == DECRYPT &&
        !EVP_CIPHER_CTX_ctrl(evp, EVP_CTRL_AEAD_SET_TAG, GCM_TAG_BYTES, tag))
        return -EIO;
    if (!EVP_CipherFinal_ex(evp, out + length, &written))
        return -EBADMSG;
    if (direction == ENCRYPT &&
        !EVP_CIPHER_CTX_ctrl(evp, EVP_CTRL_AEAD_GET_TAG, GCM_TAG_BYTES, tag))
        return -EIO;
    return 0;
}

int gcm_encrypt(struct cipher_state *state, const struct file_key *key, uint64_t block,
                const uint8_t *in, size_t length, uint8_t *out)
{
    uint8_t *ciphertext = out + GCM_NONCE_BYTES;
    int err = draw_nonce(state, out);

    if (err)
        return err;
    return run_gcm(state, key, ENCRYPT, block, out, in, length, ciphertext, ciphertext + length);
}

int gcm_decrypt(struct cipher_state *state, const struct file_key *key, uint64_t block,
                const uint8_t *in, size_t length, uint8_t *out)
{
    uint8_t tag[GCM_TAG_BYTES];
    int err;

    memcpy(tag, in + GCM_NONCE_BYTES + length, sizeof(tag));
    err = run_gcm(state, key, DECRYPT, block, in, in + GCM_NONCE_BYTES, length, out, tag);
    if (err)
        memset(out, 0, length);
    return err;
}

/* Works on whole units, through a padded copy if the content ends inside one. */
static int run_xts(struct cipher_state *state, const struct file_key *key, enum direction direction,
                   uint64_t block, const uint8_t *in, size_t length, uint8_t *out)
{
    size_t whole = roundup(length, (size_t)XTS_UNIT_BYTES);
    uint8_t tweak[XTS_UNIT_BYTES] = {0};
    uint8_t padded[BLOCK_BYTES];
    uint8_t *target = out;
    EVP_CIPHER_CTX *evp;
    int written;

    put_le(tweak, block, sizeof(block));
    evp = start_block(state->xts, "AES-256-XTS", key, direction, tweak);
    if (!evp)
        return -ENOMEM;
    if (whole != length && direction == ENCRYPT) {
        memcpy(padded, in, length);
        memset(padded + length, 0, whole - length);
        in = padded;
    } else if (whole != length) {
        target = padded;
    }
    if (!EVP_CipherUpdate(evp, target, &written, in, (int)whole))
        return -EIO;
    if (target != out)
        memcpy(out, target, length);
    return 0;
}

int xts_encrypt(struct cipher_state *state, const struct file_key *key, uint64_t block,
                const uint8_t *in, size_t length, uint8_t *out)
{
    return run_xts(state, key, ENCRYPT, block, in, length, out);
}

/*
 * Holes are recognised unit by unit, so a block that a crash left partly unwritten reads as zeros
 * there, as it would in a plain file, and not as noise.
 */
int xts_decrypt(struct cipher_state *state, const struct file_key *key, uint64_t block,
                const uint8_t *in, size_t length, uint8_t *out)
{
    int err = run_xts(state, key, DECRYPT, block, in, length, out);

    for (size_t at = 0; at < length; at += XTS_UNIT_BYTES) {
        uint64_t halves[2];

        memcpy(halves, in + at, sizeof(halves));
        if ((halves[0] | halves[1]) == 0)
            memset(out + at, 0, MIN(length - at, (size_t)XTS_UNIT_BYTES));
    }
    return err;
}
