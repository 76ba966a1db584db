/* The chart of where each scheme's cost stops being hidden: a panel for each workload. */
#include "workloads/analysis/ranking.h"
#include "workloads/report/charts.h"

#include <math.h>
#include <sys/param.h>

#define MOST_PANELS     12
#define MOST_DEVICES    8
#define PANELS_ACROSS   4
#define ONE_ROW_HEIGHT  230
#define EACH_ROW_HEIGHT 150

/* A panel is 1 wide and 1 high. These shares of that are for its plot, and for its two labels. */
#define PLOT_WIDTH 0.92
#define BELOW_PLOT 0.14
#define ABOVE_PLOT 0.16

/* The costs that it shows. */
#define LOWEST  (-0.1)
#define HIGHEST 1.0

/* One workload on each device, from the slowest to the fastest. */
struct panel {
    size_t count;
    const struct table *tables[MOST_DEVICES];
    double left, bottom;
};

struct panels {
    size_t count;
    struct panel items[MOST_PANELS];
};

/* The sum of the logarithms of the unencrypted side's speeds, so that all panels have one order. */
static double speed_of(const struct analysis *analysis, const struct target *target)
{
    double sum = 0;

    for (const struct table *table = analysis->tables;
         table < analysis->tables + analysis->table_count; table++) {
        const struct row *bare = table->rows;

        if (is_on(table->group, target))
            sum += is_latency(table->yardstick) ? -log(judged_latency_of(bare))
                                                : log(bare->throughput);
    }
    return sum;
}

static void add_table(struct panels *panels, const struct analysis *analysis,
                      const struct table *table)
{
    const double speed = speed_of(analysis, &table->group->target);
    struct panel *panel = panels->items;
    size_t at;

    while (panel < panels->items + panels->count &&
           strcmp(panel->tables[0]->group->label, table->group->label) != 0)
        panel++;
    if (panel == panels->items + MOST_PANELS || panel->count == MOST_DEVICES)
        return;
    panels->count += panel->count == 0;
    for (at = panel->count++;
         at > 0 && speed_of(analysis, &panel->tables[at - 1]->group->target) > speed; at--)
        panel->tables[at] = panel->tables[at - 1];
    panel->tables[at] = table;
}

static double x_of(const struct panel *panel, size_t device)
{
    return panel->left + PLOT_WIDTH * ((double)device + 0.5) / (double)panel->count;
}

static double y_of(const struct panel *panel, double cost)
{
    const double share = (fmin(fmax(cost, LOWEST), HIGHEST) - LOWEST) / (HIGHEST - LOWEST);

    return panel->bottom + BELOW_PLOT + share * (1 - BELOW_PLOT - ABOVE_PLOT);
}

static void draw_frame(const struct canvas *canvas, const struct panel *panel, bool is_small)
{
    const double right = panel->left + PLOT_WIDTH;
    const char *font = is_small ? "font ',10'" : "";

    fprintf(canvas->script,
            "set object rectangle from %e,%e to %e,%e behind fc rgb " INK_LIGHT
            " fs solid noborder\n",
            panel->left, y_of(panel, LOWEST), right, y_of(panel, HIDDEN_BELOW));
    for (int percent = 0; percent <= 100; percent += is_small ? 50 : 25) {
        const double y = y_of(panel, percent / 100.0);

        fprintf(canvas->script, "set arrow from %e,%e to %e,%e nohead back lc '#cccccc'\n",
                panel->left, y, right, y);
        if (panel->left <= 0)
            canvas_label(canvas, words_of("%d%%", percent).text, "0,%e right offset -0.5,-0.2 %s",
                         y, font);
    }
    canvas_label(canvas, shortened(panel->tables[0]->group->label, is_small ? 22 : 40).text,
                 "%e,%e left offset 0,0.5 font 'sans bold,11'", panel->left, y_of(panel, HIGHEST));
    for (size_t i = 0; i < panel->count; i++) {
        const struct target *target = &panel->tables[i]->group->target;

        canvas_label(canvas,
                     words_of("%s%s", shortened(target->name, is_small ? 8 : 16).text,
                              target->is_modelled ? "*" : "")
                         .text,
                     "%e,%e center offset 0,-0.8 %s", x_of(panel, i), y_of(panel, LOWEST), font);
    }
}

/* `shift` keeps the intervals of several schemes apart. */
static void draw_scheme(const struct canvas *canvas, const struct panel *panel, const char *name,
                        size_t number, double shift)
{
    const struct series_style style = series_style(number);
    double last_x = NAN, last_y = NAN;

    for (size_t i = 0; i < panel->count; i++) {
        const struct row *row = row_named(panel->tables[i], name);
        const double x = x_of(panel, i) + shift;
        const struct paired_cost *judged =
            row && row->comparison_count ? &row->comparisons->judged : NULL;

        if (!judged || isnan(judged->cost) || misses_the_cost(row->comparisons))
            continue;
        canvas_line(canvas, x, y_of(panel, judged->ci95.low), x, y_of(panel, judged->ci95.high),
                    "lc '#555555'");
        canvas_label(canvas, "", "%e,%e point %s", x, y_of(panel, judged->cost), style.point);
        if (!isnan(last_x))
            canvas_line(canvas, last_x, last_y, x, y_of(panel, judged->cost), style.line);
        last_x = x;
        last_y = y_of(panel, judged->cost);
    }
}

static bool draw_devices(const struct canvas *canvas, struct subject subject)
{
    const struct analysis *analysis = subject.analysis;
    const struct ranking schemes = ranking_overall(analysis);
    struct panels panels = {0};
    size_t across, down, height;

    if (schemes.count == 0 || analysis->plan->target_count < 2)
        return false;
    for (size_t i = 0; i < analysis->table_count; i++)
        add_table(&panels, analysis, &analysis->tables[i]);
    across = MAX(MIN(panels.count, (size_t)PANELS_ACROSS), 1U);
    down = howmany(panels.count, across);
    height = down == 1 ? ONE_ROW_HEIGHT : down * EACH_ROW_HEIGHT;
    canvas_begin(canvas,
                 "What each scheme costs, from the slowest device to the fastest (lower is better)",
                 height, 50, 170);
    fprintf(canvas->script,
            "unset tics\nunset border\nunset grid\nset xrange [0:%zu]\nset yrange [0:%zu]\n",
            across, down);
    canvas_label(canvas,
                 "In the shaded band, under 5%, a cost is hidden. A device with * is modelled.",
                 "graph 0, graph 0 offset 0,-1");
    for (size_t i = 0; i < panels.count; i++) {
        struct panel *panel = &panels.items[i];
        const size_t rows_below = down - 1 - i / across;

        panel->left = (double)(i % across);
        panel->bottom = (double)rows_below;
        draw_frame(canvas, panel, across > 2);
        for (size_t n = 0; n < schemes.count; n++)
            draw_scheme(canvas, panel, schemes.places[n].row->side->name, n,
                        0.3 / (double)panel->count *
                            (((double)n + 0.5) / (double)schemes.count - 0.5));
    }
    for (size_t n = 0; n < schemes.count; n++)
        canvas_key(canvas, height, n, schemes.places[n].row->side->name);
    fputs("plot -1\n", canvas->script);
    return true;
}

const struct chart devices_chart = {"devices",
                                    "A point is the share of speed that a scheme loses, and the "
                                    "line through it is the 95% interval.",
                                    draw_devices};
