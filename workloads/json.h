/*
 * For the readers and writers of JSON alone. A key that is missing or of the wrong type reads as
 * "", and text_at() borrows from the document.
 */
#pragma once

#include "base/json.h"
#include "workloads/pool.h"

static inline void release_json(void *root)
{
    json_decref(root);
}

static inline const char *text_of(const json_t *value)
{
    return json_is_string(value) ? json_string_value(value) : "";
}

static inline const char *text_at(const json_t *object, const char *key)
{
    return text_of(json_object_get(object, key));
}

/* A copy of a list of strings. */
static inline struct texts texts_at(const json_t *object, const char *key, struct pool *pool)
{
    const json_t *list = json_object_get(object, key);
    const size_t count = json_array_size(list);
    struct texts texts = {0, count ? pool_alloc(pool, count * sizeof(*texts.items)) : NULL};

    for (; texts.items && texts.count < count; texts.count++)
        texts.items[texts.count] =
            pool_text(pool, "%s", text_of(json_array_get(list, texts.count)));
    return texts;
}
