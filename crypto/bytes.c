#include "crypto/bytes.h"

#include <openssl/crypto.h>

bool looks_random(const uint8_t *bytes, size_t size)
{
    bool is_seen[UINT8_MAX + 1] = {0};
    size_t distinct = 0;

    for (size_t i = 0; i < size; i++) {
        distinct += !is_seen[bytes[i]];
        is_seen[bytes[i]] = true;
    }
    return size >= 16 && 2 * distinct >= size;
}

void hex_encode(char *out, const uint8_t *bytes, size_t size)
{
    static const char digits[] = "0123456789abcdef";

    for (size_t i = 0; i < size; i++) {
        *out++ = digits[bytes[i] >> 4];
        *out++ = digits[bytes[i] & 0xfU];
    }
    *out = '\0';
}

bool hex_decode(uint8_t *out, size_t size, const char *text)
{
    size_t decoded = 0;

    return OPENSSL_hexstr2buf_ex(out, size, &decoded, text, '\0') && decoded == size;
}

void base32_encode(char *out, const uint8_t *bytes, size_t size)
{
    for (size_t bit = 0; bit < 8 * size; bit += 5) {
        const size_t at = bit / 8;
        const unsigned pair = (unsigned)bytes[at] << 8 | (at + 1 < size ? bytes[at + 1] : 0U);

        *out++ = "abcdefghijklmnopqrstuvwxyz234567"[pair >> (11 - bit % 8) & 31];
    }
    *out = '\0';
}

ssize_t base32_decode(uint8_t *out, size_t capacity, const char *text)
{
    unsigned pending = 0, bits = 0;
    size_t size = 0;

    for (; *text; text++) {
        const bool is_letter = *text >= 'a' && *text <= 'z';

        if (!is_letter && (*text < '2' || *text > '7'))
            return -1;
        pending = pending << 5 | (unsigned)(is_letter ? *text - 'a' : *text - '2' + 26);
        bits += 5;
        if (bits < 8)
            continue;
        if (size == capacity)
            return -1;
        bits -= 8;
        out[size++] = (uint8_t)(pending >> bits);
        pending &= (1U << bits) - 1;
    }
    return bits < 5 && pending == 0 ? (ssize_t)size : -1;
}
