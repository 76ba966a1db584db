/* The keys of a draft. Private to draft.c, which has their table, and to agreement.c. */
#pragma once

#include "workloads/plan/draft.h"

enum kind {
    WORKLOAD,
    TARGET,
    SCHEME,
    CHOICE,
    BYTES,
    WHOLE,
    SECONDS,
    PERCENT,
    LATENCY,
    TEXT,
    SCRIPT, /* a list in a file is its lines */
    LABEL,
    NAMED,
};

/*
 * A default of "" leaves the choice to the workload or the runner; NULL means there is none. A key
 * cannot be given beside one of its rivals, and has no value then.
 */
struct key {
    const char *name;
    enum kind kind;
    size_t most_values;
    const char *fallback;
    const char *choices;
    double min;
    double max;
    const char *rivals;
    unsigned needs_use; /* by some workload, or it would do nothing */
};

/* In the order in which they are checked. NULL after the last. */
const struct key *key_at(size_t index);

/* The first half of draft_finish(): it checks each value by itself, and adds the defaults. */
int draft_normalise(struct draft *draft, const char **key, struct pool *pool, struct error *error);
