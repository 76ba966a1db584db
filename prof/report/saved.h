/* Reads stats.json back: from a mount, or from a copy of any age. */
#pragma once

#include "prof/verdict/evidence.h"

struct saved_snapshot {
    struct prof_snapshot snapshot; /* its strings lie in `root`, and may hold any character */
    struct evidence evidence;
    bool is_complete; /* it has the tallies, without which a difference has no verdict */
    json_t *root;
};

/* Reads complaint->file. NULL on failure. */
struct saved_snapshot *saved_snapshot_load(const struct complaint *complaint);

/* Ignores NULL. */
void saved_snapshot_free(struct saved_snapshot *saved);
