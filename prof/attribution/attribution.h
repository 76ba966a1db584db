/*
 * Credits requests to files, directories, processes and users. Each thread first adds its requests
 * up on a few entries of its own, so the shared rankings are locked only when an entry is given to
 * another file or caller, or when they are read. All but the use of one cache is thread-safe.
 */
#pragma once

#include "prof/attribution/ranking.h"

#define PROCESS_NAME_BYTES 20

/* The user of a request that the kernel makes in nobody's name. */
#define NO_USER UINT32_MAX

/* A window is a set of rankings that begins later than the last reset. */
#define MAX_WINDOWS 16

/* What tells a request's entry from the others. It has no padding, and is compared as bytes. */
struct usage_key {
    uint64_t file;   /* any number that stands for one path; 0 if there is no such number */
    uint64_t naming; /* changes whenever that number may have come to stand for another */
    uint32_t user;
    char process[PROCESS_NAME_BYTES];
};

/* A path from the mount's root, with no leading slash. The root is ".". */
struct usage_path {
    bool is_directory; /* so it counts as its own directory, and not as part of its parent */
    char text[RANKED_NAME_BYTES];
};

struct attribution;
struct usage_cache;
struct window;

/* NULL without memory. Close the windows before freeing it. */
struct attribution *attribution_new(void);
void attribution_free(struct attribution *attribution);

/* A cache holds one thread's entries, and lives as long as the attribution. NULL without memory. */
struct usage_cache *usage_cache_new(struct attribution *attribution);

/* If it has, usage_cache_add() needs no path. */
bool usage_cache_has(const struct usage_cache *cache, const struct usage_key *key);

void usage_cache_add(struct usage_cache *cache, const struct usage_key *key,
                     const struct usage_path *path, const struct usage *usage);

/* Windows go on counting. */
void attribution_reset(struct attribution *attribution);

/* Empties the windows too, and wipes every name. No key that is in use may come again. */
void attribution_wipe(struct attribution *attribution);

/* The rankings of a window or, for NULL, those since the last reset. NULL without memory. */
json_t *attribution_json(struct attribution *attribution, const struct window *window);

/* Returns 0, -ENOMEM, or -EBUSY if MAX_WINDOWS are open. */
int window_open(struct attribution *attribution, struct window **out);

/* Ignores NULL. */
void window_close(struct attribution *attribution, struct window *window);
