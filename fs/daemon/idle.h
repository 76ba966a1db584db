/* The option idle, which locks a mount that has not been used for a while. For the main thread. */
#pragma once

#include "fs/mount/mount.h"

/* Yields a timer, or -1 without that option. Returns 0 or a negative errno. */
int idle_start(struct mount *mount, int *timer_fd);

/* Due whenever the timer is readable. */
void idle_check(struct request *req, struct mount *mount, int timer_fd);
