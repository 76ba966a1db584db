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

/* The same for a command that also reads what is under a retired key, as no mount does. */
int offline_open_with_retired(struct request *req, struct store *store, struct store_config config,
                              struct error *error);

bool is_retired_age(const struct source *source, size_t key_age);

/* The age of the key that the file at `fd` is under if that is a retired one, and else 0. */
size_t retired_age_of_file(struct request *req, const struct source *source, int fd);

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
