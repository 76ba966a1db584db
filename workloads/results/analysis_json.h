/* The analysis in results.json, and in what the commands print with --json. */
#pragma once

#include "base/json.h"
#include "workloads/analysis/analysis.h"

#include <stdio.h>

/* Takes over `root`, which may be NULL for want of memory. */
int results_dump(json_t *root, bool is_indented, FILE *out);

/* The keys that every comparison has. `verdict` and `shares` may be NULL. */
json_t *paired_cost_json(const struct paired_cost *paired, const char *verdict,
                         const double *shares);

/* Takes over the root of an experiment's results.json, and adds its analysis. */
json_t *json_with_analysis(json_t *root, const struct analysis *analysis);
