/* The comparisons as one table, for a pull request. */
#include "workloads/report/choice.h"
#include "workloads/report/escape.h"
#include "workloads/report/publish.h"
#include "workloads/report/remarks.h"

#include <errno.h>

static void put_cell(FILE *out, const char *text)
{
    fputc(' ', out);
    put_text(out, TO_MARKDOWN, text);
    fputs(" |", out);
}

static void put_remark(FILE *out, const char *text)
{
    fputs("\nNote: ", out);
    put_text(out, TO_MARKDOWN, text);
    fputc('\n', out);
}

static void put_row(const struct experiment *experiment, const struct comparison *comparison,
                    FILE *out)
{
    const struct cell *side = comparison->side;

    fputc('|', out);
    put_cell(out, group_words(side).text);
    put_cell(out, variant_words(side).text);
    put_cell(out, comparison->baseline->variant);
    put_cell(out, words_of("%s against %s %s", figure_words(side->throughput).text,
                           figure_words(comparison->baseline->throughput).text, side->unit)
                      .text);
    put_cell(out, cost_words(comparison->paired.cost, comparison->paired.ci95).text);
    put_cell(out, verdict_word(comparison));
    for (enum measure measure = 0; measure < MEASURES; measure++)
        if (has_measure(experiment, measure))
            put_cell(out, measure_words(comparison->ratios[measure]).text);
    fputc('\n', out);
}

int report_write_markdown(const struct experiment *experiment, FILE *out)
{
    const struct words gate = gate_words(experiment);

    if (*gate.text)
        fprintf(out, "**%s**\n\n", gate.text);
    if (experiment->plan.schemes.count) {
        put_text(out, TO_MARKDOWN, choice_words(experiment).text);
        fputs("\n\n", out);
    }
    fputs("| workload | side | baseline | throughput | cost | verdict |", out);
    for (enum measure measure = 0; measure < MEASURES; measure++)
        if (has_measure(experiment, measure))
            put_cell(out, measure_name(&experiment->plan, measure));
    fputs("\n|---|---|---|---|---|---|", out);
    for (enum measure measure = 0; measure < MEASURES; measure++)
        fputs(has_measure(experiment, measure) ? "---|" : "", out);
    fputc('\n', out);
    for (size_t i = 0; i < experiment->comparison_count; i++)
        put_row(experiment, experiment->comparisons[i], out);
    fprintf(
        out,
        "\nA cost is the share of the baseline's throughput that is lost, and brackets hold 95%% "
        "intervals. %s %s\n",
        layout_words(experiment).text, measures_legend);
    if (*loop_words(experiment).text)
        put_remark(out, loop_words(experiment).text);
    each_caveat(experiment, put_remark, out);
    return ferror(out) ? -EIO : 0;
}
