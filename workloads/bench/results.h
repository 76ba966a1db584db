/*
 * An experiment is one JSON object, from its plan to its report; docs/experiments.md lists the
 * keys. Reading a key that is missing or of the wrong type gives "" or 0.
 */
#pragma once

#include "workloads/complaint.h"
#include "workloads/stats/statistics.h"

#include <string.h>

#define MAX_CELLS 2000
#define MAX_RUNS  1000

/* The stopping rule: at least so many runs, and an interval this close to the mean. */
#define MIN_RUNS       5
#define WIDE_HALFWIDTH 0.05

#define RESULTS_NAME "results.json"

static inline const char *text_at(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));

    return text ? text : "";
}

static inline bool text_is(const json_t *object, const char *key, const char *value)
{
    return strcmp(text_at(object, key), value) == 0;
}

static inline double number_at(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

static inline bool is_true_at(const json_t *object, const char *key)
{
    return json_is_true(json_object_get(object, key));
}

static inline size_t count_at(const json_t *object, const char *key)
{
    return json_array_size(json_object_get(object, key));
}

static inline json_t *item_at(const json_t *object, const char *key, size_t index)
{
    return json_array_get(json_object_get(object, key), index);
}

static inline double number_in(const json_t *object, const char *key, size_t index)
{
    return json_number_value(item_at(object, key, index));
}

/* Copies up to `capacity` numbers of an array, and returns how many. */
size_t numbers_at(const json_t *object, const char *key, double *into, size_t capacity);

/* The workload's name, with the parameters that vary in the plan. */
const char *label_of(const json_t *cell);

/* Cells of one group differ only in variant and cipher. So do a comparison and its cells. */
bool are_of_one_group(const json_t *a, const json_t *b);

/* The comparison in which `cell` is judged against its baseline, or NULL. */
const json_t *comparison_of(const json_t *results, const json_t *cell);

/* Whether no earlier cell is of the same group. */
bool begins_group(const json_t *results, size_t index);

/* Derives the means, intervals and comparisons from the runs. */
void results_analyse(json_t *results);

/* Reads and checks complaint->file. NULL on failure. */
json_t *results_load(const struct complaint *complaint);

/* Atomically replaces a file in `dir_fd` with what `write` produces. 0 or a negative errno. */
int results_save(int dir_fd, const char *name, int (*write)(const json_t *, FILE *),
                 const json_t *results);
int results_write_json(const json_t *results, FILE *out);
