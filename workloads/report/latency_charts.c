/* The charts of loads that are judged by their latency. */
#include "workloads/report/charts.h"

#include <math.h>
#include <stdlib.h>

#define PLOT_HEIGHT 230

/* An overloaded side's latency only says how long its turn was, so the axis ends before that. */
#define MOST_OVER_OBJECTIVE 20

#define MAX_POINTS 256

/* One probe's p99 is mostly chance, so those at neighbouring rates share a point. */
#define POINTS_PER_DOUBLING 4

struct point {
    double rate, p99_ns;
};

/* One side's latency at each of its rates, in the order of those. */
struct curve {
    const struct row *row;
    size_t count;
    struct point points[MAX_POINTS];
};

static int by_rate_then_latency(const void *left, const void *right)
{
    const struct point *a = left, *b = right;

    if (a->rate < b->rate || a->rate > b->rate)
        return a->rate < b->rate ? -1 : 1;
    return (a->p99_ns > b->p99_ns) - (a->p99_ns < b->p99_ns);
}

static void add_point(struct curve *curve, double rate, double p99_ns)
{
    if (curve->count < MAX_POINTS && p99_ns > 0)
        curve->points[curve->count++] = (struct point){rate, p99_ns};
}

/* Sorts the points, and leaves the median of those that have the same rate. */
static void condense(struct curve *curve)
{
    const size_t count = curve->count;

    qsort(curve->points, count, sizeof(*curve->points), by_rate_then_latency);
    curve->count = 0;
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && curve->points[end].rate <= curve->points[first].rate)
            end++;
        curve->points[curve->count++] = curve->points[(first + end) / 2];
    }
}

/* The length of the label without its rate, which comes last if it varies. */
static size_t length_before_rate(const struct group *group)
{
    const char *last_word = strrchr(group->label, ' ');

    return last_word && strncmp(last_word, " rate=", strlen(" rate=")) == 0
               ? (size_t)(last_word - group->label)
               : strlen(group->label);
}

static bool differ_in_rate_alone(const struct group *a, const struct group *b)
{
    return a->parameters.rate && b->parameters.rate && is_on(a, &b->target) &&
           length_before_rate(a) == length_before_rate(b) &&
           strncmp(a->label, b->label, length_before_rate(a)) == 0;
}

static void trace_curve(struct curve *curve, const struct analysis *analysis, const struct row *row)
{
    curve->row = row;
    curve->count = 0;
    for (size_t i = 0; i < row->cell->run_count; i++) {
        const struct run *run = row->cell->runs[i];

        for (const struct probe *at = run->probes; at < run->probes + run->probe_count; at++)
            add_point(curve,
                      exp2(round(POINTS_PER_DOUBLING * log2(at->rate)) / POINTS_PER_DOUBLING),
                      at->p99_ns);
    }
    for (const struct table *table = analysis->tables;
         !row->group->parameters.objective_ns && table < analysis->tables + analysis->table_count;
         table++) {
        const size_t index = (size_t)(row - row->table->rows);

        if (differ_in_rate_alone(row->group, table->group) && index < table->count)
            add_point(curve, (double)table->group->parameters.rate,
                      table->rows[index].measures[MEASURE_P99]);
    }
    condense(curve);
}

bool has_rate_chart(const struct analysis *analysis, const struct table *table)
{
    size_t rates = 0;

    if (table->yardstick == BY_CAPACITY)
        return table->rows->cell->run_count > 0;
    for (const struct table *other = analysis->tables;
         other < analysis->tables + analysis->table_count; other++) {
        if (!differ_in_rate_alone(table->group, other->group))
            continue;
        if (other < table)
            return false;
        rates += other->yardstick == BY_P99;
    }
    return rates > 1;
}

/* The part of the plane that is shown. */
struct frame {
    double highest_rate, lowest_ns, highest_ns;
};

static void draw_curve(const struct canvas *canvas, const struct curve *curve, size_t number,
                       const struct frame *frame)
{
    const struct series_style style = series_style(number);

    for (const struct point *at = curve->points; at < curve->points + curve->count; at++) {
        const double y = fmin(at->p99_ns, frame->highest_ns);

        canvas_label(canvas, "", "%e,%e point %s", at->rate, y, style.point);
        if (at > curve->points)
            canvas_line(canvas, at[-1].rate, fmin(at[-1].p99_ns, frame->highest_ns), at->rate, y,
                        style.line);
    }
    canvas_key(canvas, PLOT_HEIGHT, number, curve->row->side->title);
}

static struct frame frame_of(const struct analysis *analysis, const struct table *table)
{
    const double objective_ns = (double)table->group->parameters.objective_ns;
    struct frame frame = {0, objective_ns > 0 ? objective_ns : HUGE_VAL, objective_ns};
    struct curve curve;

    for (const struct row *row = table->rows; row < table->rows + table->count; row++) {
        trace_curve(&curve, analysis, row);
        for (const struct point *at = curve.points; at < curve.points + curve.count; at++)
            frame = (struct frame){fmax(frame.highest_rate, at->rate),
                                   fmin(frame.lowest_ns, at->p99_ns),
                                   fmax(frame.highest_ns, at->p99_ns)};
    }
    if (objective_ns > 0)
        frame.highest_ns =
            fmin(frame.highest_ns, fmax(MOST_OVER_OBJECTIVE * objective_ns, 2 * frame.lowest_ns));
    return frame;
}

