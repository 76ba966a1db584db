/* The charts of what each scheme costs. */
#include "workloads/analysis/basis.h"
#include "workloads/analysis/ranking.h"
#include "workloads/report/charts.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

/* A gain of more than this many percent runs off the chart, and has only its figure. */
#define LOWEST_DRAWN (-100.0)

static void draw_standing(const struct canvas *canvas, const struct standing *at, size_t row)
{
    const double y = (double)row;

    canvas_row_labels(canvas, row, at->row->side->name,
                      words_of("%s%s",
                               isnan(at->cost) ? "no verdict" : cost_words(at->cost, at->ci95).text,
                               at->row->side->needs_other_filesystem ? ", not usable here" : "")
                          .text);
    if (isnan(at->cost))
        return;
    canvas_box(canvas, 0, y - 0.32, fmax(100 * at->cost, LOWEST_DRAWN), y + 0.32, INK_LIGHT);
    canvas_line(canvas, fmax(100 * at->ci95.low, LOWEST_DRAWN), y,
                fmax(100 * at->ci95.high, LOWEST_DRAWN), y, "lw 2 lc rgb " INK_DARK);
}

/* What a chart of some rankings needs room for. */
struct room {
    size_t rows, longest_name;
    double lowest; /* in percent */
};

static void make_room(struct room *room, const struct ranking *ranking)
{
    room->rows += ranking->count;
    for (const struct standing *at = ranking->places; at < ranking->places + ranking->count; at++) {
        room->lowest = fmin(room->lowest, 100 * at->ci95.low);
        room->longest_name = MAX(room->longest_name, strlen(at->row->side->name));
    }
}

static void begin(const struct canvas *canvas, const char *title, struct room room,
                  enum yardstick yardstick)
{
    canvas_begin_rows(canvas, title, room.rows, room.longest_name > 16 ? 330 : 190, 230);
    fprintf(canvas->script, "set xrange [%e:100]\nset format x '%%g%%%%'\n",
            fmax(room.lowest, LOWEST_DRAWN));
    canvas_x_title(canvas,
                   words_of("%s lost against the same place without the scheme (lower is better)",
                            yardstick_name(yardstick))
                       .text);
}

static bool draw_choice(const struct canvas *canvas, struct subject subject)
{
    const struct analysis *analysis = subject.analysis;
    const struct plan *plan = analysis->plan;
    const struct ranking ranking = ranking_overall(analysis);
    const enum yardstick yardstick = yardstick_on(analysis, plan->home);
    struct room room = {0};

    if (ranking.count == 0 || is_latency(yardstick))
        return false;
    make_room(&room, &ranking);
    begin(canvas,
          words_of("What each scheme costs %s%s", on_target_words(plan->home).text,
                   plan->group_count > plan->target_count ? ", on average over the workloads" : "")
              .text,
          room, yardstick);
    for (size_t i = 0; i < ranking.count; i++)
        draw_standing(canvas, &ranking.places[i], i);
    fputs("plot -1\n", canvas->script);
    return true;
}

/* Several devices have a chart of their own for this. */
static bool draw_workloads(const struct canvas *canvas, struct subject subject)
{
    const struct analysis *analysis = subject.analysis;
    const struct table *const end = analysis->tables + analysis->table_count;
    struct room room = {0};
    size_t row = 0;

    for (const struct table *table = analysis->tables; table < end; table++) {
        const struct ranking ranking =
            is_latency(table->yardstick) ? (struct ranking){0} : ranking_in(table);

        make_room(&room, &ranking);
        room.rows += ranking.count > 0;
    }
    if (room.rows == 0 || analysis->table_count == 1 || analysis->plan->target_count > 1)
        return false;
    begin(canvas, "What each scheme costs, by workload", room,
          has_yardstick(analysis, BY_CAPACITY) ? BY_CAPACITY : BY_THROUGHPUT);
    for (const struct table *table = analysis->tables; table < end; table++) {
        const struct ranking ranking = ranking_in(table);

        if (is_latency(table->yardstick) || ranking.count == 0)
            continue;
        canvas_label(canvas, label_words(table->group).text,
                     "screen 0.01, first %zu left font 'sans bold,12'", row++);
        for (size_t i = 0; i < ranking.count; i++)
            draw_standing(canvas, &ranking.places[i], row++);
    }
    fputs("plot -1\n", canvas->script);
    return true;
}

#define CAPTION "A bar is a scheme's cost, and the line on it is the 95% interval."

const struct chart choice_chart = {"choice", CAPTION, draw_choice};
const struct chart workloads_chart = {"workloads", CAPTION, draw_workloads};
