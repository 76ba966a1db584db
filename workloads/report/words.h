/* The sentences and figures that all forms of the report share, and their way into each form. */
#pragma once

#include "workloads/bench/results.h"

/* Cut short, between two characters, if need be. */
struct words {
    char text[1024];
};

enum medium {
    TO_TERMINAL,
    TO_HTML,
    TO_CSV,     /* in quotes, and never a formula */
    TO_GNUPLOT, /* in single quotes, inside which nothing is run or expanded */
};

/* Writes UTF-8 so that it stays text. Control characters become spaces. */
void put_text(FILE *out, enum medium medium, const char *text);

struct words words_of(const char *format, ...) __attribute__((format(printf, 1, 2)));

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

struct words finding_words(const json_t *comparison);

/* Which phase the cell's figures come from. */
const char *phase_words(const json_t *cell);

/* The comparison in which `cell` is judged against its baseline, or NULL. */
const json_t *comparison_of(const json_t *results, const json_t *cell);

/* Whether no earlier cell is of the same group. */
bool begins_group(const json_t *results, size_t index);

/* Calls `say` for each thing that a reader must know before trusting the figures. */
void each_caveat(const json_t *results, void (*say)(FILE *out, const char *text), FILE *out);
