/* Plays an experiment's plan, one layout after the other. */
#pragma once

#include "workloads/experiment/results.h"

/* Says how many runs are left, and how long they will take. */
void runner_print_estimate(const struct experiment *experiment, FILE *out);

/* Takes over the runs saved in `path`, if it exists. They must be of the same experiment. A timed
 * plan takes over nothing, and may replace only the results of another. */
int runner_resume(struct experiment *experiment, const char *path, struct error *error);

/*
 * Shows progress, and leaves the experiment analysed. It saves the results into `dir_fd` unless
 * that is negative: at the end and, for a plan that is not timed, between runs. An error names the
 * workload and the side.
 */
int runner_run(struct experiment *experiment, int dir_fd, struct error *error);
