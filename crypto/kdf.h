/* Key derivation, all from libcrypto. Both functions return 0 or a negative errno. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct byte_span {
    const uint8_t *data;
    size_t size;
};

struct scrypt_cost {
    uint64_t n;
    uint64_t r;
    uint64_t p;
};

/* The most memory that a key store may make scrypt use. */
#define SCRYPT_MAX_MEMORY (UINT64_C(1) << 30)

/* HKDF-SHA256 (RFC 5869). */
int kdf_hkdf(uint8_t *out, size_t size, struct byte_span secret, struct byte_span salt,
             struct byte_span info);

/* scrypt (RFC 7914). */
int kdf_scrypt(uint8_t *out, size_t size, struct byte_span passphrase, struct byte_span salt,
               struct scrypt_cost cost);
