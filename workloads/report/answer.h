/* The sentences that a report begins with. */
#pragma once

#include "workloads/report/words.h"

#define ANSWER_PARAGRAPHS 3

/*
 * The first has what kept the test from showing a cost, if anything did, and then what it found.
 * The second is about other devices, and the third about capacity and cores. Those may be empty.
 */
struct answer {
    const char *paragraphs[ANSWER_PARAGRAPHS];
};

struct answer answer_of(const struct analysis *analysis, struct pool *pool);

/* The same as one text. */
const char *answer_to(const struct analysis *analysis, struct pool *pool);

const char *title_of(const struct analysis *analysis);

/* What became of the plan's limit on the costs. Empty if it has none. */
struct words gate_words(const struct analysis *analysis);
