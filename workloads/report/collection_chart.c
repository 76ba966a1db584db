/* The chart of each side's cost in several results. */
#include "workloads/report/collection_report.h"

#include <math.h>

/* The chart is to fit on a screen, and the table has the rest. */
#define MOST_ROWS 12

static bool is_drawn(const struct match *match)
{
    return count_results_of(match) > 1 && match->first->comparison_count &&
           !is_overhead(match->first);
}

static bool has_real_difference(const struct collection *collection, const struct match *match)
{
    for (size_t a = 0; a < collection->count; a++)
        for (size_t b = a + 1; b < collection->count; b++)
            if (really_differ(collection, match, a, b, ASPECT_COST))
                return true;
    return false;
}

/* Those that really differ come first. Returns how many. */
static size_t choose_rows(const struct collection *collection, const struct match *rows[MOST_ROWS])
{
    size_t count = 0;

    for (int differs = 1; differs >= 0; differs--)
        for (size_t i = 0; i < collection->match_count && count < MOST_ROWS; i++)
            if (is_drawn(&collection->matches[i]) &&
                has_real_difference(collection, &collection->matches[i]) == differs)
                rows[count++] = &collection->matches[i];
    return count;
}

static void draw_match(const struct canvas *canvas, const struct collection *collection,
                       const struct match *match, size_t line)
{
    const struct analysis *analysis = &collection->analyses[first_result_of(match)];

    canvas_row_labels(canvas, line,
                      words_of("%s, %s",
                               shortened(group_words(analysis, match->first->group).text, 30).text,
                               shortened(match->first->side->title, 14).text)
                          .text,
                      has_real_difference(collection, match) ? "real difference" : "");
    for (size_t i = 0; i < collection->count; i++) {
        const struct row *row = match->rows[i];
        const double y = (double)line + 0.7 * (((double)i + 0.5) / (double)collection->count - 0.5);
        const struct paired_cost *judged =
            row && row->comparison_count ? &row->comparisons->judged : NULL;

        if (!judged || isnan(judged->cost))
            continue;
        canvas_line(canvas, 100 * fmax(judged->ci95.low, -0.2), y,
                    100 * fmax(judged->ci95.high, -0.2), y, "lc '#555555'");
        canvas_label(canvas, "", "%e,%e point %s", 100 * fmax(judged->cost, -0.2), y,
                     series_style(i).point);
    }
}

static bool draw_collection(const struct canvas *canvas, struct subject subject)
{
    const struct collection *collection = subject.collection;
    const struct match *rows[MOST_ROWS];
    const size_t count = choose_rows(collection, rows);

    if (count == 0)
        return false;
    canvas_begin_rows(canvas, "What each side costs in each measurement", count + 1, 330, 150);
    fputs("set xrange [-20:100]\nset format x '%g%%'\n", canvas->script);
    canvas_x_title(canvas, "share of the speed that is lost (lower is better)");
    for (size_t i = 0; i < collection->count; i++)
        canvas_label(canvas, letter_of(i).text, "graph %g, first 0 left offset 1,-0.25 point %s",
                     0.05 + 0.11 * (double)i, series_style(i).point);
    for (size_t i = 0; i < count; i++)
        draw_match(canvas, collection, rows[i], i + 1);
    fputs("plot -2\n", canvas->script);
    return true;
}

const struct chart collection_chart = {
    "collection",
    "A line is a cost's 95% interval. The chart has at most 12 rows, with the real differences "
    "first, and ends at a gain of 20%.",
    draw_collection};
