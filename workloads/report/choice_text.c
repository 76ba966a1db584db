/* A choice between schemes, for a terminal of 80 columns. */
#include "base/text.h"
#include "workloads/experiment/environment.h"
#include "workloads/report/choice.h"
#include "workloads/report/escape.h"
#include "workloads/report/publish.h"
#include "workloads/report/remarks.h"

#include <stdlib.h>
#include <sys/param.h>

#define COLUMNS 80

enum column {
    WORKLOAD,
    SCHEME,
    COST,
    P99,
    CPU,
    PLACE,
    COLUMN_COUNT
};

struct row {
    struct words cells[COLUMN_COUNT];
};

struct table {
    FILE *out; /* NULL while the widths are being found */
    size_t widths[COLUMN_COUNT];
};

/* A name that is too wide for its column gets a line of its own. */
static void put_row(struct table *table, const struct row *row)
{
    struct words line = {""};
    int end = 0;

    for (enum column column = 0; column < COLUMN_COUNT; column++) {
        const char *text = row->cells[column].text;

        if (!table->out) {
            table->widths[column] = MAX(table->widths[column], strlen(text));
            continue;
        }
        if (*text)
            line = words_of("%-*s%s", end, line.text, text);
        if (strlen(text) > table->widths[column]) {
            put_line(table->out, line.text);
            line.text[0] = '\0';
        }
        end += (int)table->widths[column] + 1;
    }
    if (table->out)
        put_line(table->out, line.text);
}

static void put_rows(struct table *table, const struct experiment *experiment)
{
    put_row(table, &(struct row){{{"workload"}, {"scheme"}, {"cost"}, {"p99"}, {"cpu"}}});
    for (const struct cell *group = experiment->cells; group->workload; group++) {
        const struct ranking ranking =
            group->group == group ? ranking_in(group) : (struct ranking){0};

        for (size_t i = 0; i < ranking.count; i++) {
            const struct comparison *at = ranking.places[i].cell->comparisons;

            put_row(table, &(struct row){{shortened(i ? "" : label_of(group), COLUMNS - 1),
                                          shortened(at->side->variant, COLUMNS - 4),
                                          at->doubt ? words_of("no verdict")
                                                    : cost_words(at->paired.cost, at->paired.ci95),
                                          measure_words(at->ratios[MEASURE_P99]),
                                          measure_words(at->ratios[MEASURE_CPU]),
                                          words_of("%s", place_word(&ranking, i))}});
        }
    }
}

static void put_table(const struct experiment *experiment, FILE *out)
{
    struct table table = {0};
    size_t *widths = table.widths, figures = 0;

    put_rows(&table, experiment);
    for (enum column column = COST; column < COLUMN_COUNT; column++)
        figures += widths[column] + 1;
    if (widths[WORKLOAD] + 1 + widths[SCHEME] + figures > COLUMNS)
        widths[WORKLOAD] = 1;
    widths[SCHEME] = MIN(widths[SCHEME], COLUMNS - MIN(figures + 2, COLUMNS - 1U));
    table.out = out;
    put_rows(&table, experiment);
}

static void put_sentences(FILE *out, const char *text)
{
    put_paragraph_within(out, COLUMNS, "", text);
}

static void put_note(FILE *out, const char *text)
{
    put_paragraph_within(out, COLUMNS, "Note:", text);
}

static void put_apart(FILE *out, const char *text)
{
    if (*text)
        fputc('\n', out);
    put_sentences(out, text);
}

static void put_tuning(const struct experiment *experiment, FILE *out)
{
    const struct tuning tuning = tuning_of(experiment);
    char *advice = advice_for(&tuning);

    put_apart(out, tuning_words(&tuning).text);
    if (advice)
        fprintf(out, "\n%s", advice);
    free(advice);
}

static void put_protections(const struct experiment *experiment, FILE *out)
{
    put_apart(out,
              "The cheapest need not be the best. All of them hide the contents of files, and:");
    for (const struct cell *cell = experiment->cells; cell; cell = cell->next_in_group) {
        const struct scheme *scheme = newly_named_scheme(cell);

        if (scheme)
            put_paragraph_within(
                out, COLUMNS, words_of("%-10s", scheme->name).text,
                words_of("%s, and %s changed contents. %s",
                         scheme->protection.hides_sizes   ? "hides names and sizes"
                         : scheme->protection.hides_names ? "hides names"
                                                          : "shows names",
                         scheme->protection.detects_changes ? "detects" : "does not detect",
                         scheme_words(scheme, cell).text)
                    .text);
    }
}

int report_write_choice(const struct experiment *experiment, FILE *out)
{
    const char *stack =
        fact_text(experiment, words_of("under %s", experiment->cells->target.name).text);

    put_sentences(out, choice_words(experiment).text);
    fputc('\n', out);
    put_table(experiment, out);
    put_tuning(experiment, out);
    if (experiment->plan.figure_names.count)
        report_print_measures(experiment, out);
    put_apart(out, choice_legend);
    put_protections(experiment, out);
    put_apart(out, loop_words(experiment).text);
    put_apart(out,
              words_of("%s %s In each layout, a test file showed that each scheme did encrypt.",
                       layout_words(experiment).text, fact_text(experiment, CACHE_FACT))
                  .text);
    if (*stack)
        put_sentences(out, words_of("Under the directory: %s.", stack).text);
    each_caveat(experiment, put_note, out);
    put_sentences(out, gate_words(experiment).text);
    return ferror(out) ? -EIO : 0;
}
