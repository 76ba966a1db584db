/* The way of text into each form of the report. */
#pragma once

#include <stdio.h>

enum medium {
    TO_SHELL, /* as one word, with every byte kept */
    TO_HTML,
    TO_MARKDOWN, /* within a line that has begun, such as a cell of a table */
    TO_CSV,      /* in quotes, and never a formula */
    TO_GNUPLOT,  /* in single quotes, inside which nothing is run or expanded */
};

/* Writes UTF-8 so that it stays text. Except for a shell, control characters become spaces, but
 * HTML keeps the ends of lines. */
void put_text(FILE *out, enum medium medium, const char *text);

/* An element of HTML with that text. */
void put_element(FILE *out, const char *tag, const char *text);

/* For a terminal. The others wrap the text, indent it behind the label, and print nothing for none.
 */
void put_line(FILE *out, const char *text);
void put_paragraph(FILE *out, const char *label, const char *text);
void put_paragraph_within(FILE *out, int columns, const char *label, const char *text);
