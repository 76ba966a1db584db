/* What an experiment is to run. docs/experiments.md lists a plan's keys. */
#pragma once

#include "workloads/bench/results.h"

/* Reads complaint->file, which may also name a built-in plan. NULL on failure. */
json_t *plan_load(const struct complaint *complaint);

/*
 * Checks a plan and fills in its defaults, after which every key is a list of strings. Reads no
 * file. Returns 0, or -EINVAL with the guilty key in `*key` and the cause in `why`.
 */
int plan_normalise(json_t *plan, const char **key, char *why, size_t why_size);

/* The line of a plan file on which `key` first appears; 1 if it does not. */
unsigned plan_line_of(const char *path, const char *key);

/* A single value of a normalised plan. */
const char *plan_text(const json_t *plan, const char *key);
double plan_number(const json_t *plan, const char *key);

/*
 * The cells of a normalised plan. Checks the files and directories that it names. NULL on failure.
 */
json_t *plan_expand(const json_t *plan, char *why, size_t why_size);
