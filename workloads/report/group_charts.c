/* The charts of one workload on one target. */
#include "base/units.h"
#include "prof/peaks.h"
#include "workloads/report/charts.h"

#include <math.h>
#include <sys/param.h>

#define PLOT_HEIGHT 170
#define BAR_HEIGHT  1.45 /* in rows */

/* The rows of a table that have runs. */
struct members {
    size_t count;
    const struct row *rows[MAX_SIDES];
    const struct row *last; /* NULL if there is none */
};

static struct members members_of(const struct table *table)
{
    struct members members = {0};

    for (const struct row *row = table->rows; row < table->rows + table->count; row++)
        if (row->cell->run_count)
            members.last = members.rows[members.count++] = row;
    return members;
}

static struct words title_words(const char *what, struct subject subject)
{
    return words_of("%s: %s", what, group_words(subject.analysis, subject.table->group).text);
}

/* Returns how far to the right it reaches. */
static double draw_box(const struct canvas *canvas, const struct row *side, double y)
{
    const struct cell *cell = side->cell;
    double figures[MAX_RUNS], quartiles[5];

    for (size_t i = 0; i < cell->run_count; i++)
        figures[i] = cell->runs[i]->figure;
    for (int i = 0; i < 5; i++)
        quartiles[i] = quantile(figures, cell->run_count, i / 4.0);
    canvas_line(canvas, quartiles[0], y, quartiles[1], y, "lc '#555555'");
    canvas_line(canvas, quartiles[3], y, quartiles[4], y, "lc '#555555'");
    canvas_box(canvas, quartiles[1], y - 0.24, quartiles[3], y + 0.24, INK_LIGHT);
    canvas_line(canvas, quartiles[2], y - 0.24, quartiles[2], y + 0.24, "lw 2 lc rgb " INK_DARK);
    canvas_line(canvas, fmax(side->ci95.low, 0), y + 0.4, side->ci95.high, y + 0.4,
                "lw 2 lc rgb " INK_MIDDLE);
    canvas_label(canvas, "", "%e,%e point pt 13 ps 0.7 lc rgb " INK_MIDDLE, side->sample.mean,
                 y + 0.4);
    return fmax(quartiles[4], side->ci95.high);
}

/* 1, 2 or 5 times a power of ten, giving at most six steps. */
static double tic_step(double high)
{
    const double power = pow(10, floor(log10(high / 6)));

    return power * (high <= 12 * power ? 2 : high <= 30 * power ? 5 : 10);
}

static bool draw_throughput(const struct canvas *canvas, struct subject subject)
{
    const struct members members = members_of(subject.table);
    double high = 0;

    if (members.count == 0 || subject.table->yardstick != BY_THROUGHPUT)
        return false;
    canvas_begin_rows(canvas, title_words("Throughput", subject).text, members.count, 150, 330);
    canvas_x_title(canvas, words_of("%s (higher is better)", subject.table->group->unit).text);
    for (size_t row = 0; row < members.count; row++) {
        const struct row *side = members.rows[row];
        struct words result = mean_words(side);

        if (side->comparison_count && !side->comparisons->doubt)
            result = words_of(
                "%s; loses %s", result.text,
                cost_words(side->comparisons->paired.cost, side->comparisons->paired.ci95).text);
        high = fmax(high, draw_box(canvas, side, (double)row - 0.1));
        canvas_row_labels(canvas, row, side->side->title, result.text);
    }
    fprintf(canvas->script, "set xrange [0:%e]\nset xtics %e\nplot -1\n", high * 1.04,
            tic_step(high));
    return true;
}

/* Marks an axis of buckets with the times at their edges. */
static void set_time_tics(const struct canvas *canvas, char axis, unsigned first, unsigned end,
                          unsigned room)
{
    fprintf(canvas->script, "set %crange [%u:%u]\nset %ctics (", axis, first, end, axis);
    for (unsigned bucket = first; bucket <= MIN(end, HISTOGRAM_BUCKETS - 1U);
         bucket += 1 + (end - first) / room)
        fprintf(canvas->script, "%s'%s' %u", bucket > first ? ", " : "",
                format_ns(UINT64_C(1) << bucket).text, bucket);
    fputs(")\n", canvas->script);
}

/* A stretch of the logarithmic axis, and the share of the operations for each doubling of time. */
struct bar {
    double from, to, density;
};