/* At 1, 2 and 5 times each power of ten, or at the powers alone if those would be too many. */
static void set_latency_axis(const struct canvas *canvas, double low_ns, double high_ns)
{
    static const double multiples[] = {1, 2, 5};
    const size_t count = high_ns / low_ns > 1000 ? 1 : COUNT_OF(multiples);

    fprintf(canvas->script, "set logscale y\nset yrange [%e:%e]\nset grid ytics\nset ytics ('' 1",
            low_ns, high_ns);
    for (int power = 3; power <= 11; power++)
        for (size_t i = 0; i < count; i++)
            fprintf(canvas->script, ", '%g %s' %e", multiples[i] * pow(10, power % 3),
                    power < 6   ? "us"
                    : power < 9 ? "ms"
                                : "s",
                    multiples[i] * pow(10, power));
    fputs(")\n", canvas->script);
    canvas_label(canvas, "p99, logarithmic (lower is better)",
                 "screen 0.02, graph 0.5 center rotate by 90");
}

static bool draw_rates(const struct canvas *canvas, struct subject subject)
{
    const struct table *table = subject.table;
    const struct group *group = table->group;
    const double objective_ns = (double)group->parameters.objective_ns;
    const struct frame frame = frame_of(subject.analysis, table);
    struct curve curve;

    if (!has_rate_chart(subject.analysis, table) || frame.highest_rate <= 0)
        return false;
    canvas_begin(canvas,
                 words_of("Latency against rate: %.*s %s", (int)length_before_rate(group),
                          group->label,
                          *group->target.name ? on_target_words(&group->target).text : "")
                     .text,
                 PLOT_HEIGHT, 100, 230);
    set_latency_axis(canvas, frame.lowest_ns / 1.5, frame.highest_ns * 1.5);
    fprintf(canvas->script, "set xrange [0:%e]\nset format x '%%.0f'\n", 1.04 * frame.highest_rate);
    canvas_x_title(canvas, "operations a second that arrive");
    for (size_t i = 0; i < table->count; i++) {
        trace_curve(&curve, subject.analysis, &table->rows[i]);
        draw_curve(canvas, &curve, i, &frame);
    }
    if (objective_ns > 0) {
        canvas_line(canvas, 0, objective_ns, 1.04 * frame.highest_rate, objective_ns,
                    "lc '#555555'");
        canvas_label(canvas, "objective", "graph 0.01, first %e offset 0,0.5", objective_ns);
    }
    fputs("plot 1 lc rgb '#ff000000'\n", canvas->script);
    return true;
}

/* Each table has its own scale, on which its slowest side is 1. Returns the next row. */
static size_t draw_latencies(const struct canvas *canvas, const struct analysis *analysis,
                             const struct table *table, size_t line)
{
    double longest = 0;

    for (size_t i = 0; i < table->count; i++)
        longest = fmax(longest, judged_latency_of(&table->rows[i]));
    canvas_label(canvas,
                 words_of("%s of %s", yardstick_name(table->yardstick),
                          group_words(analysis, table->group).text)
                     .text,
                 "screen 0.01, first %zu left font 'sans bold,12'", line++);
    for (const struct row *row = table->rows; row < table->rows + table->count; row++, line++) {
        canvas_box(canvas, 0, (double)line - 0.32, judged_latency_of(row) / longest,
                   (double)line + 0.32, INK_LIGHT);
        canvas_row_labels(canvas, line, row->side->title,
                          words_of("%s%s%s", time_words(judged_latency_of(row)).text,
                                   row->comparison_count ? ", " : "",
                                   row->comparison_count ? loss_words(row->comparisons).text : "")
                              .text);
    }
    return line;
}

static bool draw_tails(const struct canvas *canvas, struct subject subject)
{
    const struct analysis *analysis = subject.analysis;
    const struct table *const end = analysis->tables + analysis->table_count;
    size_t lines = 0;

    for (const struct table *table = analysis->tables; table < end; table++)
        lines += is_latency(table->yardstick) ? table->count + 1 : 0;
    if (lines == 0)
        return false;
    canvas_begin_rows(canvas, "How long operations take", lines, 220, 250);
    fputs("set xrange [0:1]\nunset xtics\nunset grid\nunset border\n", canvas->script);
    canvas_label(canvas, "from zero, with a scale for each workload (shorter is better)",
                 "graph 0.5, graph 0 center offset 0,-1");
    lines = 0;
    for (const struct table *table = analysis->tables; table < end; table++)
        if (is_latency(table->yardstick))
            lines = draw_latencies(canvas, analysis, table, lines);
    fputs("plot -1\n", canvas->script);
    return true;
}

const struct chart rate_chart = {"rate",
                                 "In a search for the capacity, a point is the median of the turns "
                                 "near that rate, and one at the top may be higher still.",
                                 draw_rates};

const struct chart tail_chart = {
    "tail", "Beside each latency is its ratio to that of its baseline, with the 95% interval.",
    draw_tails};
