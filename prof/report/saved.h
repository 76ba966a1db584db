/* Reads stats.json back: from a mount, or from a copy of any age. */
#pragma once

#include "prof/verdict/evidence.h"

struct saved_snapshot {
    struct prof_snapshot snapshot; /* its strings lie in `root`, and may hold any character */
    struct evidence evidence;
    bool is_complete; /* it has the tallies, without which a difference has no verdict */
    json_t *root;
};

/* Yields NULL on failure. */
int saved_snapshot_load(const char *path, struct saved_snapshot **out, struct error *error);

/* Ignores NULL. */
void saved_snapshot_free(struct saved_snapshot *saved);
