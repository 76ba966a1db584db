/* The results for a terminal and for a spreadsheet. */
#include "base/text.h"
#include "workloads/report/escape.h"
#include "workloads/report/publish.h"
#include "workloads/report/remarks.h"
#include "workloads/report/words.h"

#include <errno.h>
#include <math.h>

static void print_caveat(FILE *out, const char *text)
{
    put_line(out, words_of("Note: %s", text).text);
}

static void print_group(const struct cell *group, FILE *out)
{
    const char *cache = group->parameters.cache;

    fputc('\n', out);
    put_line(
        out,
        words_of("%s%s%s", group_words(group).text, *cache ? ", cache state " : "", cache).text);
    for (const struct cell *cell = group; cell; cell = cell->next_in_group) {
        const double predicted = cell->comparisons->predicted_cost;
        struct words change = change_against_words(cell);

        if (cell->comparison_count && !isnan(predicted))
            change = words_of("%s; estimated %.0f%%", change.text, 100 * predicted);
        put_line(out, words_of("  %-13s %21s %3zu runs  %s", variant_words(cell).text,
                               mean_words(cell).text, cell->run_count, change.text)
                          .text);
    }
}

int report_write_summary(const struct experiment *experiment, FILE *out)
{
    const struct words answer = answer_to(experiment);

    if (*answer.text) {
        put_line(out, answer.text);
        fputc('\n', out);
    }
    each_finding(experiment, put_line, out);
    for (const struct cell *cell = experiment->cells; cell->workload; cell++)
        if (cell->group == cell)
            print_group(cell, out);
    fputs("\nA cost is the share of throughput lost. Brackets and ± give the 95% interval. An "
          "estimate is\nthe encrypted mount's own, made without the plain runs.\n",
          out);
    each_caveat(experiment, print_caveat, out);
    return ferror(out) ? -EIO : 0;
}

static void put_number(FILE *out, double number, bool is_known)
{
    fputc(',', out);
    if (is_known)
        fprintf(out, "%.9g", number);
}

static void put_run(const struct cell *cell, size_t index, FILE *out)
{
    const char *const texts[] = {cell->workload, cell->label,  cell->target.name,
                                 cell->variant,  cell->cipher, cell->unit};
    const struct run *run = cell->runs[index];

    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        put_text(out, TO_CSV, texts[i]);
        fputc(',', out);
    }
    fprintf(out, "%s,%zu,%.9g,%.9g", cell->target.is_modelled ? "true" : "false", index + 1,
            run->figure, cell->sample.mean);
    put_number(out, cell->ci95.low, cell->run_count > 1);
    put_number(out, cell->ci95.high, cell->run_count > 1);
    put_number(out, run->mount.predicted_cost, !isnan(run->mount.predicted_cost));
    fputc(',', out);
    put_text(out, TO_CSV, run->phase);
    fprintf(out, ",%s\r\n", run->disturbances.count ? "true" : "false");
}

int report_write_csv(const struct experiment *experiment, FILE *out)
{
    fputs("workload,label,target,variant,cipher,unit,modelled,run,value,mean,ci95_low,ci95_high,"
          "predicted_cost,phase,disturbed\r\n",
          out);
    for (const struct cell *cell = experiment->cells; cell->workload; cell++)
        for (size_t i = 0; i < cell->run_count; i++)
            put_run(cell, i, out);
    return ferror(out) ? -EIO : 0;
}
