/* The way of text into each form of the report. */
#pragma once

#include "workloads/pool.h"

#include <stdio.h>

enum medium {
    TO_HTML,
    TO_MARKDOWN, /* within a line that has begun, such as a cell of a table */
    TO_CSV,      /* in quotes, and never a formula */
    TO_GNUPLOT,  /* in single quotes, inside which nothing is run or expanded */
};

/* Writes UTF-8 so that it stays text. Control characters become spaces, but HTML keeps the ends of
 * lines. */
void put_text(FILE *out, enum medium medium, const char *text);

/* As one word for a shell, with every byte kept. */
const char *shell_word(const char *text, struct pool *pool);
