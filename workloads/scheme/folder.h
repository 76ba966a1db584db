/* What is done to all files in a folder. Failures are negative errnos. */
#pragma once

#include "base/error.h"
#include "base/files.h"

/* Makes a folder in `parent`, which other users may enter only if it `is_shared`. */
int folder_make(const char *parent, const char *name, bool is_shared);

/*
 * Deletes all in it but the entry `spared`, which may be NULL, and enters no mount below it.
 * Returns whether nothing else is left.
 */
bool folder_empty(const char *folder, const char *spared);

/* It does not ask the filesystem, so it also works for a FUSE mount whose daemon is gone. */
bool is_mount_point(const char *path);

struct path folder_path(const char *folder, const char *name);

/* Opens a file with `flags` too, and writes to it once. */
int folder_write(const char *folder, const char *name, int flags, const void *data, size_t size);

/* Syncs the folder's filesystem. FUSE does not pass that on, so the folder is synced too. */
int folder_flush(const char *folder);

/* Syncs every file and drops it from the page cache. */
int folder_evict(const char *folder);

/* Reads every file. */
int folder_warm(const char *folder);

struct folder_size {
    double held;    /* the bytes in its files */
    double stored;  /* what those take on the disk */
    double entries; /* of any kind */
};

struct folder_size folder_size_of(const char *folder);

/* Whether files in the folder can be opened with O_DIRECT. */
bool takes_direct_io(const char *folder);

/* Where every Linux system has a filesystem in memory. */
#define MEMORY_FOLDER "/dev/shm"

/* For so much data of a device model: in memory if that has room and O_DIRECT, else temporary. */
const char *folder_for_model(uint64_t bytes);

/* How many bytes a run may put there, which leaves some for other programs. May be infinite. */
double folder_room(const char *folder);

/* Fails with -ENOSPC if `side` brings what a run needs there to more than that. */
int folder_check_room(const char *folder, const char *side, double bytes, struct error *error);
