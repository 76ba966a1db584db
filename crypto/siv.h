/*
 * AES-256-SIV (RFC 5297), for short texts such as names. A *sealed* text is a prefix of 8 bytes,
 * which is the one item of associated data, then the synthetic IV, and then the ciphertext. The
 * same key, prefix and text always give the same bytes.
 */
#pragma once

#include "crypto/block.h"

#define SEAL_PREFIX_BYTES 8
#define SEAL_IV_BYTES     16
#define SEAL_BYTES        (SEAL_PREFIX_BYTES + SEAL_IV_BYTES)

/* `size` is the text's in both, so the sealed form has SEAL_BYTES more. 0 or a negative errno. */
int siv_seal(struct cipher_state *state, const struct file_key *key, uint64_t prefix,
             const void *text, size_t size, uint8_t *sealed);

/* -EBADMSG, and zeros in `text`, unless `sealed` was made with this key. */
int siv_open(struct cipher_state *state, const struct file_key *key, const uint8_t *sealed,
             size_t size, void *text);
