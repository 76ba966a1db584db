/* Sizes and durations as people write them, and as they read them: three digits and a unit. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Returned by value, so that `format_ns(t).text` can be an argument of printf(). */
struct quantity {
    char text[24];
};

struct quantity format_ns(uint64_t ns);
struct quantity format_bytes(uint64_t bytes);

/* Exact up to nine digits, then scaled. */
struct quantity format_count(uint64_t count);

/* Reads "4096", "4k", "4K", "4KiB" or "4 kB" as 4096, and likewise M, G and T. */
bool parse_bytes(const char *text, double *bytes);

/* Reads "10ms", "1.5 s" or "800us" as nanoseconds. A number without a unit is refused. */
bool parse_latency(const char *text, double *ns);

/* Reads "90", "90s" or "1m30s" as 90, and likewise min, h and d. False past `most` seconds. */
bool parse_duration(const char *text, unsigned most, unsigned *seconds);
