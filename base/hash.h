/* FNV-1a. It tells texts apart and notices a change, but does not withstand an attack. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define EMPTY_HASH UINT64_C(0xcbf29ce484222325)

/* The hash of what `hash` is of, followed by these bytes. */
static inline uint64_t hash_bytes(uint64_t hash, const char *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        hash = (hash ^ (unsigned char)bytes[i]) * UINT64_C(0x100000001b3);
    return hash;
}
