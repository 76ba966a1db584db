/*
 * The mode is put together from libcrypto's CMAC and CTR. Its own AES-SIV has to be keyed anew for
 * each text, which takes ten times as long as a name does here. The unit tests compare the two.
 */
#include "crypto/siv.h"

#include "crypto/bytes.h"
#include "crypto/library.h"
#include "crypto/secret.h"

#include <errno.h>
#include <openssl/core_names.h>
#include <openssl/evp.h>

#define AES_BYTES      16
#define HALF_KEY_BYTES (FILE_KEY_BYTES / 2)

struct siv {
    EVP_MAC_CTX *cmac;
    EVP_CIPHER_CTX *ctr;
    uint8_t start[AES_BYTES]; /* the CMAC of a block of zeros, doubled */
};

/* Multiplies by x in GF(2^128), with no branch on the secret. */
static void double_block(uint8_t block[AES_BYTES])
{
    const int carry = block[0] >> 7;

    for (size_t i = 0; i + 1 < AES_BYTES; i++)
        block[i] = (uint8_t)(block[i] << 1 | block[i + 1] >> 7);
    block[AES_BYTES - 1] = (uint8_t)(block[AES_BYTES - 1] << 1 ^ (-carry & 0x87));
}

static void xor_into(uint8_t *block, const uint8_t *with, size_t size)
{
    for (size_t i = 0; i < size; i++)
        block[i] ^= with[i];
}

/* The CMAC of `size` bytes and then, unless NULL, of one more block. */
static bool cmac(const struct siv *siv, const uint8_t *bytes, size_t size, const uint8_t *last,
                 uint8_t out[AES_BYTES])
{
    size_t written;

    return EVP_MAC_init(siv->cmac, NULL, 0, NULL) && EVP_MAC_update(siv->cmac, bytes, size) &&
           (!last || EVP_MAC_update(siv->cmac, last, AES_BYTES)) &&
           EVP_MAC_final(siv->cmac, out, &written, AES_BYTES);
}

static void siv_free(struct siv *siv)
{
    if (!siv)
        return;
    EVP_MAC_CTX_free(siv->cmac);
    EVP_CIPHER_CTX_free(siv->ctr);
    secret_free(siv);
}

static struct siv *siv_new(const struct file_key *key)
{
    char mode[] = "AES-256-CBC";
    const OSSL_PARAM params[] = {OSSL_PARAM_construct_utf8_string(OSSL_MAC_PARAM_CIPHER, mode, 0),
                                 OSSL_PARAM_construct_end()};
    EVP_MAC *mac = EVP_MAC_fetch(NULL, OSSL_MAC_NAME_CMAC, NULL);
    EVP_CIPHER *ctr = EVP_CIPHER_fetch(NULL, "AES-256-CTR", NULL);
    /* Fetched here, so that libcrypto's cache of it does not land in secret memory. */
    EVP_CIPHER *cbc = EVP_CIPHER_fetch(NULL, mode, NULL);
    struct siv *siv = mac && ctr && cbc ? secret_alloc(sizeof(*siv)) : NULL;
    bool is_good = siv;

    secret_scope_begin();
    if (is_good) {
        siv->cmac = EVP_MAC_CTX_new(mac);
        siv->ctr = EVP_CIPHER_CTX_new();
        is_good = siv->cmac && siv->ctr &&
                  EVP_MAC_init(siv->cmac, key->bytes, HALF_KEY_BYTES, params) &&
                  EVP_EncryptInit_ex2(siv->ctr, ctr, key->bytes + HALF_KEY_BYTES, NULL, NULL) &&
                  cmac(siv, siv->start, AES_BYTES, NULL, siv->start);
    }
    secret_scope_end();
    EVP_CIPHER_free(cbc);
    EVP_CIPHER_free(ctr);
    EVP_MAC_free(mac);
    if (is_good)
        double_block(siv->start);
    else
        siv_free(siv);
    return is_good ? siv : NULL;
}

/* The few keys that are in use together were made in a row, so each has a place of its own. */
static const struct siv *siv_for(struct cipher_state *state, const struct file_key *key)
{
    struct keyed_context *context = &state->siv[key->serial % SIV_CONTEXTS];

    if (context->serial != key->serial) {
        siv_free(context->memory);
        context->memory = siv_new(key);
        context->serial = context->memory ? key->serial : 0;
    }
    return context->memory;
}

void siv_release(struct cipher_state *state)
{
    for (size_t i = 0; i < SIV_CONTEXTS; i++)
        siv_free(state->siv[i].memory);
}

/* S2V, in the RFC's terms. */
static bool synthesize_iv(const struct siv *siv, const uint8_t *prefix, const uint8_t *text,
                          size_t size, uint8_t iv[AES_BYTES])
{
    const size_t before_last = size >= AES_BYTES ? size - AES_BYTES : 0;
    uint8_t last[AES_BYTES];

    if (!cmac(siv, prefix, SEAL_PREFIX_BYTES, NULL, last))
        return false;
    xor_into(last, siv->start, AES_BYTES);
    if (size < AES_BYTES) {
        double_block(last);
        last[size] ^= 0x80;
    }
    xor_into(last, text + before_last, size - before_last);
    return cmac(siv, text, before_last, last, iv);
}

static bool run_ctr(const struct siv *siv, const uint8_t *iv, const uint8_t *in, size_t size,
                    uint8_t *out)
{
    uint8_t counter[AES_BYTES];
    int written;

    memcpy(counter, iv, AES_BYTES);
    counter[8] &= 0x7f;
    counter[12] &= 0x7f;
    return EVP_EncryptInit_ex2(siv->ctr, NULL, NULL, counter, NULL) &&
           EVP_EncryptUpdate(siv->ctr, out, &written, in, (int)size);
}

int siv_seal(struct cipher_state *state, const struct file_key *key, uint64_t prefix,
             const void *text, size_t size, uint8_t *sealed)
{
    const struct siv *siv = siv_for(state, key);
    uint8_t *iv = sealed + SEAL_PREFIX_BYTES;

    put_le(sealed, prefix, SEAL_PREFIX_BYTES);
    return siv && synthesize_iv(siv, sealed, text, size, iv) &&
                   run_ctr(siv, iv, text, size, sealed + SEAL_BYTES)
               ? 0
               : -ENOMEM;
}

int siv_open(struct cipher_state *state, const struct file_key *key, const uint8_t *sealed,
             size_t size, void *text)
{
    const struct siv *siv = siv_for(state, key);
    const uint8_t *iv = sealed + SEAL_PREFIX_BYTES;
    uint8_t expected[AES_BYTES];
    int err = -ENOMEM;

    if (siv && run_ctr(siv, iv, sealed + SEAL_BYTES, size, text) &&
        synthesize_iv(siv, sealed, text, size, expected))
        err = CRYPTO_memcmp(iv, expected, AES_BYTES) == 0 ? 0 : -EBADMSG;
    if (err)
        memset(text, 0, size);
    return err;
}
