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

struct marks {
    bool has_present_key;
    char unknown[NAME_MAX + 1]; /* a mark whose key the source lacks; else empty */
};

/* For a source that is unlocked. */
int marks_read(struct request *req, const struct source *source, struct marks *marks);
