/* Owns objects that live equally long, so that they can point at each other freely. */
#pragma once

#include "base/error.h"

#include <stdbool.h>
#include <stddef.h>

struct texts {
    size_t count;
    const char **items;
};

/* All zero is empty. */
struct pool {
    struct pooled *newest;
    bool has_failed; /* for want of memory; like ferror(), it lets one check cover many calls */
};

/* Takes over `object`, which is NULL if it could not be made. Returns it, or NULL on failure. */
void *pool_own(struct pool *pool, void *object, void (*release)(void *object));

/* Zeroed, or NULL on failure. */
void *pool_alloc(struct pool *pool, size_t size);

/* Empty on failure. */
const char *pool_text(struct pool *pool, const char *format, ...) PRINTF_LIKE(2);

/* Returns 0, or -ENOMEM if anything has failed. */
int pool_check(const struct pool *pool, struct error *error);

void pool_release(struct pool *pool);
