/* Runs an experiment's groups in rounds, each in a seeded random order. */
#pragma once

#include "workloads/bench/results.h"

/* Says how many runs are left, and how long they will take. */
void runner_print_estimate(const struct experiment *experiment, FILE *out);

/* Takes over the runs saved in `path`, if it exists. They must be of the same experiment. */
int runner_resume(struct experiment *experiment, const char *path, struct error *error);

/* Shows progress, and saves into `dir_fd` after each run. Being interrupted is -EINTR, with no
 * error. */
int runner_run(struct experiment *experiment, int dir_fd, struct error *error);
