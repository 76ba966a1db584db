/* An experiment as results.json, whose keys docs/files.md lists. */
#pragma once

#include "workloads/experiment/experiment.h"

#include <stdio.h>

#define RESULTS_NAME "results.json"

/* Fills an experiment that has only its pool. The errors begin with `path`. */
int results_load(struct experiment *experiment, const char *path, struct error *error);

/* Each form of the results is one of these. It returns 0 or a negative errno. */
typedef int results_writer(const struct experiment *experiment, FILE *out);

/* With the analysis, if one has been made. The second leaves out the plan and the cells. */
results_writer results_write, results_write_briefly;

/* For an experiment that has no cells, since all its schemes were skipped. */
results_writer results_write_skipped;

/* Passes the plan and its cells, before any run, to `take` in a form that never changes. */
void results_spell_plan(const struct experiment *experiment,
                        int (*take)(const char *bytes, size_t size, void *context), void *context);

/* Atomically replaces a file in `dir_fd` with what `write` produces. */
int results_save(const struct experiment *experiment, int dir_fd, const char *name,
                 results_writer *write);
