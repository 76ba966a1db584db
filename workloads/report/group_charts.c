/* The charts of one workload on one target. */
#include "base/units.h"
#include "prof/peaks.h"
#include "workloads/report/canvas.h"

#include <math.h>
#include <sys/param.h>

#define MAX_MEMBERS 8
#define PLOT_HEIGHT 170

struct members {
    size_t count;
    const json_t *cells[MAX_MEMBERS];
};

static struct members members_of(const json_t *results, const json_t *group)
{
    struct members members = {0};

    for (size_t i = 0; i < count_at(results, "cells") && members.count < MAX_MEMBERS; i++)
        if (are_of_one_group(group, item_at(results, "cells", i)) &&
            count_at(item_at(results, "cells", i), "runs"))
            members.cells[members.count++] = item_at(results, "cells", i);
    return members;
}

static void draw_box(const struct canvas *canvas, const json_t *cell, size_t row, double *high)
{
    double values[MAX_RUNS];
    const size_t count = numbers_at(cell, "runs", values, MAX_RUNS);
    const double y = (double)row - 0.1, median = quantile(values, count, 0.5);

    canvas_line(canvas, values[0], y, quantile(values, count, 0.25), y, "lc '#555555'");
    canvas_line(canvas, quantile(values, count, 0.75), y, values[count - 1], y, "lc '#555555'");
    canvas_box(canvas, quantile(values, count, 0.25), y - 0.24, quantile(values, count, 0.75),
               y + 0.24, INK_LIGHT);
    canvas_line(canvas, median, y - 0.24, median, y + 0.24, "lw 2 lc rgb " INK_DARK);
    canvas_line(canvas, fmax(number_in(cell, "ci95", 0), 0), y + 0.4, number_in(cell, "ci95", 1),
                y + 0.4, "lw 2 lc rgb " INK_MIDDLE);
    canvas_label(canvas, "", "%e,%e point pt 13 ps 0.7 lc rgb " INK_MIDDLE, number_at(cell, "mean"),
                 y + 0.4);
    *high = fmax(*high, fmax(values[count - 1], number_in(cell, "ci95", 1)));
}

/* 1, 2 or 5 times a power of ten, giving at most six steps. */
static double tic_step(double high)
{
    const double power = pow(10, floor(log10(high / 6)));

    return power * (high <= 12 * power ? 2 : high <= 30 * power ? 5 : 10);
}

static bool draw_throughput(const struct canvas *canvas, const json_t *results, const json_t *group)
{
    const struct members members = members_of(results, group);
    double high = 0;

    if (members.count == 0)
        return false;
    canvas_begin_rows(canvas, words_of("Throughput: %s", group_words(group).text).text,
                      members.count, 120, 330);
    canvas_x_title(canvas, words_of("%s (higher is better)", text_at(group, "unit")).text);
    for (size_t row = 0; row < members.count; row++) {
        const json_t *cell = members.cells[row], *comparison = comparison_of(results, cell);

        draw_box(canvas, cell, row, &high);
        canvas_row_labels(canvas, row, variant_words(cell).text,
                          words_of("%s%s%s", mean_words(cell).text, comparison ? "; " : "",
                                   comparison ? change_words(comparison).text : "")
                              .text);
    }
    fprintf(canvas->script, "set xrange [0:%e]\nset xtics %e\nplot -1\n", high * 1.04,
            tic_step(high));
    return true;
}

static uint64_t count_of(const json_t *value)
{
    return (uint64_t)MAX(json_integer_value(value), 0);
}

static struct histogram latency_of(const json_t *cell)
{
    struct histogram all = {0};

