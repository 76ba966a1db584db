/* A mount that is served by a child process, and so ends with us at the latest. */
#pragma once

#include "base/error.h"
#include "base/files.h"
#include "base/process.h"

#include <stdio.h>

/* All zero while there is no mount. */
struct child_mount {
    pid_t daemon;
    int log_fd;
    struct path mountpoint;
    bool is_scratch;         /* as in struct mount_order */
    uint64_t device;         /* of the mount, by which another one on top of it is told from it */
    uint64_t covered_device; /* of what was at the mount point before */
};

struct mount_order {
    const char *directory; /* where relative paths begin; NULL for the working directory */
    const char *source;
    const char *mountpoint;
    const char *options;
    const char *more_options;

    /*
     * The mount point and the data are ours. So a daemon that hangs may be given up on, and
     * whatever else is mounted there may be taken off. Neither is ever done to a user's directory.
     */
    bool is_scratch;
};

#define DAEMON_NAME "mount.measfs"

/* Beside this program, if it is there; else just the name. */
struct path own_program(const char *name);

/* Mounts measfs. Whatever it returns, call child_mount_stop(). */
int child_mount_start(struct child_mount *mount, const struct mount_order *order,
                      struct error *error);

/*
 * The same for any daemon that stays in the foreground, and prints a line that begins with `ready`
 * once it serves the mount point. That may be relative to the directory in `setup`.
 */
int child_mount_launch(struct child_mount *mount, struct process_setup setup,
                       const char *mountpoint, const char *ready, bool is_scratch,
                       struct error *error);

/* Copies what the daemon has logged since it mounted to `log`, unless NULL. Returns 0 or -EIO. */
int child_mount_stop(struct child_mount *mount, FILE *log);

/* Without root, these can only unmount FUSE. The second returns whether it did. */
void unmount_lazily(const char *mountpoint);
bool unmount_if_unused(const char *mountpoint);
