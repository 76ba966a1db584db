/* Byte strings: little-endian fields, hexadecimal, runs of zeros. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/types.h>

static inline void put_le(uint8_t *out, uint64_t value, size_t width)
{
    for (size_t i = 0; i < width; i++)
        out[i] = (uint8_t)(value >> (8 * i));
}

static inline uint64_t get_le(const uint8_t *in, size_t width)
{
    uint64_t value = 0;

    for (size_t i = 0; i < width; i++)
        value |= (uint64_t)in[i] << (8 * i);
    return value;
}

static inline bool is_all_zero(const uint8_t *bytes, size_t size)
{
    return size == 0 || (bytes[0] == 0 && memcmp(bytes, bytes + 1, size - 1) == 0);
}

/*
 * Whether `size` bytes, from 16 to 256, could be ciphertext. It counts their distinct values, of
 * which 256 random bytes have about 162, and text and most headers have under 100.
 */
bool looks_random(const uint8_t *bytes, size_t size);

static inline bool looks_wiped(const uint8_t *bytes, size_t size)
{
    return is_all_zero(bytes, size) || looks_random(bytes, size);
}

/* The room that `size` bytes take in hexadecimal, with the closing NUL. */
#define HEX_SIZE(size) (2 * (size) + 1)

void hex_encode(char *out, const uint8_t *bytes, size_t size);

/* True if `text` is exactly `size` bytes in hexadecimal. */
bool hex_decode(uint8_t *out, size_t size, const char *text);

/* How many characters `size` bytes take in base 32, and how many bytes `length` characters hold. */
#define BASE32_LENGTH(size)  (((size)*8 + 4) / 5)
#define BASE32_BYTES(length) ((length)*5 / 8)

/* As RFC 4648, in lower case and without padding. Adds a NUL. */
void base32_encode(char *out, const uint8_t *bytes, size_t size);

/* Returns the size, or -1 unless `text` is exactly what base32_encode() makes of what fits. */
ssize_t base32_decode(uint8_t *out, size_t capacity, const char *text);
