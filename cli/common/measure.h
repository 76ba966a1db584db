/* What cost, compare and bench share: each makes a plan of its flags, and has that played. */
#pragma once

#include "cli/command.h"
#include "workloads/experiment/results.h"

/* The flags that all three take. */
#define TAKES_PLAN_FLAGS                                                                           \
    (TAKES(FLAG_WORKLOAD) | TAKES(FLAG_SECONDS) | TAKES(FLAG_PREPARE) | TAKES(FLAG_BEFORE) |       \
     TAKES(FLAG_CACHE) | TAKES(FLAG_BLOCK_SIZE) | TAKES(FLAG_THREADS) | TAKES(FLAG_QUEUE_DEPTH) |  \
     TAKES(FLAG_SYNC) | TAKES(FLAG_SIZE) | TAKES(FLAG_SEED) | TAKES(FLAG_JSON) |                   \
     TAKES(FLAG_START) | TAKES(FLAG_STOP) | TAKES(FLAG_SCORE) | TAKES(FLAG_FIGURE) |               \
     TAKES(FLAG_FAIL_OVER) | TAKES(FLAG_MARKDOWN) | TAKES(FLAG_OUT))

/* Gives a plan its first keys, which the flags then override. Returns an exit status. */
typedef int plan_drafter(struct plan *plan, const struct arguments *arguments, struct pool *pool);

/* `path` is the plan's file, or NULL. Returns an exit status. */
int measure(const struct arguments *arguments, const char *path, plan_drafter *draft,
            results_writer *write_text);

/*
 * Drafts a timed plan of the default workloads with the cache state `cache`, or of the command that
 * follows "--". Returns an exit status.
 */
int draft_timed_plan(struct plan *plan, const struct arguments *arguments, const char *cache,
                     struct pool *pool);

void plan_set(struct plan *plan, const char *key, const char *value);

/*
 * Prints analysed results, and writes results.csv and report.html into `directory` unless `dir_fd`
 * is negative. Returns an exit status.
 */
int publish_results(const struct experiment *experiment, results_writer *print,
                    const char *directory, int dir_fd);
