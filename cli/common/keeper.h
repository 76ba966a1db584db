/* A mount over a user's directory, which stays until no program is left in it. */
#pragma once

#include "workloads/scheme/mounter.h"

/* All zero while there is no mount. */
struct keeper {
    pid_t process;
    int socket_fd;
    dev_t device; /* of the mount */
    struct path mountpoint;
};

/* The order's paths are absolute. Whatever it returns, call keeper_finish(). */
int keeper_start(struct keeper *keeper, const struct mount_order *order, struct error *error);

/*
 * Leaves the working directory, ends standard output, and waits until the mount is gone. Standard
 * error is told for whom it waits, and what the daemon has logged, unless it has to end as well.
 * After a signal, or if `is_hurried`, it leaves a mount that is still in use to go by itself, and
 * returns -EINTR.
 */
int keeper_finish(struct keeper *keeper, bool is_hurried, struct error *error);
