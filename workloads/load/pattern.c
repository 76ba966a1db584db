#include "workloads/load/pattern.h"

#include <stdlib.h>
#include <string.h>

#define STAMP_BYTES sizeof(uint64_t)

#define FULL_CHECK_EVERY (8 * PATTERN_PAGE)

uint64_t random_next(uint64_t *state)
{
    uint64_t value = *state += UINT64_C(0x9e3779b97f4a7c15);

    value = (value ^ value >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    value = (value ^ value >> 27) * UINT64_C(0x94d049bb133111eb);
    return value ^ value >> 31;
}

struct pattern *pattern_new(uint64_t seed)
{
    struct pattern *pattern = malloc(sizeof(*pattern));

    if (!pattern)
        return NULL;
    pattern->seed = seed;
    for (size_t i = 0; i < PATTERN_POOL_BYTES / sizeof(uint64_t); i++)
        pattern->pool[i] = random_next(&seed);
    return pattern;
}

static const uint8_t *page_at(const struct pattern *pattern, uint64_t offset)
{
    return (const uint8_t *)pattern->pool + offset % PATTERN_POOL_BYTES;
}

static uint64_t stamp_of(const struct pattern *pattern, uint64_t file, uint64_t offset)
{
    uint64_t state = pattern->seed ^ file << 40 ^ offset / PATTERN_PAGE;

    return random_next(&state);
}

void pattern_fill(const struct pattern *pattern, struct pattern_buffer *buffer, uint64_t file,
                  uint64_t offset, size_t size)
{
    const size_t kept = buffer->pool_offset == offset % PATTERN_POOL_BYTES ? buffer->filled : 0;

    for (size_t at = 0; at < size; at += PATTERN_PAGE) {
        const uint64_t stamp = stamp_of(pattern, file, offset + at);

        if (at >= kept)
            memcpy(buffer->bytes + at, page_at(pattern, offset + at), PATTERN_PAGE);
        memcpy(buffer->bytes + at, &stamp, STAMP_BYTES);
    }
    buffer->pool_offset = offset % PATTERN_POOL_BYTES;
    buffer->filled = size;
}

bool pattern_has_stamps(const struct pattern *pattern, const uint8_t *bytes, uint64_t file,
                        uint64_t offset, size_t size)
{
    for (size_t at = 0; at < size; at += PATTERN_PAGE) {
        const uint64_t stamp = stamp_of(pattern, file, offset + at);

        if (memcmp(bytes + at, &stamp, STAMP_BYTES) != 0)
            return false;
    }
    return true;
}

bool pattern_matches(const struct pattern *pattern, const uint8_t *bytes, uint64_t file,
                     uint64_t offset, size_t size)
{
    for (size_t at = 0; at < size; at += FULL_CHECK_EVERY)
        if (memcmp(bytes + at + STAMP_BYTES, page_at(pattern, offset + at) + STAMP_BYTES,
                   PATTERN_PAGE - STAMP_BYTES) != 0)
            return false;
    return pattern_has_stamps(pattern, bytes, file, offset, size);
}
