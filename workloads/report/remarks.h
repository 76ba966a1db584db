/* What a report says in whole sentences, whatever its form. */
#pragma once

#include "workloads/report/words.h"

#include <stdio.h>

typedef void remark_writer(FILE *out, const char *text);

/* The cost of encryption on a target that speaks most against it, or NULL, and of how many. */
const struct comparison *dearest_on(const struct experiment *experiment, const char *target,
                                    size_t *count);

/* "up to " if the others on its target cost less, which one that is unclear need not. */
const char *up_to(const struct experiment *experiment, const struct comparison *dearest);

/* The answer to the whole experiment, in one sentence. */
struct words answer_to(const struct experiment *experiment);

/* What became of the plan's limit on the costs. Empty if it has none. */
struct words gate_words(const struct experiment *experiment);

/* What the intervals rest on: how many turns, and how many sets of files. */
struct words layout_words(const struct experiment *experiment);

/* Whether any comparison has a ratio for it. */
bool has_measure(const struct experiment *experiment, enum measure measure);

/* Explains those ratios. */
extern const char measures_legend[];

/* One for each comparison, encryption's first. */
void each_finding(const struct experiment *experiment, remark_writer *say, FILE *out);

/* What could change a decision. A comparison that is decided in spite of noise gets no note. */
void each_caveat(const struct experiment *experiment, remark_writer *say, FILE *out);
