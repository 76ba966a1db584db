#include "workloads/report/choice_page.h"

#include "workloads/report/choice.h"
#include "workloads/report/escape.h"

#include <math.h>
#include <stdlib.h>

/* A gain of more than this many percent runs off the chart, and has only its figure. */
#define LOWEST_DRAWN (-100.0)

static void draw_standing(const struct canvas *canvas, const struct ranking *ranking, size_t index,
                          size_t row)
{
    const struct standing *at = &ranking->places[index];
    const char *place = place_word(ranking, index);
    const double y = (double)row;

    canvas_row_labels(canvas, row, at->cell->variant,
                      isnan(at->cost) ? "no verdict"
                                      : words_of("%s%s%s", cost_words(at->cost, at->ci95).text,
                                                 *place ? ", " : "", place)
                                            .text);
    if (isnan(at->cost))
        return;
    canvas_box(canvas, 0, y - 0.32, fmax(100 * at->cost, LOWEST_DRAWN), y + 0.32, INK_LIGHT);
    canvas_line(canvas, fmax(100 * at->ci95.low, LOWEST_DRAWN), y,
                fmax(100 * at->ci95.high, LOWEST_DRAWN), y, "lw 2 lc rgb " INK_DARK);
}

static bool draw_choice(const struct canvas *canvas, struct subject subject)
{
    const struct experiment *experiment = subject.experiment;
    size_t row = 0, longest = 0;
    double low = 0;

    if (experiment->cost_count == 0)
        return false;
    for (size_t i = 0; i < experiment->cost_count; i++) {
        const struct comparison *comparison = experiment->comparisons[i];

        low = fmin(low, 100 * comparison->paired.ci95.low);
        longest = strlen(comparison->side->variant) > longest ? strlen(comparison->side->variant)
                                                              : longest;
    }
    canvas_begin_rows(canvas, "What each scheme costs",
                      experiment->cost_count + group_count_of(experiment), longest > 16 ? 330 : 140,
                      190);
    fprintf(canvas->script, "set xrange [%e:100]\nset format x '%%g%%%%'\n",
            fmax(low, LOWEST_DRAWN));
    canvas_x_title(canvas,
                   "throughput lost against the same place without the scheme (lower is better)");
    for (const struct cell *group = experiment->cells; group->workload; group++) {
        const struct ranking ranking = ranking_in(group);

        if (group->group != group)
            continue;
        canvas_label(canvas, shortened(label_of(group), 80).text,
                     "screen 0.01, first %zu left font 'sans bold,12'", row++);
        for (size_t i = 0; i < ranking.count; i++)
            draw_standing(canvas, &ranking, i, row++);
    }
    fputs("plot -1\n", canvas->script);
    return true;
}

const struct chart choice_charts[] = {
    {"choice", "A bar is a scheme's cost, and the line on it is the 95% interval.", draw_choice},
    {0},
};

static void put_cost_row(const struct ranking *ranking, size_t index, FILE *out)
{
    const struct comparison *at = ranking->places[index].cell->comparisons;

    fputs("<tr>", out);
    put_element(out, "th", index ? "" : label_of(at->side));
    put_element(out, "td", at->side->variant);
    put_element(out, "td",
                words_of("%s of %s %s", figure_words(at->side->throughput).text,
                         figure_words(at->baseline->throughput).text, at->side->unit)
                    .text);
    put_element(out, "td",
                at->doubt ? "no verdict" : cost_words(at->paired.cost, at->paired.ci95).text);
    put_element(out, "td", measure_words(at->ratios[MEASURE_P99]).text);
    put_element(out, "td", measure_words(at->ratios[MEASURE_CPU]).text);
    put_element(out, "td", place_word(ranking, index));
}

static void put_costs(const struct experiment *experiment, FILE *out)
{
    fputs("<table>\n<tr><th>workload<th>scheme<th>throughput<th>cost<th>p99<th>cpu<th>\n", out);
    for (const struct cell *group = experiment->cells; group->workload; group++) {
        const struct ranking ranking = ranking_in(group);

        for (size_t i = 0; group->group == group && i < ranking.count; i++)
            put_cost_row(&ranking, i, out);
    }
    fputs("</table>\n", out);
    put_element(out, "p", choice_legend);
}

static void put_protections(const struct experiment *experiment, FILE *out)
{
    fputs("<h2>What each scheme protects</h2>\n<p>The cheapest need not be the best. This is what "
          "each one keeps from someone who has the disk but not the key. Integrity means that a "
          "changed block of a file gives an error, and not other data.</p>\n<table>\n"
          "<tr><th>scheme<th>contents<th>names<th>sizes and times<th>integrity<th>what it is\n",
          out);
    for (const struct cell *cell = experiment->cells; cell; cell = cell->next_in_group) {
        const struct scheme *scheme = newly_named_scheme(cell);

        if (!scheme)
            continue;
        fprintf(out, "<tr><th>%s<td>hidden<td>%s<td>%s<td>%s", scheme->name,
                scheme->protection.hides_names ? "hidden" : "visible",
                scheme->protection.hides_sizes ? "hidden" : "visible",
                scheme->protection.detects_changes ? "checked" : "none");
        put_element(out, "td", scheme_words(scheme, cell).text);
    }
    fputs("</table>\n", out);
}

void put_choice(const struct experiment *experiment, FILE *out)
{
    const struct tuning tuning = tuning_of(experiment);
    char *advice = advice_for(&tuning);

    put_costs(experiment, out);
    if (tuning.best.cell)
        put_element(out, "p", tuning_words(&tuning).text);
    if (advice)
        put_element(out, "pre", advice);
    free(advice);
    if (*loop_words(experiment).text)
        put_element(out, "p", loop_words(experiment).text);
    put_protections(experiment, out);
}
