/* What cost, compare and bench share: each makes a plan of its flags, and has that played. */
#pragma once

#include "cli/command.h"
#include "workloads/results/results.h"

/* The flags that all three take. */
#define TAKES_PLAN_FLAGS                                                                           \
    (TAKES(FLAG_WORKLOAD) | TAKES(FLAG_SECONDS) | TAKES(FLAG_PREPARE) | TAKES(FLAG_BEFORE) |       \
     TAKES(FLAG_CACHE) | TAKES(FLAG_BLOCK_SIZE) | TAKES(FLAG_THREADS) | TAKES(FLAG_QUEUE_DEPTH) |  \
     TAKES(FLAG_SYNC) | TAKES(FLAG_SIZE) | TAKES(FLAG_SEED) | TAKES(FLAG_JSON) |                   \
     TAKES(FLAG_START) | TAKES(FLAG_STOP) | TAKES(FLAG_SCORE) | TAKES(FLAG_FIGURE) |               \
     TAKES(FLAG_FAIL_OVER) | TAKES(FLAG_MARKDOWN) | TAKES(FLAG_OUT) | TAKES(FLAG_RATE) |           \
     TAKES(FLAG_P99) | TAKES(FLAG_NAME) | TAKES(FLAG_UNIT) | TAKES(FLAG_DEVICE))

/* For the end of each one's help. */
#define TERMS_OF_A_REPORT                                                                          \
    "A side's loss, or cost, is the share of throughput that it lacks against the row\n"           \
    "that it is indented under. Brackets hold the 95% confidence interval (CI), and\n"             \
    "schemes whose intervals overlap are too close to rank. p99 is the time within which\n"        \
    "99% of the operations were done. A load that sets its own pace, as under --rate, is\n"        \
    "judged by that. The cores include daemons and the kernel's threads, and the CPU limit\n"      \
    "estimates the throughput that would keep all cores busy. The cost of encryption is\n"         \
    "hidden if all of its interval is under 5%, exposed if all of it is at 10% or more,\n"         \
    "partial if at 5% or more, and otherwise unclear."

/* Gives a draft its first keys, which the flags then override. Returns an exit status. */
typedef int plan_drafter(struct draft *draft, const struct arguments *arguments, struct pool *pool);

/* `path` is the plan's file, and `begin` may be NULL like that. Returns an exit status. */
int measure(const struct arguments *arguments, const char *path, plan_drafter *begin);

/*
 * Drafts short runs of the default workloads with the cache state `cache`, or of the command that
 * follows "--". Returns an exit status.
 */
int draft_short_runs(struct draft *draft, const struct arguments *arguments, const char *cache,
                     struct pool *pool);

void draft_set(struct draft *draft, const char *key, const char *value);

/*
 * Prints the results in the form that the flags ask for, with `as_json` for JSON. Unless `dir_fd`
 * is negative, it writes results.csv and report.html into `directory`. Returns an exit status.
 */
int publish_results(const struct analysis *analysis, const struct arguments *arguments,
                    results_writer *as_json, const char *directory, int dir_fd);