    for (size_t i = 0; i < count_at(cell, "trials"); i++) {
        const json_t *latency = json_object_get(item_at(cell, "trials", i), "latency");
        struct histogram one = {count_of(json_object_get(latency, "count")),
                                count_of(json_object_get(latency, "sum_ns")),
                                count_of(json_object_get(latency, "min_ns")),
                                count_of(json_object_get(latency, "max_ns")),
                                {0}};

        for (size_t bucket = 0; bucket < HISTOGRAM_BUCKETS; bucket++)
            one.buckets[bucket] = count_of(item_at(latency, "buckets", bucket));
        histogram_merge(&all, &one);
    }
    return all;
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

static void draw_histogram(const struct canvas *canvas, const json_t *cell,
                           const struct histogram *latency, size_t row)
{
    const struct peaks found = peaks_of(latency);
    const double floor_y = 2 * (double)row + 1.4;
    struct words peaks = {"peaks:"};

    for (unsigned bucket = 0; bucket < HISTOGRAM_BUCKETS; bucket++)
        if (latency->buckets[bucket])
            canvas_box(canvas, bucket, floor_y, bucket + 1,
                       floor_y -
                           1.6 * fmin((double)latency->buckets[bucket] / (double)latency->count, 1),
                       INK_LIGHT);
    for (unsigned i = 0; i < found.count; i++) {
        const unsigned bucket = histogram_bucket(found.peaks[i].ns);

        canvas_label(canvas, "", "%e,%e point pt 11 lc rgb " INK_DARK, bucket + 0.5,
                     floor_y -
                         1.6 * fmin((double)latency->buckets[bucket] / (double)latency->count, 1) -
                         0.17);
        peaks = words_of("%s%s %s (%.0f%%)", peaks.text, i ? "," : "",
                         format_ns(found.peaks[i].ns).text, 100 * found.peaks[i].share);
    }
    canvas_row_labels(canvas, 2 * row, "", peaks.text);
    canvas_row_labels(canvas, 2 * row + 1, variant_words(cell).text,
                      words_of("mean: %s%s", format_ns(latency->sum_ns / latency->count).text,
                               found.mean_misleads ? ", which describes no peak" : "")
                          .text);
}

static bool draw_latency(const struct canvas *canvas, const json_t *results, const json_t *group)
{
    const struct members members = members_of(results, group);
    struct histogram latencies[MAX_MEMBERS], all = {0};

    for (size_t i = 0; i < members.count; i++) {
        latencies[i] = latency_of(members.cells[i]);
        histogram_merge(&all, &latencies[i]);
    }
    if (all.count == 0 || all.min_ns > all.max_ns)
        return false;
    canvas_begin_rows(canvas, words_of("Latency: %s", group_words(group).text).text,
                      2 * members.count, 120, 330);
    set_time_tics(canvas, 'x', histogram_bucket(all.min_ns), histogram_bucket(all.max_ns) + 1, 7);
    canvas_x_title(canvas, "time per operation; logarithmic, not from zero (lower is better)");
    for (size_t i = 0; i < members.count; i++)
        if (latencies[i].count)
            draw_histogram(canvas, members.cells[i], &latencies[i], i);
    fputs("plot -1\n", canvas->script);
    return true;
}

static void draw_phases(const struct canvas *canvas, const json_t *trial, double end_s)
{
    static const char *const names[] = {"cold", "transient", "steady"}, *const inks[] = {
                                                                            "'#d4d4d4'", INK_PALE,
                                                                            "'white'"};
    const double edges[] = {0, number_at(trial, "transient_from_s"),
                            number_at(trial, "steady_from_s"),
                            number_at(trial, "bin_s") * (double)count_at(trial, "timeline")};

    for (size_t i = 0; i < 3; i++) {
        if (edges[i + 1] <= edges[i])
            continue;
        fprintf(canvas->script,
                "set object rectangle from %e, graph 0 to %e, graph 1 behind fc rgb %s fs solid "
                "noborder\n",
                edges[i], edges[i + 1], inks[i]);
        /* A narrow phase is named along its length. */
        canvas_label(canvas, i < 2 || is_true_at(trial, "settled") ? names[i] : "never settled",
                     "%e, graph 0.05 %s tc '#444444'", (edges[i] + edges[i + 1]) / 2,
                     edges[i + 1] - edges[i] < end_s / 8 ? "left rotate by 90" : "center");
    }
}

static bool draw_timeline(const struct canvas *canvas, const json_t *results, const json_t *group)
{
    static const char *const styles[] = {"lc rgb " INK_MIDDLE " dt 2", "lc rgb " INK_DARK " dt 1",
                                         "lc '#777777' dt 3", "lc 'black' dt 4"};
    const struct members members = members_of(results, group);
    const json_t *last =
        members.count ? item_at(members.cells[members.count - 1], "trials", 0) : NULL;
    double end_s = 0, high = 0;

    if (count_at(last, "timeline") < 2)
        return false;
    canvas_begin(canvas, words_of("Timeline of the first run: %s", group_words(group).text).text,
                 PLOT_HEIGHT, 120, 170);
    for (size_t i = 0; i < members.count; i++) {
        const json_t *trial = item_at(members.cells[i], "trials", 0);
        const double bin_s = number_at(trial, "bin_s");

        for (size_t bin = 1; bin < count_at(trial, "timeline"); bin++) {
            canvas_line(canvas, ((double)bin - 0.5) * bin_s, number_in(trial, "timeline", bin - 1),
                        ((double)bin + 0.5) * bin_s, number_in(trial, "timeline", bin),
                        words_of("lw 2 %s", styles[i % 4]).text);
            high = fmax(high, fmax(number_in(trial, "timeline", bin - 1),
                                   number_in(trial, "timeline", bin)));
        }
        end_s = fmax(end_s, number_at(trial, "seconds"));
        fprintf(canvas->script, "set arrow from graph 1.02,%g to graph 1.08,%g nohead lw 2 %s\n",
                0.9 - 0.12 * (double)i, 0.9 - 0.12 * (double)i, styles[i % 4]);
        canvas_label(canvas, variant_words(members.cells[i]).text, "graph 1.09,%g",
                     0.9 - 0.12 * (double)i);
    }
    draw_phases(canvas, last, end_s);
    canvas_x_title(canvas, "seconds");
    canvas_label(canvas, words_of("%s (higher is better)", text_at(group, "unit")).text,
                 "screen 0.04, graph 0.5 center rotate by 90");
    fprintf(canvas->script, "set xrange [0:%e]\nset yrange [0:%e]\nplot -1\n", fmax(end_s, 1e-6),
            fmax(high * 1.08, 1e-9));
    return true;
}

static bool draw_heat(const struct canvas *canvas, const json_t *results, const json_t *group)
{
    const struct members members = members_of(results, group);
    const json_t *cell = members.count ? members.cells[members.count - 1] : NULL;
    const json_t *trial = item_at(cell, "trials", 0), *heat = json_object_get(trial, "heat");
    const unsigned first =
        (unsigned)MIN(count_of(json_object_get(heat, "first_bucket")), HISTOGRAM_BUCKETS - 1U);
    const size_t buckets =
        MIN(json_array_size(item_at(heat, "bins", 0)), HISTOGRAM_BUCKETS - first);
    const double bin_s = number_at(trial, "bin_s");
    double most = 10;

    if (count_at(heat, "bins") < 2 || buckets == 0 || bin_s <= 0)
        return false;
    canvas_begin(canvas,
                 words_of("Latency over the first run: %s, %s", group_words(group).text,
                          variant_words(cell).text)
                     .text,
                 PLOT_HEIGHT, 120, 170);
    fputs("$cells << END\n0 0 0 0 1\n", canvas->script);
    for (size_t i = 0; i < count_at(heat, "bins") * buckets; i++) {
        const size_t bin = i / buckets, bucket = i % buckets;
        const double count = (double)count_of(json_array_get(item_at(heat, "bins", bin), bucket));

        if (count > 0)
            fprintf(canvas->script, "%e %g %e 0.5 %g\n", ((double)bin + 0.5) * bin_s,
                    (double)(first + bucket) + 0.5, bin_s / 2, count);
        most = fmax(most, count);
    }
    fputs("END\n", canvas->script);
    set_time_tics(canvas, 'y', first, first + (unsigned)buckets, 8);
    canvas_x_title(canvas, "seconds");
    canvas_label(canvas, "logarithmic (lower is better)",
                 "screen 0.04, graph 0.5 center rotate by 90");
    fprintf(canvas->script,
            "unset grid\nset xrange [0:%e]\nset logscale cb\nset cbrange [1:%e]\nset cblabel "
            "'operations'\n"
            "set palette defined (0 " INK_LIGHT ", 1 " INK_DARK ") maxcolors 16\n"
            "plot $cells using 1:2:3:4:5 with boxxyerror fs solid noborder lc palette\n",
            bin_s * (double)count_at(heat, "bins"), most);
    return true;
}

const struct chart group_charts[] = {
    {"throughput",
     "Boxes span the middle half of the runs, and whiskers all. Under each is the mean with its "
     "95% interval.",
     draw_throughput},
    {"latency",
     "Bars give each bucket's share of the operations in all runs. Triangles mark the peaks.",
     draw_latency},
    {"timeline",
     "The phases are those of the last variant. A line that ends early was followed by a flush.",
     draw_timeline},
    {"heat", "Darker cells hold more operations.", draw_heat},
    {0},
};
