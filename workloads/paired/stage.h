/* Where one side works: a scratch folder, and a mount on it. Failures are negative errnos. */
#pragma once

#include "workloads/mounter.h"

struct stage {
    char folder[PATH_MAX]; /* empty unless made */
    struct child_mount mount;
};

/* Makes a folder of our own in `directory`, with "source" and "mnt". Remove it even on failure. */
int stage_make(struct stage *stage, const char *directory, struct error *error);
void stage_remove(struct stage *stage);

int stage_mount(struct stage *stage, const char *options, struct error *error);

struct path stage_path(const struct stage *stage, const char *name);

/* Where a workload's files are: in the mount while there is one, and else in the source. */
struct path stage_top(const struct stage *stage);

/* Opens a file of the stage with `flags` too, and writes to it once. */
int stage_write(const struct stage *stage, const char *name, int flags, const void *data,
                size_t size);

/* Writes one line to the mount's control file. */
int stage_control(const struct stage *stage, const char *verb, const char *argument);

/* Removes everything below the top. */
void stage_empty(const struct stage *stage);

/* Syncs every file and drops it from the page cache: the mount's, if any, and the source's. */
int stage_evict(const struct stage *stage);
int stage_evict_source(const struct stage *stage);

/* Reads every file below the top. */
int stage_warm(const struct stage *stage);
