/* The results for a terminal and for a spreadsheet. */
#include "base/text.h"
#include "workloads/experiment/environment.h"
#include "workloads/report/escape.h"
#include "workloads/report/publish.h"
#include "workloads/report/remarks.h"
#include "workloads/report/words.h"

#include <errno.h>
#include <math.h>
#include <sys/param.h>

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

/* The widest ratio, such as "1.40 (1.31-1.50)", and a gap. */
#define MEASURE_COLUMNS 18

/* It has only what sets the row apart from others. */
static struct words measures_row_name(const struct experiment *experiment,
                                      const struct comparison *comparison)
{
    const struct plan *plan = &experiment->plan;
    const struct cell *cell = comparison->side;
    const bool is_only_side = plan->is_timed && !plan->sides.count && plan->ciphers.count == 1 &&
                              comparison->prices_encryption;

    return words_of("%s%s%s",
                    plan->targets.count == 1 ? shortened(label_of(cell), 60).text
                                             : group_words(cell).text,
                    is_only_side ? "" : ", ", is_only_side ? "" : variant_words(cell).text);
}

/* Without a comparison, it is the table's head. */
static void print_measures_row(const struct experiment *experiment, const char *name, size_t width,
                               const struct comparison *comparison, FILE *out)
{
    struct words row = words_of("%s", name);

    for (enum measure measure = 0; measure < MEASURES; measure++) {
        if (!has_measure(experiment, measure))
            continue;
        row = words_of("%-*s %s", (int)width + 1, row.text,
                       comparison ? measure_words(comparison->ratios[measure]).text
                                  : measure_name(&experiment->plan, measure));
        width += MEASURE_COLUMNS;
    }
    put_line(out, row.text);
}

void report_print_measures(const struct experiment *experiment, FILE *out)
{
    struct words head = words_of("ratio");
    size_t width;

    if (!has_measure(experiment, MEASURE_P50) && !has_measure(experiment, MEASURE_CPU))
        return;
    if (experiment->plan.baselines.count)
        head = words_of("ratio to %s", experiment->plan.baselines.items[0]);
    width = strlen(head.text);
    for (const struct cell *cell = experiment->cells; cell->workload; cell++)
        if (cell->comparison_count)
            width = MAX(width, strlen(measures_row_name(experiment, cell->comparisons).text));
    fputc('\n', out);
    print_measures_row(experiment, head.text, width, NULL, out);
    for (const struct cell *cell = experiment->cells; cell->workload; cell++)
        if (cell->comparison_count)
            print_measures_row(experiment, measures_row_name(experiment, cell->comparisons).text,
                               width, cell->comparisons, out);
    fputc('\n', out);
    put_paragraph(out, "", measures_legend);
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
    report_print_measures(experiment, out);
    fputs("\nA cost is the share of throughput lost. Brackets and ± give the 95% interval. An "
          "estimate is\nthe encrypted mount's own, made without the plain runs.\n",
          out);
    put_paragraph(out, "", fact_text(experiment, CACHE_FACT));
    each_caveat(experiment, print_caveat, out);
    put_paragraph(out, "", gate_words(experiment).text);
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
    fprintf(out, ",%s", run->disturbances.count ? "true" : "false");
    put_number(out, (double)histogram_percentile(&run->latency, 0.5), run->latency.count);
    put_number(out, (double)histogram_percentile(&run->latency, 0.99), run->latency.count);
    put_number(out, run->measures[MEASURE_CPU], run->measures[MEASURE_CPU] > 0);
    put_number(out, run->measures[MEASURE_SPACE], run->measures[MEASURE_SPACE] > 0);
    fputs("\r\n", out);
}

int report_write_csv(const struct experiment *experiment, FILE *out)
{
    fputs("workload,label,target,variant,cipher,unit,modelled,run,value,mean,ci95_low,ci95_high,"
          "predicted_cost,phase,disturbed,p50_ns,p99_ns,cpu_s_per_unit,space_per_byte\r\n",
          out);
    for (const struct cell *cell = experiment->cells; cell->workload; cell++)
        for (size_t i = 0; i < cell->run_count; i++)
            put_run(cell, i, out);
    return ferror(out) ? -EIO : 0;
}
