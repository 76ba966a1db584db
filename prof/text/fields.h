/* Reading JSON that people may have written, and structs of numbers to and from it. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#define JSON_FILE_MAX_BYTES ((size_t)4 << 20)

/* A double in a struct. */
struct field {
    const char *name;
    size_t offset;
    double min;
    double max;
    bool is_optional; /* if absent, it keeps its value */
};

/* Where a failure is explained. */
struct complaint {
    const char *file;
    char *text;
    size_t size;
};

/* Writes "FILE: " and the message, and returns -EINVAL. */
int complain(const struct complaint *complaint, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* The object in complaint->file, with or without a byte order mark; NULL on failure. */
json_t *json_load_object(const struct complaint *complaint, size_t max_bytes);

/* Reads "4096", "4k", "4K", "4KiB" or "4 kB" as 4096, and likewise M, G and T. */
bool parse_bytes(const char *text, double *bytes);

/*
 * `fields` ends with a NULL name. `prefix` leads their names in a complaint. Returns 0 or -EINVAL.
 */
int fields_from_json(const struct field *fields, void *into, const json_t *object,
                     const char *prefix, const struct complaint *complaint);

/* NULL without memory. */
json_t *fields_to_json(const struct field *fields, const void *from);

/* Steals `value`. On failure, frees the object and returns NULL, which json_pack() passes up. */
json_t *json_with(json_t *object, const char *key, json_t *value);
json_t *json_with_item(json_t *array, json_t *value);
