/* Opening a source with no mount. Failures are negative errnos. */
#pragma once

#include "cli/command.h"
#include "fs/backing/tree.h"
#include "fs/store/store.h"

/*
 * Opens and unlocks the source in the first operand. A secret for a source without keys is an
 * error. Always pair with store_close().
 */
int offline_open(struct store *store, const struct arguments *arguments, bool read_only,
                 struct error *error);

/* Fails with advice if the source has keys and nothing unlocked them. */
int require_unlocked(const struct source *source, struct error *error);

/* Opens a path with O_PATH. It is relative to the source, or else any path that leads into it. */
int offline_find(struct request *req, const struct source *source, const char *path,
                 struct error *error);

/* Whether a walk from the source's root has come to the directory with measfs's own files. */
bool is_state_directory(const struct source *source, const struct walk_entry *entry);