/* Fills the bars of one bucket, which are its sub-buckets if it has any. Returns how many. */
static unsigned bars_of(const struct histogram *latency, unsigned bucket, struct bar *bars)
{
    const uint64_t *counts = histogram_division(latency, bucket);
    const unsigned count = counts ? SUB_BUCKETS : 1;

    for (unsigned i = 0; i < count; i++) {
        const double from = log2(1 + (double)i / count), to = log2(1 + (double)(i + 1) / count);
        const double samples = (double)(counts ? counts[i] : latency->buckets[bucket]);

        bars[i] = (struct bar){bucket + from, bucket + to,
                               samples / (double)latency->count / (to - from)};
    }
    return count;
}

static void draw_bars(const struct canvas *canvas, const struct histogram *latency, double floor_y)
{
    struct bar bars[HISTOGRAM_BUCKETS * SUB_BUCKETS];
    double tallest = 0;
    size_t count = 0;

    for (unsigned bucket = 0; bucket < HISTOGRAM_BUCKETS; bucket++)
        count += bars_of(latency, bucket, &bars[count]);
    for (size_t i = 0; i < count; i++)
        tallest = fmax(tallest, bars[i].density);
    for (size_t i = 0; i < count; i++)
        if (bars[i].density > 0)
            canvas_box(canvas, bars[i].from, floor_y, bars[i].to,
                       floor_y - BAR_HEIGHT * bars[i].density / tallest, INK_LIGHT);
}

static void draw_histogram(const struct canvas *canvas, const struct row *side,
                           const struct histogram *latency, size_t row)
{
    const struct peaks found = peaks_of(latency);
    const double floor_y = 2 * (double)row + 1.4;
    struct words peaks = {"peaks:"};

    draw_bars(canvas, latency, floor_y);
    for (unsigned i = 0; i < found.count; i++) {
        canvas_label(canvas, "", "%e,%e point pt 11 lc rgb " INK_DARK,
                     log2((double)found.peaks[i].ns + 1), floor_y - BAR_HEIGHT - 0.17);
        peaks = words_of("%s%s %s (%.0f%%)", peaks.text, i ? "," : "",
                         format_ns(found.peaks[i].ns).text, 100 * found.peaks[i].share);
    }
    canvas_row_labels(canvas, 2 * row, "", peaks.text);
    canvas_row_labels(canvas, 2 * row + 1, side->side->title,
                      words_of("mean: %s%s", format_ns(latency->sum_ns / latency->count).text,
                               found.mean_misleads ? ", which describes no peak" : "")
                          .text);
}

static bool draw_latency(const struct canvas *canvas, struct subject subject)
{
    const struct members members = members_of(subject.table);
    struct histogram latencies[MAX_SIDES] = {0}, all = {0};

    for (size_t i = 0; i < members.count; i++) {
        for (size_t run = 0; run < members.rows[i]->cell->run_count; run++)
            histogram_merge(&latencies[i], &members.rows[i]->cell->runs[run]->latency);
        histogram_merge(&all, &latencies[i]);
    }
    if (all.count == 0 || all.min_ns > all.max_ns)
        return false;
    canvas_begin_rows(canvas, title_words("Latency", subject).text, 2 * members.count, 150, 330);
    set_time_tics(canvas, 'x', histogram_bucket(all.min_ns), histogram_bucket(all.max_ns) + 1, 7);
    canvas_x_title(canvas, "time per operation; logarithmic, not from zero (lower is better)");
    for (size_t i = 0; i < members.count; i++)
        if (latencies[i].count)
            draw_histogram(canvas, members.rows[i], &latencies[i], i);
    fputs("plot -1\n", canvas->script);
    return true;
}

static void draw_phases(const struct canvas *canvas, const struct run *run, double end_s)
{
    const char *const names[] = {"cold", "transient",
                                 run->never_settled ? "never settled" : "steady"};
    const char *const inks[] = {"'#d4d4d4'", INK_PALE, "'white'"};
    const double edges[] = {0, run->transient_from_s, run->steady_from_s,
                            run->bin_s * (double)run->bins};

    for (size_t i = 0; i < 3; i++) {
        if (edges[i + 1] <= edges[i])
            continue;
        fprintf(canvas->script,
                "set object rectangle from %e, graph 0 to %e, graph 1 behind fc rgb %s fs solid "
                "noborder\n",
                edges[i], edges[i + 1], inks[i]);
        /* A narrow phase is named along its length. */
        canvas_label(canvas, names[i], "%e, graph 0.05 %s tc '#444444'",
                     (edges[i] + edges[i + 1]) / 2,
                     edges[i + 1] - edges[i] < end_s / 8 ? "left rotate by 90" : "center");
    }
}

