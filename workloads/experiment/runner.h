/* Plays an experiment's plan, one layout after the other. */
#pragma once

#include "workloads/analysis/analysis.h"

/* Resolves a finished draft into the plan of an experiment that has only its pool and command. */
int experiment_begin(struct experiment *experiment, const struct draft *draft, struct error *error);

/*
 * Takes over the runs saved in `path`, if it exists. They must be of the same experiment. Short
 * runs are never taken over, and it then returns 1 for results of their kind, which are to make
 * way.
 */
int experiment_resume(struct experiment *experiment, const char *path, struct error *error);

/*
 * Shows progress, and yields the analysis. It saves the results into `dir_fd` unless that is
 * negative: at the end and, with long runs, between those. An error names the workload and the
 * side.
 */
int experiment_run(struct experiment *experiment, int dir_fd, struct analysis *analysis,
                   struct error *error);
