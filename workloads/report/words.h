/* The names and figures that all forms of the report share. */
#pragma once

#include "workloads/bench/results.h"

/* Cut short, between two characters, if need be. */
struct words {
    char text[1024];
};

struct words words_of(const char *format, ...) PRINTF_LIKE(1);

/* At most `characters`, with an ellipsis for the rest. */
struct words shortened(const char *text, size_t characters);

/* Three significant digits or more, and never an exponent. */
struct words figure(double value);

/* Of a cell or a comparison. */
struct words target_words(const json_t *cell);
struct words variant_words(const json_t *cell);
struct words group_words(const json_t *cell);

/* "312 MB/s ±2.1%". */
struct words mean_words(const json_t *cell);

/* "-24%, 0.76x", or "no significant difference". */
struct words change_words(const json_t *comparison);

/* The same with "against plain". Empty for NULL. */
struct words change_against_words(const json_t *comparison);

/* Which phase the cell's figures come from. */
const char *phase_words(const json_t *cell);
