/* Reading JSON that people may have written, and structs of numbers to and from it. */
#pragma once

#include "base/error.h"

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#define JSON_FILE_MAX_BYTES ((size_t)4 << 20)

/* A double in a struct. */
struct field {
    const char *name;
    size_t offset;
    double min;
    double max;
    bool is_optional; /* if absent, it keeps its value */
};

/* Yields the object in a file, or NULL with -EINVAL and an error that begins with `path`. */
int json_load_object(const char *path, size_t max_bytes, json_t **root, struct error *error);

/* `fields` ends with a NULL name. `prefix` leads their names in an error. Returns 0 or -EINVAL. */
int fields_from_json(const struct field *fields, void *into, const json_t *object,
                     const char *prefix, struct error *error);

/* NULL without memory. */
json_t *fields_to_json(const struct field *fields, const void *from);

/* A key that is missing, of another type or, for a count, negative reads as 0, false or NULL. */
uint64_t count_at(const json_t *object, const char *key);
double number_at(const json_t *object, const char *key);
bool flag_at(const json_t *object, const char *key);
const char *string_at(const json_t *object, const char *key);

/* Steals `value`. On failure, frees the object and returns NULL, which json_pack() passes up. */
json_t *json_with(json_t *object, const char *key, json_t *value);
json_t *json_with_item(json_t *array, json_t *value);

/* The same for all keys of `more`. */
json_t *json_joined(json_t *object, json_t *more);

/* A string, or NULL without memory. Text that is not UTF-8 is escaped as for a terminal. */
json_t *json_printable(const char *text);
