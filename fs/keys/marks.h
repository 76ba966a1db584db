/*
 * A rotation leaves a *mark* beside the key store: an empty file that is named after the source and
 * the new key's fingerprint. A key store that lacks a marked key is from before that rotation, or
 * from another copy of the source. Marks never change, so sync tools find no conflict in them.
 * Failures are negative errnos.
 */
#pragma once

#include "fs/keys/source.h"

/* Marks the present key of a source that is unlocked, durably. */
int marks_add(struct request *req, const struct source *source);

/* For a source that is unlocked: yields a mark whose key it lacks and returns 1, or returns 0. */
int marks_find_unknown(struct request *req, const struct source *source, char name[NAME_MAX + 1]);
