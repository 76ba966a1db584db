/* What block.c needs of the libraries that run the ciphers. Private to crypto/. */
#pragma once

#include "crypto/block.h"

enum direction {
    DECRYPT = 0,
    ENCRYPT = 1,
};

struct file_key {
    uint64_t serial; /* never reused, unlike the address */
    uint8_t bytes[FILE_KEY_BYTES];
};

struct gcm_block {
    enum direction direction;
    const uint8_t *nonce;
    uint8_t number[8]; /* the associated data */
    const uint8_t *in;
    uint8_t *out;
    size_t length;
    uint8_t *tag; /* written when encrypting, and checked when decrypting */
};

/* Returns 0, -EBADMSG for a wrong tag, or another negative errno. */
typedef int gcm_runner(struct cipher_state *state, const struct file_key *key,
                       const struct gcm_block *block);

/* libcrypto.c */

gcm_runner libcrypto_run_gcm;

/* `length` is a multiple of XTS_UNIT_BYTES. */
int libcrypto_run_xts(struct cipher_state *state, const struct file_key *key,
                      enum direction direction, const uint8_t tweak[XTS_UNIT_BYTES],
                      const uint8_t *in, size_t length, uint8_t *out);
void libcrypto_release(struct cipher_state *state);

/* siv.c */

void siv_release(struct cipher_state *state);

/* ipsec_mb.c, or ipsec_mb_absent.c in a build without that library */

/* Why it cannot be used here, or NULL. Ask before running it. */
const char *ipsec_mb_refusal(void);
gcm_runner ipsec_mb_run_gcm;
