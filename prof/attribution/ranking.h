/*
 * Finds the names that took the most time, in fixed memory, however many names there are. This is
 * the Space-Saving algorithm of Metwally, Agrawal and El Abbadi: a name that finds the table full
 * takes the place of the lightest, and inherits that one's weight as the limit of its own error.
 */
#pragma once

#include "base/json.h"
#include "prof/names.h"

/* No error exceeds the time of all names divided by this. */
#define RANKING_SIZE 256

#define RANKED_NAME_BYTES 512

/* The sums of some requests. */
struct usage {
    uint64_t count;
    uint64_t bytes;
    uint64_t backing_bytes;
    uint64_t extra_reads; /* these two are what the stored format added */
    uint64_t extra_ns;
    uint64_t layer_ns[PROF_LAYERS];
};

struct ranked {
    struct usage usage; /* since the name last entered the table */
    char name[RANKED_NAME_BYTES];
};

/* It is empty if its first two members are zero. */
struct ranking {
    size_t count;
    struct usage all;
    uint64_t hashes[RANKING_SIZE];  /* these are searched, so they lie apart from the rest */
    uint64_t weights[RANKING_SIZE]; /* the most time that each name can have taken */
    struct ranked entries[RANKING_SIZE];
};

void usage_add(struct usage *sum, const struct usage *more);

void ranking_clear(struct ranking *ranking);

/* `name` is shorter than RANKED_NAME_BYTES, and may hold any bytes. */
void ranking_add(struct ranking *ranking, const char *name, const struct usage *usage);

/* The entries, heaviest first, with their errors. NULL without memory. */
json_t *ranking_json(const struct ranking *ranking);
