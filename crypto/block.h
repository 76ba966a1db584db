/* Encrypts and decrypts one block of a file. Safe to call from any number of threads. */
#pragma once

#include "crypto/layout.h"

/* XTS takes all of it, as two AES-256 keys; GCM takes the first half. */
#define FILE_KEY_BYTES 64

struct file_key;

/* Copies the key into secret memory. `format` is GCM or XTS. NULL when that memory is full. */
struct file_key *file_key_new(enum format format, const uint8_t *bytes);
void file_key_free(struct file_key *key);

/*
 * Turns `length` bytes (1 to BLOCK_BYTES) into layout_stored_block_size() bytes, with a fresh
 * nonce under GCM. The buffers must not overlap. Returns 0 or a negative errno.
 */
int block_encrypt(const struct file_key *key, uint64_t block, const uint8_t *content, size_t length,
                  uint8_t *stored);

/*
 * The inverse; `length` is again the content's. Stored zeros are a hole and give zeros. Returns
 * -EBADMSG if a GCM block is not what was written at this place in this file.
 */
int block_decrypt(const struct file_key *key, uint64_t block, const uint8_t *stored, size_t length,
                  uint8_t *content);

/* Wipes the key schedules that this thread keeps. Call it before the thread ends. */
void block_thread_cleanup(void);
