#include "workloads/pool.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

struct pooled {
    struct pooled *older;
    void *object;
    void (*release)(void *object);
};

void *pool_own(struct pool *pool, void *object, void (*release)(void *object))
{
    struct pooled *pooled = object ? malloc(sizeof(*pooled)) : NULL;

    if (!pooled) {
        release(object);
        pool->has_failed = true;
        return NULL;
    }
    *pooled = (struct pooled){pool->newest, object, release};
    pool->newest = pooled;
    return object;
}

void *pool_alloc(struct pool *pool, size_t size)
{
    return pool_own(pool, calloc(1, size), free);
}

const char *pool_text(struct pool *pool, const char *format, ...)
{
    va_list args;
    char *text;

    va_start(args, format);
    text = pool_own(pool, vasprintf(&text, format, args) < 0 ? NULL : text, free);
    va_end(args);
    return text ? text : "";
}

int pool_check(const struct pool *pool, struct error *error)
{
    return pool->has_failed ? fail(error, -ENOMEM, "out of memory") : 0;
}

void pool_release(struct pool *pool)
{
    for (struct pooled *pooled; (pooled = pool->newest); free(pooled)) {
        pool->newest = pooled->older;
        pooled->release(pooled->object);
    }
}
