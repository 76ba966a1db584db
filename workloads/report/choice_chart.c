/* The chart of what each scheme costs. */
#include "workloads/analysis/ranking.h"
#include "workloads/report/canvas.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

/* A gain of more than this many percent runs off the chart, and has only its figure. */
#define LOWEST_DRAWN (-100.0)

static void draw_standing(const struct canvas *canvas, const struct standing *at, size_t row)
{
    const double y = (double)row;

    canvas_row_labels(canvas, row, at->row->side->name,
                      words_of("%s%s", loss_words(at->row->comparisons).text,
                               at->row->side->needs_other_filesystem ? ", not usable here" : "")
                          .text);
    if (isnan(at->cost))
        return;
    canvas_box(canvas, 0, y - 0.32, fmax(100 * at->cost, LOWEST_DRAWN), y + 0.32, INK_LIGHT);
    canvas_line(canvas, fmax(100 * at->ci95.low, LOWEST_DRAWN), y,
                fmax(100 * at->ci95.high, LOWEST_DRAWN), y, "lw 2 lc rgb " INK_DARK);
}

static bool draw_choice(const struct canvas *canvas, struct subject subject)
{
    const struct analysis *analysis = subject.analysis;
    size_t row = 0, longest = 0;
    double low = 0;

    if (analysis->cost_count == 0 || !has_side(analysis, SIDE_SCHEME))
        return false;
    for (size_t i = 0; i < analysis->cost_count; i++) {
        low = fmin(low, 100 * analysis->comparisons[i]->paired.ci95.low);
        longest = MAX(longest, strlen(analysis->comparisons[i]->row->side->name));
    }
    canvas_begin_rows(canvas, "What each scheme costs",
                      analysis->cost_count + analysis->table_count, longest > 16 ? 330 : 190, 230);
    fprintf(canvas->script, "set xrange [%e:100]\nset format x '%%g%%%%'\n",
            fmax(low, LOWEST_DRAWN));
    canvas_x_title(canvas,
                   "throughput lost against the same place without the scheme (lower is better)");
    for (const struct table *table = analysis->tables;
         table < analysis->tables + analysis->table_count; table++) {
        const struct ranking ranking = ranking_in(table);

        canvas_label(canvas, label_words(table->group).text,
                     "screen 0.01, first %zu left font 'sans bold,12'", row++);
        for (size_t i = 0; i < ranking.count; i++)
            draw_standing(canvas, &ranking.places[i], row++);
    }
    fputs("plot -1\n", canvas->script);
    return true;
}

const struct chart choice_chart = {
    "choice", "A bar is a scheme's cost, and the line on it is the 95% interval.", draw_choice};
