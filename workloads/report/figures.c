#include "workloads/report/figures.h"

#include "workloads/analysis/limits.h"
#include "workloads/report/choice.h"
#include "workloads/scheme/catalog.h"

#include <math.h>
#include <string.h>

/* The columns that all grids of a report have, besides the name and the throughput. */
struct columns {
    bool has_loss, has_verdict, has_latency, has_cpu, has_cpu_limit, has_writer;
    const struct row *second_baseline; /* in some table; NULL if no side has two */
};

struct sheet {
    struct document *document;
    const struct analysis *analysis;
    struct columns columns;
    bool is_nested; /* some side's baseline has a baseline itself */
};

/* NULL if it has none. A scheme gets one where it is to be seen on which devices it is hidden. */
static const struct comparison *verdict_of(const struct analysis *analysis, const struct row *row)
{
    if (row->side->role == SIDE_SCHEME && row->comparison_count && analysis->plan->target_count > 1)
        return row->comparisons;
    for (size_t i = 0; i < row->comparison_count; i++)
        if (row->comparisons[i].prices_encryption)
            return &row->comparisons[i];
    return NULL;
}

static struct columns columns_of(const struct analysis *analysis)
{
    struct columns columns = {0};

    for (const struct row *row = analysis->rows; row < analysis->rows + analysis->row_count;
         row++) {
        columns.has_loss |= row->comparison_count > 0;
        columns.has_verdict |= verdict_of(analysis, row) != NULL;
        columns.has_latency |=
            !isnan(row->measures[MEASURE_P50]) || !isnan(row->measures[MEASURE_P99]);
        columns.has_cpu |= !isnan(row->measures[MEASURE_CPU]);
        columns.has_cpu_limit |= !isnan(cpu_limit_of(row, analysis->experiment));
        columns.has_writer |= !isnan(row->measures[MEASURE_BULK]);
        if (row->comparison_count > 1)
            columns.second_baseline = row->comparisons[1].baseline;
    }
    return columns;
}

/* The median stands in where a side has too few operations for the 99th percentile. */
static enum measure latency_of(const struct table *table)
{
    for (size_t i = 0; i < table->count; i++)
        if (isnan(table->rows[i].measures[MEASURE_P99]))
            return MEASURE_P50;
    return MEASURE_P99;
}

static struct words throughput_words(const struct row *row)
{
    if (!row->cell->run_count)
        return words_of("-");
    if (row->table->yardstick != BY_CAPACITY || row->cell->run_count < 2)
        return grouped_words(row->throughput);
    if (!(row->throughput > 0))
        return words_of("none");
    return words_of("%s ±%.0f%%", grouped_words(row->throughput).text,
                    ceil(100 * (row->ci95.high / row->throughput - 1)));
}

static struct words amount_words(double amount)
{
    return isnan(amount) ? words_of("-") : grouped_words(amount);
}

static struct words limit_words(const struct row *row, const struct experiment *experiment)
{
    const double limit = cpu_limit_of(row, experiment);

    return isnan(limit)
               ? words_of("-")
               : words_of("~%s%s", estimate_words(limit).text, row->table->is_paced ? "+" : "");
}

/* A command's p99 has the column of the latency. */
static bool has_own_column(const struct plan *plan, enum measure figure)
{
    return measure_name(plan, figure) &&
           !(plan->has_p99_figure && figure == MEASURE_FIRST_FIGURE + plan->p99_figure);
}

/* The value, and its ratio to the baseline's where that is not 0. */
static struct words own_figure_words(const struct row *row, enum measure measure)
{
    const double ratio = row->comparison_count ? row->comparisons->ratios[measure].value : 0;

    if (isnan(row->measures[measure]))
        return words_of("-");
    return words_of("%s%s", figure_words(row->measures[measure]).text,
                    ratio > 0 ? words_of(" (%sx)", ratio_words(ratio).text).text : "");
}

static void add_head(const struct sheet *sheet, const struct table *table)
{
    const struct columns *columns = &sheet->columns;
    const struct plan *plan = sheet->analysis->plan;
    struct document *document = sheet->document;

    document_add_line(document, 0);
    document_add_cell(document, group_words(sheet->analysis, table->group).text);
    document_add_cell(
        document,
        words_of("%s%s", table->yardstick == BY_CAPACITY ? "most " : "", table->group->unit).text);
    document_add_cell(document,
                      columns->has_loss ? loss_head(table->yardstick) : "mean of the runs");
    if (columns->has_verdict)
        document_add_cell(document, "verdict");
    if (columns->second_baseline)
        document_add_cell(document,
                          words_of("against %s", side_words(columns->second_baseline).text).text);
    if (columns->has_latency)
        document_add_cell(document, latency_of(table) == MEASURE_P99 ? "p99" : "median");
    if (columns->has_cpu)
        document_add_cell(document, "cores");
    if (columns->has_cpu_limit)
        document_add_cell(document, "CPU limit");
    if (columns->has_writer)
        document_add_cell(document, "writer's MB/s");
    for (enum measure figure = MEASURE_FIRST_FIGURE; figure < MEASURES; figure++)
        if (has_own_column(plan, figure))
            document_add_cell(document, measure_name(plan, figure));
}

