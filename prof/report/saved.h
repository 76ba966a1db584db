/* Reads stats.json back: from a mount, or from a copy of any age. */
#pragma once

#include "prof/verdict/evidence.h"

struct saved_snapshot {
    struct prof_snapshot snapshot; /* its strings lie in `root`, and may hold any character */
    struct evidence evidence;
    json_t *root;
};

/* A snapshot is too large for a stack, so this allocates one. It yields NULL after a failure. */
int saved_snapshot_load(struct saved_snapshot **out, const char *path, struct error *error);
void saved_snapshot_free(struct saved_snapshot *saved);
