/* The charts of a whole experiment. */
#include "base/units.h"
#include "workloads/report/charts.h"

#include <math.h>

/* measfs's encryption is named only where its table has other sides that could be meant. */
static struct words row_name(const struct analysis *analysis, const struct row *row)
{
    size_t compared = 0;

    for (size_t i = 0; i < row->group->side_count; i++)
        compared += row->group->sides[i].role == SIDE_ENCRYPTED;
    if (compared == 1 && row->side->role == SIDE_ENCRYPTED)
        return group_words(analysis, row->group);
    return words_of("%s, %s", shortened(group_words(analysis, row->group).text, 28).text,
                    shortened(row->side->title, 16).text);
}

/* Each side's cost against its first baseline, if it has a verdict. Returns how many. */
static size_t list_costs(const struct analysis *analysis, const struct comparison **costs)
{
    size_t count = 0;

    for (const struct row *row = analysis->rows; row < analysis->rows + analysis->row_count; row++)
        if (row->comparison_count && !is_overhead(row) && row->side->role != SIDE_SCHEME &&
            !row->comparisons->doubt && !is_latency(row->table->yardstick))
            costs[count++] = row->comparisons;
    return count;
}

static bool draw_costs(const struct canvas *canvas, struct subject subject)
{
    const struct comparison *comparisons[MAX_CELLS];
    const size_t count = list_costs(subject.analysis, comparisons);
    double low = 0, high = 12;
    bool is_encryption = false, has_estimate = false;

    if (count == 0)
        return false;
    for (size_t i = 0; i < count; i++) {
        const struct comparison *comparison = comparisons[i];

        low = fmin(low, 100 * comparison->paired.ci95.low);
        high = fmax(high, 100 * fmax(comparison->paired.ci95.high, comparison->predicted_cost));
        is_encryption |= comparison->prices_encryption;
        has_estimate |= !isnan(comparison->predicted_cost);
    }
    low = is_encryption ? fmax(low, -100) : low;
    canvas_begin_rows(canvas,
                      has_estimate    ? "What encryption costs: measured and estimated"
                      : is_encryption ? "What encryption costs"
                                      : "What each side costs",
                      count + 1, 280, 190);
    fprintf(canvas->script, "set xrange [%e:%e]\nset format x '%%g%%%%'\n", low - 2, high + 2);
    canvas_x_title(canvas, words_of("%s lost against %s (lower is better)",
                                    yardstick_name(comparisons[0]->row->table->yardstick),
                                    is_encryption ? "plain files in measfs"
                                                  : comparisons[0]->baseline->side->title)
                               .text);
    canvas_line(canvas, 0, 0.5, 0, (double)count + 0.5, "lc '#555555' dt 2");
    canvas_label(canvas, "measured, with 95% interval",
                 "graph 0.03, first 0 left point pt 7 lc rgb " INK_DARK " offset 1,-0.25");
    if (has_estimate)
        canvas_label(canvas, "estimated by the mount",
                     "graph 0.58, first 0 left point pt 12 ps 1.3 lw 2 lc rgb " INK_MIDDLE
                     " offset 1,-0.25");
    for (size_t row = 1; row <= count; row++) {
        const struct comparison *comparison = comparisons[row - 1];

        canvas_row_labels(canvas, row, row_name(subject.analysis, comparison->row).text,
                          cost_words(comparison->paired.cost, comparison->paired.ci95).text);
        canvas_line(canvas, fmax(100 * comparison->paired.ci95.low, low), (double)row,
                    100 * comparison->paired.ci95.high, (double)row, "lw 2 lc rgb " INK_DARK);
        canvas_label(canvas, "", "%e,%zu point pt 7 ps 0.8 lc rgb " INK_DARK,
                     fmax(100 * comparison->paired.cost, low), row);
        if (!isnan(comparison->predicted_cost))
            canvas_label(canvas, "", "%e,%zu point pt 12 ps 1.3 lw 2 lc rgb " INK_MIDDLE,
                         100 * comparison->predicted_cost, row);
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

/* The sum of the cell's runs, with the total of the layers. */
static struct mount_view sum_layers(const struct cell *cell)
{
    struct mount_view sum = {0};

    for (size_t i = 0; i < cell->run_count; i++) {
        sum.requests += cell->runs[i]->mount.requests;
        for (unsigned layer = PROF_FUSE; layer < PROF_LAYERS; layer++) {
            const double part = fmax(cell->runs[i]->mount.layer_s[layer], 0);

            sum.layer_s[layer] += part;
            sum.layer_s[PROF_TOTAL] += part;
        }
    }
    return sum;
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

static bool draw_layers(const struct canvas *canvas, struct subject subject)
{
    const struct analysis *analysis = subject.analysis;
    const struct row *shown[MAX_CELLS];
    size_t rows = 0;

    for (const struct row *row = analysis->rows; row < analysis->rows + analysis->row_count;
         row++) {
        const struct mount_view sum = sum_layers(row->cell);

        /* Plain sides are left out where there are encrypted ones to compare. */
        if (sum.requests > 0 && sum.layer_s[PROF_TOTAL] > 0 &&
            (row->side->role == SIDE_ENCRYPTED || analysis->cost_count == 0))
            shown[rows++] = row;
    }
    if (rows == 0)
        return false;
    canvas_begin_rows(canvas, "Where the requests' time goes", rows + 1, 280, 150);
    fputs("set xrange [0:100]\nset format x '%g%%'\nunset grid\n", canvas->script);
    canvas_x_title(canvas, "share of the time; not the same as cost, since layers overlap");
    for (unsigned layer = PROF_FUSE; layer < PROF_LAYERS; layer++)
        draw_segment(canvas, layer, 0, 20.0 * layer - 8, 16, prof_layer_name(layer));
    canvas_row_labels(canvas, 0, "key", "mean request");

    for (size_t row = 1; row <= rows; row++) {
        const struct mount_view sum = sum_layers(shown[row - 1]->cell);
        const double mean_ns = 1e9 * sum.layer_s[PROF_TOTAL] / sum.requests;
        double from = 0;

        canvas_row_labels(canvas, row, row_name(analysis, shown[row - 1]).text,
                          format_ns((uint64_t)fmin(mean_ns, 1e18)).text);
        for (unsigned layer = PROF_FUSE; layer < PROF_LAYERS; layer++) {
            const double width = 100 * sum.layer_s[layer] / sum.layer_s[PROF_TOTAL];

            draw_segment(canvas, layer, row, from, width, words_of("%.0f%%", width).text);
            from += width;
        }
    }
    fputs("plot -1\n", canvas->script);
    return true;
}

const struct chart cost_chart = {
    "cost",
    "A line is a cost's 95% interval. Any estimate comes from the encrypted mount's own "
    "statistics, with no plain run.",
    draw_costs};

const struct chart layers_chart = {"layers",
                                   "The FUSE layer is sampled in the kernel or calibrated. A "
                                   "modelled device's time is the model's.",
                                   draw_layers};
