/* The results for a spreadsheet, with one row for each run. */
#include "base/text.h"
#include "workloads/report/escape.h"
#include "workloads/results/results.h"

#include <math.h>

static void put_number(FILE *out, double number, bool is_known)
{
    fputc(',', out);
    if (is_known)
        fprintf(out, "%.9g", number);
}

static void put_run(const struct row *row, size_t index, FILE *out)
{
    const struct group *group = row->group;
    const char *const texts[] = {group->name,     group->label,      group->target.name,
                                 row->side->name, row->side->cipher, group->unit};
    const struct cell *cell = row->cell;
    const struct run *run = cell->runs[index];

    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        put_text(out, TO_CSV, texts[i]);
        fputc(',', out);
    }
    fprintf(out, "%s,%zu,%.9g,%.9g", group->target.is_modelled ? "true" : "false", index + 1,
            run->figure, row->sample.mean);
    put_number(out, row->ci95.low, cell->run_count > 1);
    put_number(out, row->ci95.high, cell->run_count > 1);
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

int results_write_csv(const struct analysis *analysis, FILE *out)
{
    fputs("workload,label,target,variant,cipher,unit,modelled,run,value,mean,ci95_low,ci95_high,"
          "predicted_cost,phase,disturbed,p50_ns,p99_ns,cpu_s_per_unit,space_per_byte\r\n",
          out);
    for (const struct row *row = analysis->rows; row < analysis->rows + analysis->row_count; row++)
        for (size_t i = 0; i < row->cell->run_count; i++)
            put_run(row, i, out);
    return ferror(out) ? -EIO : 0;
}