static bool draw_timeline(const struct canvas *canvas, struct subject subject)
{
    static const char *const styles[] = {"lc rgb " INK_MIDDLE " dt 2", "lc rgb " INK_DARK " dt 1",
                                         "lc '#777777' dt 3", "lc 'black' dt 4"};
    const struct members members = members_of(subject.table);
    double end_s = 0, high = 0;

    if (!members.last || members.last->cell->runs[0]->bins < 2)
        return false;
    canvas_begin(canvas, title_words("Timeline of the first run", subject).text, PLOT_HEIGHT, 120,
                 170);
    for (size_t i = 0; i < members.count; i++) {
        const struct run *run = members.rows[i]->cell->runs[0];
        const double bin_s = run->bin_s, key_y = 0.9 - 0.12 * (double)i;

        for (size_t bin = 1; bin < run->bins; bin++) {
            canvas_line(canvas, ((double)bin - 0.5) * bin_s, run->timeline[bin - 1],
                        ((double)bin + 0.5) * bin_s, run->timeline[bin],
                        words_of("lw 2 %s", styles[i % 4]).text);
            high = fmax(high, fmax(run->timeline[bin - 1], run->timeline[bin]));
        }
        end_s = fmax(end_s, run->seconds);
        fprintf(canvas->script, "set arrow from graph 1.02,%g to graph 1.08,%g nohead lw 2 %s\n",
                key_y, key_y, styles[i % 4]);
        canvas_label(canvas, members.rows[i]->side->title, "graph 1.09,%g", key_y);
    }
    draw_phases(canvas, members.last->cell->runs[0], end_s);
    canvas_x_title(canvas, "seconds");
    canvas_label(canvas, words_of("%s (higher is better)", subject.table->group->unit).text,
                 "screen 0.04, graph 0.5 center rotate by 90");
    fprintf(canvas->script, "set xrange [0:%e]\nset yrange [0:%e]\nplot -1\n", fmax(end_s, 1e-6),
            fmax(high * 1.08, 1e-9));
    return true;
}

static bool draw_heat(const struct canvas *canvas, struct subject subject)
{
    const struct row *side = members_of(subject.table).last;
    const struct heat *heat = side ? side->cell->runs[0]->heat : NULL;
    const double bin_s = side ? side->cell->runs[0]->bin_s : 0;
    double most = 10;

    if (!heat || heat->bins < 2 || heat->buckets == 0 || bin_s <= 0)
        return false;
    canvas_begin(canvas,
                 words_of("%s, %s", title_words("Latency over the first run", subject).text,
                          side->side->title)
                     .text,
                 PLOT_HEIGHT, 120, 170);
    fputs("$cells << END\n0 0 0 0 1\n", canvas->script);
    for (size_t i = 0; i < heat->bins * heat->buckets; i++) {
        const size_t bin = i / heat->buckets, bucket = i % heat->buckets;
        const double count = (double)heat->counts[bin][bucket];

        if (count > 0)
            fprintf(canvas->script, "%e %g %e 0.5 %g\n", ((double)bin + 0.5) * bin_s,
                    (double)(heat->first_bucket + bucket) + 0.5, bin_s / 2, count);
        most = fmax(most, count);
    }
    fputs("END\n", canvas->script);
    set_time_tics(canvas, 'y', heat->first_bucket, heat->first_bucket + heat->buckets, 8);
    canvas_x_title(canvas, "seconds");
    canvas_label(canvas, "logarithmic (lower is better)",
                 "screen 0.04, graph 0.5 center rotate by 90");
    fprintf(canvas->script,
            "unset grid\nset xrange [0:%e]\nset logscale cb\nset cbrange [1:%e]\nset cblabel "
            "'operations'\n"
            "set palette defined (0 " INK_LIGHT ", 1 " INK_DARK ") maxcolors 16\n"
            "plot $cells using 1:2:3:4:5 with boxxyerror fs solid noborder lc palette\n",
            bin_s * (double)heat->bins, most);
    return true;
}

const struct chart group_charts[] = {
    {"throughput",
     "Boxes span the middle half of the runs, and whiskers all. Under each is the mean with its "
     "95% interval.",
     draw_throughput},
    {"latency",
     "A bar's area is its share of the operations in all runs. Triangles mark the peaks.",
     draw_latency},
    {"timeline", "The phases are those of the last side. Each side's turns are laid end to end.",
     draw_timeline},
    {"heat", "Darker cells hold more operations.", draw_heat},
    {0},
};
