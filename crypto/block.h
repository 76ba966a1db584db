/* Encrypts and decrypts one block of a file. */
#pragma once

#include "crypto/nonce.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define BLOCK_BYTES    4096
#define GCM_TAG_BYTES  16
#define XTS_UNIT_BYTES 16

/* No stored block is longer, not even a last one with its filler. */
#define MAX_STORED_BLOCK (BLOCK_BYTES + GCM_NONCE_BYTES + GCM_TAG_BYTES)

/* XTS takes all of it, as two AES-256 keys; GCM takes the first half. */
#define FILE_KEY_BYTES 64

/* More would leave no secret memory in which to use the keys that there are. */
#define MAX_FILE_KEYS 30000

/* Copies the key into secret memory, or gives NULL past that limit. Threads may share a key. */
struct file_key *file_key_new(const uint8_t *bytes);
void file_key_free(struct file_key *key);

/* Who runs GCM. Both give the same bytes. XTS is always libcrypto's. */
enum gcm_library {
    GCM_BY_FASTEST,
    GCM_BY_LIBCRYPTO,
    GCM_BY_IPSEC_MB,
};

/* Why a library cannot be used in this build on this CPU, or NULL. libcrypto then stands in. */
const char *gcm_library_refusal(enum gcm_library library);

/* The name of the library that a choice comes down to. */
const char *gcm_library_name(enum gcm_library library);

/* Expanding a key costs about as much as a small block, so the last one is kept. */
struct keyed_context {
    void *memory; /* in the library's own form */
    uint64_t serial;
};

#define SIV_CONTEXTS 4

/* What one thread keeps from block to block. It starts as zeros, and must never be copied. */
struct cipher_state {
    enum gcm_library library;    /* may be changed at any time */
    struct keyed_context gcm[2]; /* libcrypto's, by direction */
    struct keyed_context xts[2];
    struct keyed_context ipsec_mb;
    struct keyed_context siv[SIV_CONTEXTS];
    struct nonce_batch nonces;
};

/* Wipes the expanded keys. */
void cipher_state_release(struct cipher_state *state);

/*
 * Turns content into its stored form, or back. `length` is the content's, from 1 to BLOCK_BYTES.
 * The buffers must not overlap. Returns 0 or a negative errno.
 */
typedef int block_cipher(struct cipher_state *state, const struct file_key *key, uint64_t block,
                         const uint8_t *in, size_t length, uint8_t *out);

/* Stores a fresh nonce, the ciphertext and the tag. */
block_cipher gcm_encrypt;

/* Returns -EBADMSG if the block is not what was written at this place in this file. */
block_cipher gcm_decrypt;

/* Stores whole units. A unit of stored zeros is a hole, and decrypts to zeros. */
block_cipher xts_encrypt, xts_decrypt;
