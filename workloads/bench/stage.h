/* Where one run takes place: a scratch folder, and a mount on it. Failures are negative errnos. */
#pragma once

#include "workloads/mounter.h"

#include <limits.h>
#include <sys/types.h>

struct stage_path {
    char text[PATH_MAX + 64];
};

struct stage {
    char folder[PATH_MAX]; /* empty unless made */
    struct child_mount mount;
};

/*
 * Makes a folder of our own in `directory`, with "source" and "mnt". Always pair with
 * stage_remove().
 */
int stage_make(struct stage *stage, const char *directory, const struct complaint *complaint);
void stage_remove(struct stage *stage);

struct stage_path stage_path(const struct stage *stage, const char *name);

int stage_mount(struct stage *stage, const char *options, const struct complaint *complaint);
int stage_unmount(struct stage *stage);

/* Writes one line to the mount's control file. */
int stage_control(const struct stage *stage, const char *verb, const char *argument);

/* Syncs every file in the source and drops it from the page cache. */
int stage_evict(const struct stage *stage);

/* Reads every file below "source" or "mnt". */
int stage_warm(const struct stage *stage, const char *name);
