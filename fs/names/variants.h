/*
 * measfs spells every new name in a directory in one way, so that finding it takes no search. Sync
 * tools bring entries that are spelled otherwise: with a suffix such as " (conflicted copy)", or
 * with the id that another copy of the directory has drawn. Such a spelling is a *variant*. Each
 * directory remembers its variants, and a name that is not found is tried in each of them. They
 * hold nothing secret and depend on no key, so they outlast locking and rotation.
 *
 * Private to fs/names/.
 */
#pragma once

#include "fs/names/stored_name.h"

/* The list is sorted, so that every mount prefers the same entry. It only ever grows. */
struct variant {
    _Atomic(struct variant *) next;
    struct spelling spelling;
    char suffix[];
};

static inline struct spelling own_spelling(const struct directory *directory)
{
    return (struct spelling){.id = directory->state->id, .suffix = ""};
}

/* Returns 0 if this is the directory's own spelling, 1 if it is now a variant, or -ENOMEM. */
int variant_remember(const struct directory *directory, const struct spelling *spelling);
