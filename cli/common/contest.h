/* What cost and compare share: the same sides meet on the paired engine for each workload. */
#pragma once

#include "base/status.h"
#include "cli/command.h"
#include "cli/common/answers.h"
#include "workloads/bench/experiment.h"
#include "workloads/paired/engine.h"

#define TAKES_CONTEST_FLAGS                                                                        \
    (TAKES(FLAG_WORKLOAD) | TAKES(FLAG_SECONDS) | TAKES(FLAG_PREPARE) | TAKES(FLAG_BEFORE) |       \
     TAKES(FLAG_CACHE) | TAKES(FLAG_BLOCK_SIZE) | TAKES(FLAG_THREADS) | TAKES(FLAG_QUEUE_DEPTH) |  \
     TAKES(FLAG_SYNC) | TAKES(FLAG_SIZE) | TAKES(FLAG_SEED) | TAKES(FLAG_JSON))

/* What one workload has left behind. */
struct bout {
    const struct cell *cell; /* names the workload and its parameters */
    const char *label;
    double slice_s;
    struct track tracks[MAX_SIDES];
    struct mount_view mounts[MAX_SIDES];
};

struct contest {
    /* The command sets these, all but the sides' jobs. */
    struct side sides[MAX_SIDES];
    size_t side_count;
    size_t baseline;
    bool runs_commands_in_place; /* else each side has a scratch folder for them too */

    /* contest_plan() sets the rest. */
    struct pool pool;
    struct experiment workloads; /* one cell for each */
    const char *const *argv;     /* of the user's command, or NULL */
    const char *preparation;     /* NULL if there is none */
    const char *before_turn;     /* likewise */
    double seconds;              /* for each workload; 0 leaves it to the stopping rule */
    struct bout *bouts;
    struct status_line status;
};

/*
 * Reads the workloads from the flags and from what follows "--". `cache` is the default state for
 * built-in ones. Returns an exit status. Whatever that is, release contest->pool.
 */
int contest_plan(struct contest *contest, const struct arguments *arguments, const char *cache);

/* Measures everything, and cleans up. An error names the workload and the side. */
int contest_run(struct contest *contest, struct error *error);

/* One side against another. Returns 0, or an error if either did too little to be compared. */
int contest_answer(const struct contest *contest, const struct bout *bout, size_t side,
                   size_t baseline, struct answer *answer, struct error *error);

/* Ends a table with how it was measured. */
void contest_print_method(const struct contest *contest);

/* Prints the answers and each side's figures, with the keys of `more`, which it frees. */
int contest_print_json(const struct contest *contest, const struct answer *answers, size_t count,
                       json_t *more);
