/* How the experiments explain a failure: as struct error does, with the file's name in front. */
#pragma once

#include "base/json.h"

#include <errno.h>
#include <stdio.h>

struct complaint {
    const char *file;
    char *text;
    size_t size;
};

PRINTF_LIKE(2)
static inline int complain(const struct complaint *complaint, const char *format, ...)
{
    char message[512];
    va_list args;

    va_start(args, format);
    vsnprintf(message, sizeof(message), format, args);
    va_end(args);
    snprintf(complaint->text, complaint->size, "%s: %s", complaint->file, message);
    return -EINVAL;
}

static inline json_t *load_or_complain(const struct complaint *complaint, size_t max_bytes)
{
    struct error error;
    json_t *root;

    if (json_load_object(complaint->file, max_bytes, &root, &error) != 0)
        snprintf(complaint->text, complaint->size, "%s", error.text);
    return root;
}
