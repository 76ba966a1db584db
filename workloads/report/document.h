/*
 * A report is one document, which is printed as text, as Markdown or as a page. It holds nothing
 * but words and pictures, so none of the three knows what was measured. Its texts may be a user's.
 */
#pragma once

#include "workloads/report/canvas.h"

enum block_kind {
    BLOCK_HEADLINE, /* a sentence that a script or a reviewer looks for */
    BLOCK_ANSWER,
    BLOCK_PARAGRAPH,
    BLOCK_NOTE,
    BLOCK_WARNING, /* of something that cannot be undone */
    BLOCK_CODE,
    BLOCK_GRID,
    BLOCK_HEADING,
    BLOCK_CHART,
};

#define GRID_COLUMNS 16

struct line {
    struct line *next;
    unsigned indent; /* of its first cell, in steps */
    size_t count;
    const char *cells[GRID_COLUMNS];
};

struct block {
    struct block *next;
    enum block_kind kind;
    bool is_detail; /* only a page has room for it */
    const char *text;

    /* For a grid, whose first line is its head. Grids that follow each other line up. */
    struct line *lines, *last_line;
    unsigned figure_columns; /* a bit for each column that is set flush right */

    const struct chart *chart;
    struct subject subject;
};

/* Without memory, parts are left out, and the pool says so. */
struct document {
    struct pool *pool;
    const char *title;
    struct block *first, *last;
    bool is_in_details; /* what is added now */
};

/* Copies the text, and adds nothing for an empty one. */
void document_add(struct document *document, enum block_kind kind, const char *text);

void document_add_chart(struct document *document, const struct chart *chart,
                        struct subject subject);

/* These begin a grid, a line in the last grid, and a cell in the last line. */
void document_add_grid(struct document *document, unsigned figure_columns);
void document_add_line(struct document *document, unsigned indent);
void document_add_cell(struct document *document, const char *text);

/* A whole line at once, of cells up to a NULL. */
#define DOCUMENT_ADD_ROW(document, ...)                                                            \
    document_add_row(document, (const char *const[]){__VA_ARGS__, NULL})
void document_add_row(struct document *document, const char *const *cells);

typedef void document_printer(const struct document *document, FILE *out);

/* The last makes a page that needs nothing else. Without gnuplot, that says so for each chart. */
document_printer print_text, print_markdown, print_html;
