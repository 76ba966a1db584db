/* Scratch folders, and what is done to all files in one. Failures are negative errnos. */
#pragma once

#include "base/error.h"
#include "base/files.h"

/* Makes a folder in `place`, with the empty folders `names` in it. Remove it even on failure. */
int folder_make(struct path *folder, const char *place, const char *const *names, bool is_shared,
                struct error *error);

/* Neither enters another filesystem. The first does nothing for an empty path. */
void folder_remove(const char *folder);
void folder_empty(const char *folder);

struct path folder_path(const char *folder, const char *name);

/* Opens a file with `flags` too, and writes to it once. */
int folder_write(const char *folder, const char *name, int flags, const void *data, size_t size);

/* Syncs the folder's filesystem. FUSE does not pass that on, so the folder is synced too. */
int folder_flush(const char *folder);

/* Syncs every file and drops it from the page cache. */
int folder_evict(const char *folder);

/* Reads every file. */
int folder_warm(const char *folder);

/* The bytes that the files take on the disk for each byte that they hold; 0 if they hold none. */
double folder_space(const char *folder);

/* Whether files in the folder can be opened with O_DIRECT. */
bool takes_direct_io(const char *folder);