/* A name such as gcm does not say whose scheme it is. */
static struct words row_head(const struct row *row)
{
    const struct scheme *scheme =
        row->side->role == SIDE_SCHEME ? scheme_named(row->side->name) : NULL;

    return words_of("%s%s", side_words(row).text, scheme && scheme->is_measfs ? " in measfs" : "");
}

static void add_row(const struct sheet *sheet, const struct table *table, const struct row *row,
                    unsigned indent)
{
    const struct columns *columns = &sheet->columns;
    const struct comparison *first = row->comparison_count ? row->comparisons : NULL;
    const struct comparison *verdict = verdict_of(sheet->analysis, row);
    struct document *document = sheet->document;

    document_add_line(document, indent);
    document_add_cell(document, row_head(row).text);
    document_add_cell(document, throughput_words(row).text);
    if (columns->has_loss)
        document_add_cell(document, first ? loss_words(first).text : "");
    else
        document_add_cell(document, mean_words(row).text);
    if (columns->has_verdict)
        document_add_cell(document, verdict ? verdict_word(verdict) : "");
    if (columns->second_baseline)
        document_add_cell(document,
                          row->comparison_count > 1 ? loss_words(&row->comparisons[1]).text : "");
    if (columns->has_latency)
        document_add_cell(document, time_words(row->measures[latency_of(table)]).text);
    if (columns->has_cpu)
        document_add_cell(document, cores_words(cores_at(row, row->throughput)).text);
    if (columns->has_cpu_limit)
        document_add_cell(document, limit_words(row, sheet->analysis->experiment).text);
    if (columns->has_writer)
        document_add_cell(document, amount_words(row->measures[MEASURE_BULK]).text);
    for (enum measure figure = MEASURE_FIRST_FIGURE; figure < MEASURES; figure++)
        if (has_own_column(sheet->analysis->plan, figure))
            document_add_cell(document, own_figure_words(row, figure).text);
}

static const struct row *baseline_of(const struct row *row)
{
    return row->comparison_count ? row->comparisons->baseline : NULL;
}

/* A side that is itself a baseline comes after those that are not. */
static bool precedes(const struct row *a, const struct row *b)
{
    if (!baseline_of(a))
        return strcmp(a->side->name, "native") == 0;
    if (is_overhead(a) != is_overhead(b))
        return is_overhead(b);
    return a->side->role == SIDE_SCHEME &&
           a->comparisons->judged.cost < b->comparisons->judged.cost;
}

/* Adds the rows that have this baseline, which may be NULL, each with the rows under it. */
static void add_rows_under(struct sheet *sheet, const struct table *table,
                           const struct row *baseline, unsigned indent)
{
    const struct row *rows[MAX_SIDES];
    size_t count = 0;

    for (const struct row *row = table->rows; row < table->rows + table->count; row++) {
        size_t at = count;

        if (baseline_of(row) != baseline)
            continue;
        for (count++; at > 0 && precedes(row, rows[at - 1]); at--)
            rows[at] = rows[at - 1];
        rows[at] = row;
    }
    sheet->is_nested |= count && baseline && baseline_of(baseline);
    for (size_t i = 0; i < count; i++) {
        add_row(sheet, table, rows[i], indent);
        add_rows_under(sheet, table, rows[i], indent + 1);
    }
}

void add_figures(struct document *document, const struct analysis *analysis)
{
    struct sheet sheet = {document, analysis, columns_of(analysis), false};

    for (size_t i = 0; i < analysis->table_count; i++) {
        /* The throughput is the second column. */
        document_add_grid(document, 1U << 1);
        add_head(&sheet, &analysis->tables[i]);
        add_rows_under(&sheet, &analysis->tables[i], NULL, 1);
    }
    if (sheet.is_nested && !choice_names_loop_device(analysis))
        document_add(document, BLOCK_NOTE,
                     has_side(analysis, SIDE_IMAGE)
                         ? "A scheme that ran on a loop device is compared with that device's row."
                         : "Each loss is against the row that it is indented under.");
}
