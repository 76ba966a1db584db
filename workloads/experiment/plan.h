/* What an experiment is to run. docs/files.md lists a plan's keys. */
#pragma once

#include "workloads/layout/layout.h"

#define PLAN_MAX_VALUES 256
#define MAX_BASELINES   2
#define MAX_OWN_SIDES   8 /* directories or commands */

/* How often a cell can be run. The stopping rule asks for the minimum first. */
#define MIN_RUNS 5
#define MAX_RUNS 1000

/* The lists are as the user spelled them. A size of "" leaves the choice to the workload. */
struct plan {
    struct texts workloads, targets, variants, ciphers;
    struct texts sides;      /* NAME=DIRECTORY; if there are any, they replace the last three */
    bool sides_are_commands; /* NAME=SHELL then, and the only workload is "command" */
    struct texts schemes;   /* of encryption; if there are any, they replace variants and ciphers */
    struct texts baselines; /* the sides that all others are compared with; may be none */
    struct texts block_size, threads, queue_depth, sync, size, cache;
    bool is_timed;  /* it goes by `seconds`, and not by the three after that */
    double seconds; /* for each group; 0 leaves it to the stopping rule */
    size_t runs;    /* likewise */
    size_t max_runs;
    double duration_s;
    uint64_t seed;
    const char *crypto;  /* as the mount option */
    const char *scratch; /* "" leaves the choice to each run */
    bool has_gate;
    double gate; /* the cost that must not be passed */
    bool has_score;
    struct texts figure_names;
    struct figure_patterns patterns; /* only in a plan that was finished here */
    struct hooks hooks;
    const char *const *argv; /* if not NULL, the one workload is this command, with no shell */
    void *document;          /* the plan as it was given, which results.json repeats */
};

/* Begins a plan with a file, a built-in plan or, for NULL, nothing. plan_finish() completes it. */
int plan_read(struct plan *plan, const char *path, struct pool *pool, struct error *error);

/* Gives a key other values. If it takes only one, the last counts. */
void plan_override(struct plan *plan, const char *key, struct texts values);

/* Checks the values and adds the defaults, but opens no file. On failure, `*key` is at fault. */
int plan_finish(struct plan *plan, const char **key, struct pool *pool, struct error *error);

/* The chance of a miss that the plan's intervals are computed for. */
double plan_significance(const struct plan *plan);

/* The values of any key of a finished plan. */
struct texts plan_values(const struct plan *plan, const char *key, struct pool *pool);

/* The line of a plan file on which `key` first appears; 1 if it does not. */
unsigned plan_line_of(const char *path, const char *key);
