/* A source, opened for the sake of its files' contents: by a mount, or by an offline command. */
#pragma once

#include "fs/format/redo.h"
#include "fs/store/format_cache.h"

struct store {
    struct source source;
    struct redo redo;
    struct format_cache formats; /* which only a mount opens */
    bool read_only;
    bool direct; /* bypass the page cache below */
    bool noatime;
    bool may_hold_plain_image;                /* see recovery_catch_up() */
    bool passes_through;                      /* see file_begin_passthrough() */
    _Atomic uint64_t authentication_failures; /* opens, reads and writes that met damage */
};

struct store_config {
    const char *path;
    const char *control_name;
    struct credential_spec credential;
    bool read_only;
    bool direct;
    bool noatime;
};

/*
 * Opens and unlocks a source and, unless read-only, claims it. A source on a read-only filesystem
 * becomes read-only. Returns 0 or a negative errno; either way, call store_close().
 */
int store_open(struct request *req, struct store *store, const struct store_config *config,
               struct error *error);

/* Cleans up after a crash, as far as is possible without a walk over the whole tree. */
void store_recover(struct request *req, struct store *store);

void store_close(struct request *req, struct store *store);
