/* The sentences that a report begins with. */
#pragma once

#include "workloads/report/words.h"

/* What kept the test from showing a cost, if anything did, and then what it found. */
const char *answer_to(const struct analysis *analysis, struct pool *pool);

const char *title_of(const struct analysis *analysis);

/* What became of the plan's limit on the costs. Empty if it has none. */
struct words gate_words(const struct analysis *analysis);
