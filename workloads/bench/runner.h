/* Runs an experiment's cells in rounds, each in a seeded random order. */
#pragma once

#include "workloads/bench/results.h"

/* The results of a normalised plan before any run. Steals both arguments. NULL without memory. */
json_t *runner_begin(json_t *plan, json_t *cells);

/* Says how many runs are left, and how long they will take. */
void runner_print_estimate(const json_t *results, FILE *out);

/*
 * Takes over the runs saved in complaint->file, if it exists. Returns 0, or -EINVAL if they differ.
 */
int runner_resume(json_t *results, const struct complaint *complaint);

/* Saves into `dir_fd` after each run. Returns 0, -EINTR, or another negative errno and `why`. */
int runner_run(json_t *results, int dir_fd, FILE *progress, char *why, size_t why_size);
