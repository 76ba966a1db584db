/* The charts of a whole experiment. */
#include "base/units.h"
#include "prof/names.h"
#include "workloads/report/canvas.h"

#include <math.h>

/* The cipher is named only where there is a choice. */
static struct words row_name(const json_t *results, const json_t *cell)
{
    const bool is_obvious = count_at(json_object_get(results, "plan"), "ciphers") == 1 &&
                            text_is(cell, "variant", "encrypted");

    return words_of("%s, %s%s%s", shortened(label_of(cell), is_obvious ? 26 : 16).text,
                    target_words(cell).text, is_obvious ? "" : ", ",
                    is_obvious ? "" : variant_words(cell).text);
}

static bool draw_costs(const struct canvas *canvas, const json_t *results, const json_t *group)
{
    const size_t count = count_at(results, "comparisons");
    double low = 0, high = 12;

    if (count == 0)
        return false;
    for (size_t i = 0; i < count; i++) {
        const json_t *comparison = item_at(results, "comparisons", i);

        low = fmin(low, 100 * number_in(comparison, "ci95", 0));
        high = fmax(high, 100 * fmax(number_in(comparison, "ci95", 1),
                                     number_at(comparison, "predicted_cost")));
    }
    low = fmax(low, -100);
    canvas_begin_rows(canvas, "What encryption costs: measured and predicted", count + 1, 280, 190);
    fprintf(canvas->script, "set xrange [%e:%e]\nset format x '%%g%%%%'\n", low - 2, high + 2);
    canvas_x_title(canvas, "throughput lost against plain files (lower is better)");
    canvas_line(canvas, 0, 0.5, 0, (double)count + 0.5, "lc '#555555' dt 2");
    canvas_label(canvas, "measured, with 95% interval",
                 "graph 0.03, first 0 left point pt 7 lc rgb " INK_DARK " offset 1,-0.25");
    canvas_label(canvas, "predicted by the mount",
                 "graph 0.58, first 0 left point pt 12 ps 1.3 lw 2 lc rgb " INK_MIDDLE
                 " offset 1,-0.25");
    for (size_t row = 1; row <= count; row++) {
        const json_t *comparison = item_at(results, "comparisons", row - 1);

        canvas_row_labels(canvas, row, row_name(results, comparison).text,
                          change_words(comparison).text);
        canvas_line(canvas, fmax(100 * number_in(comparison, "ci95", 0), low), (double)row,
                    100 * number_in(comparison, "ci95", 1), (double)row, "lw 2 lc rgb " INK_DARK);
        canvas_label(canvas, "", "%e,%zu point pt 7 ps 0.8 lc rgb " INK_DARK,
                     fmax(100 * number_at(comparison, "cost"), low), row);
        if (json_is_number(json_object_get(comparison, "predicted_cost")))
            canvas_label(canvas, "", "%e,%zu point pt 12 ps 1.3 lw 2 lc rgb " INK_MIDDLE,
                         100 * number_at(comparison, "predicted_cost"), row);
    }
    fputs("plot -1\n", canvas->script);
    return true;
}

static const struct {
    const char *fill;
    const char *text;
} layer_inks[PROF_LAYERS] = {
    [PROF_FUSE] = {INK_LIGHT, "black"},
    [PROF_CRYPTO] = {INK_DARK, "white"},
    [PROF_BACKING] = {INK_MIDDLE, "black"},
    [PROF_DAEMON] = {INK_PALE, "black"},
};

/* Sums the cell's runs by layer, the total too, and returns the number of requests. */
static double sum_layers(const json_t *cell, double seconds[PROF_LAYERS])
{
    double requests = 0;

    for (size_t i = 0; i < count_at(cell, "trials"); i++) {
        const json_t *trial = item_at(cell, "trials", i);

        requests += number_at(trial, "requests");
        for (unsigned layer = PROF_FUSE; layer < PROF_LAYERS; layer++) {
            const double part =
                fmax(number_at(json_object_get(trial, "layer_s"), prof_layer_name(layer)), 0);

            seconds[layer] += part;
            seconds[PROF_TOTAL] += part;
        }
    }
    return seconds[PROF_TOTAL] > 0 ? requests : 0;
}

static void draw_segment(const struct canvas *canvas, unsigned layer, size_t row, double from,
                         double width, const char *text)
{
    canvas_box(canvas, from, (double)row - 0.36, from + width, (double)row + 0.36,
               layer_inks[layer].fill);
    if (width >= 7)
        canvas_label(canvas, text, "%e,%zu center tc rgb '%s'", from + width / 2, row,
                     layer_inks[layer].text);
}

/* Plain cells are left out where their group has an encrypted one. */
static bool shows_layers(const json_t *results, const json_t *cell)
{
    double seconds[PROF_LAYERS] = {0};

    return sum_layers(cell, seconds) > 0 &&
           (text_is(cell, "variant", "encrypted") || count_at(results, "comparisons") == 0);
}

static bool draw_layers(const struct canvas *canvas, const json_t *results, const json_t *group)
{
    size_t rows = 0;

    for (size_t i = 0; i < count_at(results, "cells"); i++)
        rows += shows_layers(results, item_at(results, "cells", i));
    if (rows == 0)
        return false;
    canvas_begin_rows(canvas, "Where the requests' time goes", rows + 1, 280, 150);
    fputs("set xrange [0:100]\nset format x '%g%%'\nunset grid\n", canvas->script);
    canvas_x_title(canvas, "share of the time; not the same as cost, since layers overlap");
    for (unsigned layer = PROF_FUSE; layer < PROF_LAYERS; layer++)
        draw_segment(canvas, layer, 0, 20.0 * layer - 8, 16, prof_layer_name(layer));
    canvas_row_labels(canvas, 0, "key", "mean request");

    for (size_t i = 0, row = 1; i < count_at(results, "cells"); i++) {
        const json_t *cell = item_at(results, "cells", i);
        double seconds[PROF_LAYERS] = {0}, from = 0;
        const double requests = sum_layers(cell, seconds);

        if (!shows_layers(results, cell))
            continue;
        canvas_row_labels(
            canvas, row, row_name(results, cell).text,
            format_ns((uint64_t)fmin(1e9 * seconds[PROF_TOTAL] / requests, 1e18)).text);
        for (unsigned layer = PROF_FUSE; layer < PROF_LAYERS; layer++) {
            const double width = 100 * seconds[layer] / seconds[PROF_TOTAL];

            draw_segment(canvas, layer, row, from, width, words_of("%.0f%%", width).text);
            from += width;
        }
        row++;
    }
    fputs("plot -1\n", canvas->script);
    return true;
}

const struct chart overview_charts[] = {
    {"cost", "A prediction comes from the encrypted mount's own statistics, with no plain run.",
     draw_costs},
    {"layers",
     "The FUSE layer is sampled in the kernel or calibrated. A modelled device's time is the "
     "model's.",
     draw_layers},
    {0},
};
