/* The names and figures that all forms of the report share. */
#pragma once

#include "workloads/bench/experiment.h"

/* Cut short, between two characters, if need be. */
struct words {
    char text[1024];
};

struct words words_of(const char *format, ...) PRINTF_LIKE(1);

/* At most `characters`, with an ellipsis for the rest. */
struct words shortened(const char *text, size_t characters);

struct words target_words(const struct cell *cell);
struct words variant_words(const struct cell *cell);
struct words group_words(const struct cell *cell);

/* "312 MB/s ±2.1%". */
struct words mean_words(const struct cell *cell);

/* "-24%, 0.76x", or "no significant difference". */
struct words change_words(const struct comparison *comparison);

/* The same with "against plain". Empty if the cell has no baseline. */
struct words change_against_words(const struct cell *cell);

/* Which phase the cell's figures come from. */
const char *phase_words(const struct cell *cell);
