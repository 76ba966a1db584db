/* The way of text into each form of the report. */
#pragma once

#include <stdio.h>

enum medium {
    TO_TERMINAL,
    TO_HTML,
    TO_CSV,     /* in quotes, and never a formula */
    TO_GNUPLOT, /* in single quotes, inside which nothing is run or expanded */
};

/* Writes UTF-8 so that it stays text. Control characters become spaces. */
void put_text(FILE *out, enum medium medium, const char *text);
