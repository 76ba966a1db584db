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
 *
 * With `isolates_mounts`, the runner has a mount namespace of its own, so the kernel unmounts
 * everything even if both processes die at once. Two kinds of plan must not have that:
 * - A user's command may hand its folder to a service, such as a container engine. That would work
 *   in the empty folder under the mount.
 * - If a model's daemon were killed as the last process there, it would unmount the images that it
 *   serves, and wait for itself for ever.
 */
int guard_fork(struct texts places, bool isolates_mounts, struct error *error);
