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
