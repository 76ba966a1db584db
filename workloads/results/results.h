/* An experiment as results.json and results.csv, whose keys and columns docs/files.md lists. */
#pragma once

#include "workloads/analysis/collection.h"

#include <stdio.h>

#define RESULTS_NAME "results.json"

/* Fills an experiment that has only its pool. The errors begin with `path`. */
int results_load(struct experiment *experiment, const char *path, struct error *error);

/* Each form of the results is one of these. It returns 0 or a negative errno. */
typedef int results_writer(const struct analysis *analysis, FILE *out);

/* The second leaves out the plan and the cells. */
results_writer results_write, results_write_briefly, results_write_csv;

int results_write_collection(const struct collection *collection, FILE *out);

/* For a plan that has no groups, since all its schemes were skipped. */
int results_write_skipped(const struct plan *plan, FILE *out);

/* Passes the plan and its cells, before any run, to `take` in a form that never changes. */
void results_spell_plan(const struct experiment *experiment,
                        int (*take)(const char *bytes, size_t size, void *context), void *context);
