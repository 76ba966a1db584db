/* Opening a source with no mount. Failures are negative errnos. */
#pragma once

#include "fs/backing/tree.h"
#include "fs/store/store.h"

/*
 * Opens and unlocks a source. A secret for a source without keys is an error. Always pair with
 * store_close().
 */
int offline_open(struct request *req, struct store *store, struct store_config config,
                 struct error *error);

/* Fails with advice if the source has keys and nothing unlocked them. */
int require_unlocked(const struct source *source, struct error *error);

/*
 * Opens a path with O_PATH. It is one in the source, by the names that users see or by the stored
 * ones, or else any path that leads into the source or, if that is allowed, anywhere.
 */
int offline_find(struct request *req, const struct source *source, const char *path,
                 bool may_be_outside, struct error *error);

/* Whether a walk from the source's root has come to the directory with measfs's own files. */
bool is_state_directory(const struct source *source, const struct walk_entry *entry);
