#include "crypto/block.h"

#include "crypto/bytes.h"
#include "crypto/secret.h"

#include <errno.h>
#include <openssl/evp.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/param.h>

#define NONCES_PER_DRAW 256

enum direction {
    DECRYPT = 0,
    ENCRYPT = 1,
};

struct file_key {
    uint64_t serial; /* never reused, unlike the address */
    enum format format;
    uint8_t bytes[FILE_KEY_BYTES];
};

/* Expanding a key costs about as much as a small block, so a thread keeps the last one. */
struct keyed_context {
    EVP_CIPHER_CTX *evp;
    uint64_t serial;
};

static EVP_CIPHER *ciphers[2];                            /* GCM, XTS */
static _Thread_local struct keyed_context contexts[2][2]; /* by cipher, then direction */

/* A forked child would repeat these, so no child of the daemon may encrypt. */
static _Thread_local uint8_t nonces[NONCES_PER_DRAW][GCM_NONCE_BYTES];
static _Thread_local size_t nonces_left;

static void fetch_ciphers(void)
{
    ciphers[0] = EVP_CIPHER_fetch(NULL, "AES-256-GCM", NULL);
    ciphers[1] = EVP_CIPHER_fetch(NULL, "AES-256-XTS", NULL);
}

struct file_key *file_key_new(enum format format, const uint8_t *bytes)
{
    static pthread_once_t fetched = PTHREAD_ONCE_INIT;
    static _Atomic uint64_t last_serial;
    struct file_key *key = secret_alloc(sizeof(*key));

    pthread_once(&fetched, fetch_ciphers);
    if (key) {
        key->serial = ++last_serial;
        key->format = format;
        memcpy(key->bytes, bytes, FILE_KEY_BYTES);
    }
    return key;
}

void file_key_free(struct file_key *key)
{
    secret_free(key);
}

void block_thread_cleanup(void)
{
    for (size_t cipher = 0; cipher < 2; cipher++)
        for (size_t direction = 0; direction < 2; direction++)
            EVP_CIPHER_CTX_free(contexts[cipher][direction].evp);
    memset(contexts, 0, sizeof(contexts));
}

static EVP_CIPHER_CTX *new_context(const EVP_CIPHER *cipher, enum direction direction)
{
    EVP_CIPHER_CTX *evp;

    secret_scope_begin();
    evp = EVP_CIPHER_CTX_new();
    if (evp && !EVP_CipherInit_ex2(evp, cipher, NULL, NULL, (int)direction, NULL)) {
        EVP_CIPHER_CTX_free(evp);
        evp = NULL;
    }
    secret_scope_end();
    return evp;
}

/* This thread's context, ready for one block under `iv`, or NULL. */
static EVP_CIPHER_CTX *start_block(const struct file_key *key, enum direction direction,
                                   const uint8_t *iv)
{
    size_t cipher = key->format == FORMAT_XTS;
    struct keyed_context *context = &contexts[cipher][direction];
    const uint8_t *new_key = context->serial == key->serial ? NULL : key->bytes;

    if (!context->evp)
        context->evp = new_context(ciphers[cipher], direction);
    context->serial = 0;
    if (!context->evp || !EVP_CipherInit_ex2(context->evp, NULL, new_key, iv, (int)direction, NULL))
        return NULL;
    context->serial = key->serial;
    return context->evp;
}

static int draw_nonce(uint8_t *nonce)
{
    if (nonces_left == 0) {
        int err = random_bytes(nonces, sizeof(nonces));

        if (err)
            return err;
        nonces_left = NONCES_PER_DRAW;
    }
    memcpy(nonce, nonces[--nonces_left], GCM_NONCE_BYTES);
    return 0;
}

/* Writes `tag` when encrypting and checks it when decrypting. */
static int run_gcm(const struct file_key *key, enum direction direction, uint64_t block,
                   const uint8_t *nonce, const uint8_t *in, size_t length, uint8_t *out,
                   uint8_t *tag)
{
    EVP_CIPHER_CTX *evp = start_block(key, direction, nonce);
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

/* Works on whole units, through a padded copy if the content ends inside one. */
static int run_xts(const struct file_key *key, enum direction direction, uint64_t block,
                   const uint8_t *in, size_t length, uint8_t *out)
{
    size_t whole = roundup(length, (size_t)XTS_UNIT_BYTES);
    uint8_t tweak[XTS_UNIT_BYTES] = {0};
    uint8_t padded[BLOCK_BYTES];
    uint8_t *target = out;
    EVP_CIPHER_CTX *evp;
    int written;

    put_le(tweak, block, sizeof(block));
    evp = start_block(key, direction, tweak);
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

/*
 * XTS holes are recognised unit by unit, so a block that a crash left partly unwritten reads as
 * zeros there, as it would in a plain file, and not as noise.
 */
static void clear_xts_holes(const uint8_t *stored, size_t length, uint8_t *content)
{
    for (size_t at = 0; at < length; at += XTS_UNIT_BYTES) {
        uint64_t halves[2];

        memcpy(halves, stored + at, sizeof(halves));
        if ((halves[0] | halves[1]) == 0)
            memset(content + at, 0, MIN(length - at, (size_t)XTS_UNIT_BYTES));
    }
}

int block_encrypt(const struct file_key *key, uint64_t block, const uint8_t *content, size_t length,
                  uint8_t *stored)
{
    uint8_t *ciphertext = stored + GCM_NONCE_BYTES;
    int err;

    if (key->format == FORMAT_XTS)
        return run_xts(key, ENCRYPT, block, content, length, stored);
    err = draw_nonce(stored);
    if (err)
        return err;
    return run_gcm(key, ENCRYPT, block, stored, content, length, ciphertext, ciphertext + length);
}

int block_decrypt(const struct file_key *key, uint64_t block, const uint8_t *stored, size_t length,
                  uint8_t *content)
{
    uint8_t tag[GCM_TAG_BYTES];
    int err;

    if (is_all_zero(stored, layout_stored_block_size(key->format, length))) {
        memset(content, 0, length);
        return 0;
    }
    if (key->format == FORMAT_XTS) {
        err = run_xts(key, DECRYPT, block, stored, length, content);
        clear_xts_holes(stored, length, content);
        return err;
    }
    memcpy(tag, stored + GCM_NONCE_BYTES + length, sizeof(tag));
    err = run_gcm(key, DECRYPT, block, stored, stored + GCM_NONCE_BYTES, length, content, tag);
    if (err)
        memset(content, 0, length);
    return err;
}
