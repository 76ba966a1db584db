/* The results of a timed plan on one screen, as measfs cost and measfs compare print them. */
#include "prof/below/stack.h"
#include "prof/report/report.h"
#include "workloads/experiment/environment.h"
#include "workloads/report/escape.h"
#include "workloads/report/publish.h"
#include "workloads/report/remarks.h"

#include <sys/param.h>

static int label_width(const struct experiment *experiment)
{
    size_t width = strlen("workload");

    for (const struct cell *cell = experiment->cells; cell->workload; cell++)
        width = MAX(width, strlen(cell->label));
    return (int)width;
}

static void print_headline(const struct experiment *experiment, FILE *out)
{
    const struct target *target = &experiment->cells->target;
    size_t count;
    const struct comparison *worst = dearest_on(experiment, target->name, &count);

    if (!worst) {
        put_paragraph(out, "",
                      "There is no verdict on this command. The note at the end says why.");
        return;
    }
    put_paragraph(out, "",
                  words_of("%s%s, the cost of %s %s: it takes %s%s of the throughput of plain "
                           "files in measfs%s%s.",
                           target->is_modelled ? "On the modelled " : "On this disk",
                           target->is_modelled ? target->name : "", worst->side->cipher,
                           exposure_words(exposure_of(worst)), up_to(experiment, worst),
                           cost_words(worst->paired.cost, worst->paired.ci95).text,
                           count > 1 ? words_of(", for %s", worst->side->label).text : "",
                           reason_of(worst).text)
                      .text);
}

/* The third and the last cell are about the native side. */
static void print_cost_row(const struct experiment *experiment, const char *const cells[9],
                           FILE *out)
{
    const bool has_native = !experiment->cells->target.is_modelled;

    put_line(out, words_of("%-*s %-6s %s%7s %9s  %-19s %-8s %s", label_width(experiment), cells[0],
                           cells[1], has_native ? words_of("%7s ", cells[2]).text : "", cells[3],
                           cells[4], cells[5], cells[6],
                           has_native ? words_of("%-8s %s", cells[7], cells[8]).text : cells[7])
                      .text);
}

static void print_costs(const struct experiment *experiment, FILE *out)
{
    print_cost_row(experiment,
                   (const char *[]){"workload", "unit", "native", "plain", "encrypted",
                                    "cost against plain", "verdict", "mostly", "against native"},
                   out);
    for (const struct cell *cell = experiment->cells; cell->workload; cell++) {
        const struct comparison *plain = cell->comparisons, *native;

        if (!cell->comparison_count)
            continue;
        native = &cell->comparisons[cell->comparison_count - 1];
        print_cost_row(
            experiment,
            (const char *[]){
                cell->label, cell->unit, figure_words(native->baseline->throughput).text,
                figure_words(plain->baseline->throughput).text, figure_words(cell->throughput).text,
                cost_words(plain->paired.cost, plain->paired.ci95).text, verdict_word(plain),
                *reason_of(plain).text ? cost_part_name(largest_share(plain->shares)) : "-",
                cost_words(native->paired.cost, native->paired.ci95).text},
            out);
    }
}

static void print_method(const struct experiment *experiment, FILE *out)
{
    const struct plan *plan = &experiment->plan;
    const struct cell *first = experiment->cells;
    const bool has_places = plan->sides.count && !plan->sides_are_commands;

    put_paragraph(
        out, "",
        words_of("A cost is the share of throughput that is lost, with its 95%% interval. %s "
                 "%s%s",
                 layout_words(experiment).text,
                 plan->has_score ? "The throughput is the command's own score. "
                 : strcmp(first->parameters.sync, "none") == 0
                     ? ""
                     : "Each paid for flushing what it wrote. ",
                 fact_text(experiment, CACHE_FACT))
            .text);
    for (const struct cell *cell = first; cell; cell = has_places ? cell->next_in_group : NULL)
        put_paragraph(out, "",
                      words_of("Under %s: %s.", has_places ? cell->variant : "the directory",
                               stack_words_under(cell->runs[0]->directory).text)
                          .text);
}

static void print_note(FILE *out, const char *text)
{
    put_paragraph(out, "Note:", text);
}

int report_write_costs(const struct experiment *experiment, FILE *out)
{
    const struct cell *encrypted = experiment->comparisons[0]->side;

    print_headline(experiment, out);
    fputc('\n', out);
    print_costs(experiment, out);
    report_print_measures(experiment, out);
    fputc('\n', out);
    print_method(experiment, out);
    if (strstr(encrypted->cipher, "gcm"))
        put_line(
            out,
            words_of("GCM was run by the library %s.", encrypted->runs[0]->mount.gcm_library).text);
    put_paragraph(out, "",
                  words_of("%s\"Mostly\" is estimated from the mount's own timings: the cipher's "
                           "work, the format's extra I/O, or metadata, which is headers and keys.",
                           encrypted->target.is_modelled
                               ? ""
                               : "Native is the directory itself, so the last column is what "
                                 "adopting measfs costs in all, FUSE included. ")
                      .text);
    each_caveat(experiment, print_note, out);
    put_paragraph(out, "", gate_words(experiment).text);
    return ferror(out) ? -EIO : 0;
}

int report_write_sides(const struct experiment *experiment, FILE *out)
{
    const int width = label_width(experiment);
    const char *baseline = experiment->cells->variant;
    int name_width = (int)strlen("side");

    for (const struct cell *cell = experiment->cells; cell; cell = cell->next_in_group)
        name_width = MAX(name_width, (int)strlen(cell->variant));
    put_line(out, words_of("%-*s  %-*s %16s  %6s  cost against %s", width, "workload", name_width,
                           "side", "throughput", "ratio", baseline)
                      .text);
    for (const struct cell *cell = experiment->cells; cell->workload; cell++) {
        const struct paired_cost *paired = &cell->comparisons->paired;
        const struct words rest =
            cell->comparison_count && cell->comparisons->doubt
                ? words_of("%-6s  no verdict", cell->unit)
            : cell->comparison_count
                ? words_of("%-6s  %5sx  %s: %s", cell->unit, ratio_words(1 - paired->cost).text,
                           cost_words(paired->cost, paired->ci95).text,
                           verdict_word(cell->comparisons))
                : words_of("%s", cell->unit);

        put_line(out,
                 words_of("%-*s  %-*s %9s %s", width, cell->group == cell ? cell->label : "",
                          name_width, cell->variant, figure_words(cell->throughput).text, rest.text)
                     .text);
    }
    report_print_measures(experiment, out);
    fputc('\n', out);
    print_method(experiment, out);
    each_caveat(experiment, print_note, out);
    put_paragraph(out, "", gate_words(experiment).text);
    return ferror(out) ? -EIO : 0;
}
