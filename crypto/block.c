#include "crypto/block.h"

#include "crypto/bytes.h"
#include "crypto/library.h"
#include "crypto/secret.h"

#include <stdatomic.h>
#include <sys/param.h>

/* Secret memory is the whole process's, and so is this. */
static atomic_uint live_keys;

struct file_key *file_key_new(const uint8_t *bytes)
{
    static _Atomic uint64_t last_serial;
    struct file_key *key = ++live_keys <= MAX_FILE_KEYS ? secret_alloc(sizeof(*key)) : NULL;

    if (!key) {
        live_keys--;
        return NULL;
    }
    key->serial = ++last_serial;
    memcpy(key->bytes, bytes, FILE_KEY_BYTES);
    return key;
}

void file_key_free(struct file_key *key)
{
    live_keys -= key != NULL;
    secret_free(key);
}

void cipher_state_release(struct cipher_state *state)
{
    libcrypto_release(state);
    siv_release(state);
    secret_free(state->ipsec_mb.memory);
    *state = (struct cipher_state){.library = state->library};
}

const char *gcm_library_refusal(enum gcm_library library)
{
    return library == GCM_BY_IPSEC_MB ? ipsec_mb_refusal() : NULL;
}

static bool uses_ipsec_mb(enum gcm_library library)
{
    return library != GCM_BY_LIBCRYPTO && !ipsec_mb_refusal();
}

const char *gcm_library_name(enum gcm_library library)
{
    return uses_ipsec_mb(library) ? "ipsec-mb" : "libcrypto";
}

static int run_gcm(struct cipher_state *state, const struct file_key *key, uint64_t number,
                   struct gcm_block block)
{
    put_le(block.number, number, sizeof(block.number));
    return (uses_ipsec_mb(state->library) ? ipsec_mb_run_gcm : libcrypto_run_gcm)(state, key,
                                                                                  &block);
}

int gcm_encrypt(struct cipher_state *state, const struct file_key *key, uint64_t block,
                const uint8_t *in, size_t length, uint8_t *out)
{
    uint8_t *ciphertext = out + GCM_NONCE_BYTES;
    int err = nonce_draw(&state->nonces, out);

    if (err)
        return err;
    return run_gcm(state, key, block,
                   (struct gcm_block){.direction = ENCRYPT,
                                      .nonce = out,
                                      .in = in,
                                      .out = ciphertext,
                                      .length = length,
                                      .tag = ciphertext + length});
}

int gcm_decrypt(struct cipher_state *state, const struct file_key *key, uint64_t block,
                const uint8_t *in, size_t length, uint8_t *out)
{
    uint8_t tag[GCM_TAG_BYTES];
    int err;

    memcpy(tag, in + GCM_NONCE_BYTES + length, sizeof(tag));
    err = run_gcm(state, key, block,
                  (struct gcm_block){.direction = DECRYPT,
                                     .nonce = in,
                                     .in = in + GCM_NONCE_BYTES,
                                     .out = out,
                                     .length = length,
                                     .tag = tag});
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
    int err;

    put_le(tweak, block, sizeof(block));
    if (whole != length && direction == ENCRYPT) {
        memcpy(padded, in, length);
        memset(padded + length, 0, whole - length);
        in = padded;
    } else if (whole != length) {
        target = padded;
    }
    err = libcrypto_run_xts(state, key, direction, tweak, in, whole, target);
    if (!err && target != out)
        memcpy(out, target, length);
    return err;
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
