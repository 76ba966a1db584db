#include "workloads/report/details.h"

#include "base/text.h"
#include "base/units.h"
#include "workloads/scheme/catalog.h"

#include <math.h>
#include <string.h>

static const char *const definitions[] = {
    "A side's loss, or cost, is the share of its baseline's throughput that it lacks. The baseline "
    "is the row that it is indented under. Brackets hold the 95% confidence interval. Two schemes "
    "are too close to rank if their intervals overlap. A loss over several workloads is that of "
    "the geometric mean.",
    "p99 is the time within which 99% of the operations were done. The CPU time is that of the "
    "load, of any daemon and of the kernel's threads. For a command with a score, the amount of "
    "work is estimated as its score times its run time. A modelled device stays awake for the end "
    "of each delay, which is in the CPU time of all its sides.",
    "The verdict on measfs's own encryption is \"hidden\" if the whole interval of its cost is "
    "below 5%, \"exposed\" if all of it is at 10% or more, and \"partial\" if all of it is at 5% "
    "or more. Otherwise it is \"unclear\". The reason for a cost is estimated from the encrypted "
    "mount's timings.",
    "For each run, the sides got new files and fresh mounts, unless they are commands that work in "
    "place. They then took turns in a seeded random order, so that they shared the machine's "
    "drift. An interval is taken between the runs, and is not corrected for the number of "
    "comparisons. A modelled target is a queueing model in front of a faster store, and no real "
    "device. The figures hold for this machine, these parameters and these cache states."};

static const char about_images[] =
    "A scheme that needs a device or a filesystem of its own ran on a loop device, and is compared "
    "with the same loop device without it. A real partition has no loop, and a slow loop can mask "
    "a part of a scheme's cost.";

static const char about_unpaired_runs[] =
    "Some of these results have no pairs of turns, as those of an earlier measfs do not. Their "
    "runs are compared as independent samples, by Welch's method.";

static void add_cells(struct document *document, const char *const *cells)
{
    document_add_line(document, 0);
    for (; *cells; cells++)
        document_add_cell(document, *cells);
}

#define ADD_LINE(document, ...) add_cells(document, (const char *const[]){__VA_ARGS__, NULL})

static void add_schemes(struct document *document, const struct analysis *analysis)
{
    const struct table *table = analysis->tables;

    document_add(document, BLOCK_HEADING, "What each scheme protects");
    document_add(
        document, BLOCK_PARAGRAPH,
        "The cheapest need not be the best. All of them encrypt the contents of files, and "
        "for each new set of files a test file showed that they did.");
    document_add_grid(document, 0);
    ADD_LINE(document, "scheme", "names", "sizes and times", "changed contents", "what it is");
    for (const struct row *row = table->rows; row < table->rows + table->count; row++) {
        const struct scheme *scheme = scheme_named(row->side->name);

        if (scheme)
            ADD_LINE(document, row->side->name,
                     scheme->protection.hides_names ? "encrypted" : "readable",
                     scheme->protection.hides_sizes ? "encrypted" : "readable",
                     scheme->protection.detects_changes ? "detected" : "not detected",
                     words_of("It is %s. %s", scheme->summary, row->side->setup).text);
    }
    if (has_side(analysis, SIDE_IMAGE))
        document_add(document, BLOCK_PARAGRAPH, about_images);
}

static bool has_ratio(const struct table *table, enum measure measure)
{
    for (const struct row *row = table->rows; row < table->rows + table->count; row++)
        if (row->comparison_count && row->comparisons->ratios[measure].value > 0)
            return true;
    return false;
}

static void add_setting(struct words *all, bool applies, const char *name, const char *value)
{
    if (applies)
        *all = words_of("%s%s%s: %s", all->text, *all->text ? "; " : "", name, value);
}

static struct words settings_words(const struct group *group)
{
    const struct parameters *set = &group->parameters;
    struct words all = {""};

    add_setting(&all, set->block_size, "block_size", format_bytes(set->block_size).text);
    add_setting(&all, set->threads, "threads", format_count(set->threads).text);
    add_setting(&all, set->queue_depth, "queue_depth", format_count(set->queue_depth).text);
    add_setting(&all, set->sync, "sync", syncing_name(set->sync));
    add_setting(&all, set->size, "size", format_bytes(set->size).text);
    add_setting(&all, set->cache, "cache", caching_name(set->cache));
    add_setting(&all, *group->target.directory, "directory", group->target.directory);
    return all;
}

static void add_group(struct document *document, const struct analysis *analysis,
                      const struct table *table)
{
    document_add(document, BLOCK_HEADING, group_words(analysis, table->group).text);
    document_add(document, BLOCK_PARAGRAPH, settings_words(table->group).text);
    document_add_grid(document, 0);
    ADD_LINE(document, "side", "mean of the runs", "runs");
    for (enum measure measure = 0; measure < MEASURES; measure++)
        if (has_ratio(table, measure))
            document_add_cell(document,
                              words_of("%s ratio", measure_name(analysis->plan, measure)).text);
    for (const struct row *row = table->rows; row < table->rows + table->count; row++) {
        ADD_LINE(document, side_words(row).text, mean_words(row).text,
                 words_of("%zu", row->cell->run_count).text);
        for (enum measure measure = 0; measure < MEASURES; measure++)
            if (has_ratio(table, measure))
                document_add_cell(document,
                                  row->comparison_count
                                      ? measure_words(row->comparisons->ratios[measure]).text
                                      : "");
    }
}

static void add_method(struct document *document, const struct analysis *analysis)
{
    const struct experiment *experiment = analysis->experiment;
    bool has_unpaired = false;

    document_add(document, BLOCK_HEADING, "Terms and method");
    for (size_t i = 0; i < COUNT_OF(definitions); i++)
        document_add(document, BLOCK_PARAGRAPH, definitions[i]);
    document_add(
        document, BLOCK_PARAGRAPH,
        "A ratio is a side's figure over its baseline's: p50 and p99 are latencies, cpu is "
        "the CPU time for the same work, and space is the room for the same content.");
    for (size_t i = 0; i < analysis->comparison_count; i++)
        has_unpaired |= !analysis->comparisons[i]->pairs;
    document_add(document, BLOCK_PARAGRAPH, has_unpaired ? about_unpaired_runs : "");
    document_add_grid(document, 0);
    ADD_LINE(document, "environment", "");
    for (const struct fact *fact = experiment->environment; fact->name; fact++)
        if (!fact->text || *fact->text)
            ADD_LINE(document, fact->name,
                     fact->text ? fact->text : words_of("%.15g", fact->number).text);
    document_add(document, BLOCK_PARAGRAPH, *experiment->command ? "To repeat it:" : "");
    document_add(document, BLOCK_CODE, experiment->command);
}

void add_details(struct document *document, const struct analysis *analysis)
{
    /* A choice has too many sides for the charts of single workloads, which can be exported. */
    const bool is_choice = has_side(analysis, SIDE_SCHEME);

    if (is_choice)
        add_schemes(document, analysis);
    document_add_chart(document, &layers_chart, (struct subject){analysis, NULL});
    for (const struct table *table = analysis->tables;
         table < analysis->tables + analysis->table_count; table++) {
        add_group(document, analysis, table);
        for (const struct chart *chart = group_charts; !is_choice && chart->name; chart++)
            document_add_chart(document, chart, (struct subject){analysis, table});
    }
    add_method(document, analysis);
}
