/*
 * Whether a source has the key store that its files need. With the wrong one, or none, it would
 * look empty or full of noise, and new files would get keys that the right store lacks. Each
 * function returns 0, or a negative errno with the cause and the remedy in `error`.
 */
#pragma once

#include "fs/keys/source.h"

/* For a source without keys: -ENOKEY if it has an encrypted file. Reads the start of every file. */
int key_fit_refuse_lost_store(struct request *req, const struct source *source,
                              struct error *error);

/* For a source that is unlocked: -EKEYEXPIRED if it was written with keys that it now lacks. */
int key_fit_refuse_wrong_store(struct request *req, const struct source *source,
                               struct error *error);
