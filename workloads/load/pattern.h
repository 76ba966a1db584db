/*
 * Seeded data that can be checked from its place alone. Pages come from a pool of 1 MiB of noise,
 * which is more than any filesystem compresses at once, and each is stamped with where it belongs.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define PATTERN_PAGE       UINT64_C(4096)
#define PATTERN_POOL_BYTES (UINT64_C(1) << 20)

struct pattern {
    uint64_t seed;
    uint64_t pool[PATTERN_POOL_BYTES / sizeof(uint64_t)];
};

/* Aligned for O_DIRECT. Remembers what it holds, so that most writes need only new stamps. */
struct pattern_buffer {
    uint8_t *bytes;
    uint64_t pool_offset;
    size_t filled;
};

/* SplitMix64. */
uint64_t random_next(uint64_t *state);

/* NULL without memory. Release with free(). */
struct pattern *pattern_new(uint64_t seed);

/* Offsets and sizes are whole pages. */
void pattern_fill(const struct pattern *pattern, struct pattern_buffer *buffer, uint64_t file,
                  uint64_t offset, size_t size);

/* Checks that each page has its own stamp. */
bool pattern_has_stamps(const struct pattern *pattern, const uint8_t *bytes, uint64_t file,
                        uint64_t offset, size_t size);

/* Also checks every eighth page in full, beginning with the first. */
bool pattern_matches(const struct pattern *pattern, const uint8_t *bytes, uint64_t file,
                     uint64_t offset, size_t size);
