/* Writing a gnuplot script, and having it drawn. Users' text enters by canvas_label() alone. */
#pragma once

#include "workloads/report/words.h"

#include <stdio.h>

/* Apart in lightness too, so they can be told in grey and with colour blindness. */
#define INK_DARK   "'#12355b'"
#define INK_MIDDLE "'#d9730d'"
#define INK_LIGHT  "'#b9dcf5'"
#define INK_PALE   "'#f1f1f1'"

/* A chart shows a whole experiment, one of its groups, or else several experiments. */
struct subject {
    const struct analysis *analysis;
    const struct table *table; /* NULL for the whole */
    const struct collection *collection;
};

struct canvas {
    FILE *script;
    bool is_pdf;
};

struct chart {
    const char *name;
    const char *caption;
    bool (*draw)(const struct canvas *canvas, struct subject subject); /* false if it is empty */
};

/* A line's dashes and its points, which tell it from the others without its colour. */
struct series_style {
    const char *line, *point;
};

struct series_style series_style(size_t number);

bool can_draw_charts(void);

/* Writes the picture to `output_fd`. Returns 1, 0 if it is empty, or a negative errno. */
int chart_render(const struct chart *chart, struct subject subject, bool is_pdf, int output_fd);

/* Sizes are in pixels. The plot lies between the margins, under the title. */
void canvas_begin(const struct canvas *canvas, const char *title, size_t height, unsigned left,
                  unsigned right);

/* A plot of `rows` rows, numbered downwards from 0. */
void canvas_begin_rows(const struct canvas *canvas, const char *title, size_t rows, unsigned left,
                       unsigned right);

/* `format` gives the position and style, as after gnuplot's "at". */
void canvas_label(const struct canvas *canvas, const char *text, const char *format, ...)
    PRINTF_LIKE(3);

void canvas_row_labels(const struct canvas *canvas, size_t row, const char *left,
                       const char *right);
void canvas_line(const struct canvas *canvas, double x1, double y1, double x2, double y2,
                 const char *style);
void canvas_box(const struct canvas *canvas, double x1, double y1, double x2, double y2,
                const char *ink);
/* An entry of the key, which runs down the right margin of a plot of that height. */
void canvas_key(const struct canvas *canvas, size_t height, size_t number, const char *text);

void canvas_x_title(const struct canvas *canvas, const char *text);
