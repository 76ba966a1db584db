/* One layout: a group's sides get new files, and take turns on them at one load after another. */
#pragma once

#include "workloads/experiment/stopping.h"

/* Runs the plan's `prepare_once` in each side's own directory. */
int run_preparations(const struct campaign *campaign, struct error *error);

/*
 * Adds a run to each cell of each of the groups, except where a group's turns have to be repeated.
 * On failure, `*failed` is the group that was under way.
 */
int run_layout(struct campaign *campaign, const struct sharers *sharers,
               const struct group **failed, struct error *error);
