/* The names and figures that all forms of the report share. */
#pragma once

#include "workloads/experiment/experiment.h"

/* Cut short, between two characters, if need be. */
struct words {
    char text[1024];
};

struct words words_of(const char *format, ...) PRINTF_LIKE(1);

/* At most `characters`, with an ellipsis for the rest. */
struct words shortened(const char *text, size_t characters);

/* Three significant digits or more, and never an exponent. */
struct words figure_words(double value);

/* A ratio of throughputs, such as "0.76" or "0.0031". */
struct words ratio_words(double ratio);

/* A cost in percent with its interval, which is rounded outwards, such as "15% (13 to 17)". It is
 * "-" for NAN. */
struct words cost_words(double cost, struct interval ci95);

/* "1.40 (1.31-1.50)", or "-" if it is not known. */
struct words measure_words(struct ratio ratio);

/* A sentence that says why a comparison has no verdict, and what would give it one. */
struct words doubt_words(const struct comparison *comparison);

/* ", mostly for the cipher's work", if the comparison has shown a cost that is not hidden. */
struct words reason_of(const struct comparison *comparison);

/* "hidden", "unclear" and so on for encryption, and else "slower", "faster" or neither. */
const char *verdict_word(const struct comparison *comparison);

/* A sentence that explains carry-over. */
struct words carry_over_words(double cost_alone);

struct words target_words(const struct cell *cell);
struct words variant_words(const struct cell *cell);
struct words group_words(const struct cell *cell);

/* "312 MB/s ±2.1%". */
struct words mean_words(const struct cell *cell);

/* "costs 24%, 0.76x", "gains 5.0%, 1.05x", or "no significant difference". */
struct words change_words(const struct comparison *comparison);

/* The same with "against plain". Empty if the cell has no baseline. */
struct words change_against_words(const struct cell *cell);

/* Which phase the cell's figures come from. */
const char *phase_words(const struct cell *cell);
