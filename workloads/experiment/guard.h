/*
 * Schemes give the kernel mounts, devices and keys, which a process that is killed cannot take
 * back. So two processes watch each other. The runner plays the experiment, and ends it in good
 * order if the guard dies. The guard, which is the process that the user started, passes signals on
 * and clears up if the runner dies.
 */
#pragma once

#include "workloads/pool.h"

#include <stdbool.h>

#define IN_RUNNER 256

/*
 * Takes the directories in which schemes are about to be set up, before there is a second thread.
 * It returns IN_RUNNER in the runner. In the guard it returns the runner's exit status once that
 * has ended, or else a negative errno.
 */
int guard_fork(struct texts places, bool runs_users_commands, struct error *error);
