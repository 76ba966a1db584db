/*
 * A plan as the user spells it, in a file or in flags: keys, each with a list of texts.
 * docs/files.md lists them. Only this folder reads their values, and makes a struct plan of them.
 */
#pragma once

#include "workloads/load/figures.h"

#define DRAFT_MAX_VALUES 256
#define MAX_BASELINES    2
#define MAX_OWN_SIDES    8 /* directories or commands */
#define MAX_SCHEMES      17

/* How often a cell can be run. A plan that leaves the number open asks for the minimum first. */
#define MIN_RUNS 5
#define MAX_RUNS 1000

/* As the value of "threads": one caller, and for small requests also enough to saturate a disk. */
#define AUTOMATIC "auto"

/* Among the devices, these two are no models: a directory's own disk, and memory. */
#define DEVICE_HERE   "here"
#define DEVICE_MEMORY "tmpfs"

struct draft {
    void *document;          /* a JSON object, which results.json repeats; may be NULL there */
    const char *const *argv; /* if not NULL, the one workload is this command, with no shell */
    struct figure_patterns patterns; /* compiled by draft_finish() */

    /* Both are NULL unless the workload is a plan of its own, such as "postgres". */
    const char *shipped_workload;
    void *implied; /* a JSON object with the keys that came from that */
};

/* Begins with a file, a built-in plan or, for NULL, nothing. */
int draft_read(struct draft *draft, const char *path, struct pool *pool, struct error *error);

/* Gives a key other values. If it takes only one, the last counts. */
void draft_override(struct draft *draft, const char *key, struct texts values);

/* Whether the word is one of those in a text such as "hdd,here". */
bool draft_lists(const char *list, const char *word);

/* Checks the values and adds the defaults, but opens no file. On failure, `*key` is at fault. */
int draft_finish(struct draft *draft, const char **key, struct pool *pool, struct error *error);

/* The rest read a finished draft. A key without a value has "", 0 and an empty list. */
bool draft_has(const struct draft *draft, const char *key);
const char *draft_text(const struct draft *draft, const char *key);
double draft_number(const struct draft *draft, const char *key);
struct texts draft_list(const struct draft *draft, const char *key, struct pool *pool);

/* What stands before the "=" in each value. */
struct texts draft_names(const struct draft *draft, const char *key, struct pool *pool);

/* With "commands", the only workload is "command". */
struct texts draft_workloads(const struct draft *draft, struct pool *pool);

/* The line of a plan file on which `key` first appears; 1 if it does not. */
unsigned draft_line_of(const char *path, const char *key);

/* Whether the key's values came with the workload, and not from the user. */
bool draft_implies(const struct draft *draft, const char *key);

bool draft_has_model(const struct draft *draft, struct pool *pool);

/* The directories in which it may have schemes set up. */
struct texts draft_places_of_schemes(const struct draft *draft, struct pool *pool);

/* Whether a workload is a command, and whether there is that or a hook. */
bool draft_has_command(const struct draft *draft);
bool draft_runs_commands(const struct draft *draft);
