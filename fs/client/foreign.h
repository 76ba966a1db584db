/*
 * Plain files that begin with the header of another key. People do store ciphertext as content, but
 * a copy of a source that has lost its key store looks just the same.
 */
#pragma once

#include "fs/keys/source.h"

#include <jansson.h>

#define MAX_FOREIGN_KEYS 16

/* All zero is empty. */
struct foreign_files {
    uint64_t count; /* also of those whose key found no room below */
    size_t key_count;
    struct foreign_key {
        struct id source;
        uint64_t count;
    } keys[MAX_FOREIGN_KEYS];
};

/* Counts a file that has the header of this other source. */
void foreign_count(struct foreign_files *files, const struct id *source);

/* Names each key, and says what to restore, in lines that `say` is to print. */
void foreign_explain(const struct foreign_files *files, const struct source *source,
                     void (*say)(const char *line));

/* The keys. NULL without memory. */
json_t *foreign_json(const struct foreign_files *files);
