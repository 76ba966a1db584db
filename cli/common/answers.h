/* What cost, compare and trial have measured, in the forms that the three share. */
#pragma once

#include "prof/verdict/verdict.h"
#include "workloads/report/words.h"
#include "workloads/stats/pairs.h"

/* One side against a baseline, for one workload. */
struct answer {
    const char *workload;
    const char *label; /* the workload, with the parameters that vary */
    const char *unit;
    const char *baseline;
    const char *side;
    double baseline_rate;
    double side_rate;
    struct paired_cost paired;
    size_t pairs;
    double slice_s;       /* 0 where a slice is one run of a command */
    const double *shares; /* COST_PARTS of them if this is encrypted against plain; else NULL */
};

/* Fills the figures from two tracks of the same rounds. False if they have too little work. */
bool answer_from_tracks(struct answer *answer, const struct track *side,
                        const struct track *baseline, bool was_watched);

enum exposure answer_exposure(const struct answer *answer);

/* "15% (13 to 17)". */
struct words answer_words(const struct answer *answer);

/* Warns of carry-over, if there was any. */
void answer_print_note(const struct answer *answer);

/* NULL without memory. */
json_t *answer_json(const struct answer *answer);
