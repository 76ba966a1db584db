#include "workloads/report/details.h"

#include "base/text.h"
#include "base/units.h"
#include "workloads/report/charts.h"
#include "workloads/report/models.h"
#include "workloads/scheme/catalog.h"

#include <math.h>
#include <string.h>

static const char *const definitions[] = {
    "A side's loss, or cost, is the share of its baseline's throughput that it lacks. The baseline "
    "is the row that it is indented under. Brackets hold the 95% confidence interval. Two schemes "
    "are too close to rank if their intervals overlap. A loss over several workloads is that of "
    "the geometric mean.",
    "p99 is the time within which 99% of the operations were done. For a command, it is the mean "
    "of what that reported. At a rate, operations arrive at random times, and each is timed from "
    "when it was due. A side's capacity is the highest rate at which it meets the given p99. Its "
    "p99 and its cores are then those of the turns near that rate that met it.",
    "The cores are the CPU time of the load, of any daemon and of the kernel's threads, for each "
    "second at the throughput shown. The CPU limit is the throughput that would keep all of this "
    "machine's cores busy. It is an estimate, which takes the CPU time of an operation to stay the "
    "same. Waking up makes that time longer at a low rate, so a limit with a + can be several "
    "times too low.",
    "The verdict on encryption is \"hidden\" if the whole interval of its cost is "
    "below 5%, \"exposed\" if all of it is at 10% or more, and \"partial\" if all of it is at 5% "
    "or more. Otherwise it is \"unclear\". The reason for a cost is estimated from the encrypted "
    "mount's timings. A load that sets its own pace is judged by its latency, and twice the "
    "latency counts as a cost of 50%.",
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

static void add_schemes(struct document *document, const struct analysis *analysis)
{
    const struct table *table = first_table_on(analysis, analysis->plan->home);

    document_add(document, BLOCK_HEADING, "What each scheme protects");
    document_add(
        document, BLOCK_PARAGRAPH,
        "The cheapest need not be the best. All of them encrypt the contents of files, and "
        "for each new set of files a test file showed that they did.");
    document_add_grid(document, 0);
    DOCUMENT_ADD_ROW(document, "scheme", "names", "sizes and times", "changed contents",
                     "what it is");
    for (const struct row *row = table->rows; row < table->rows + table->count; row++) {
        const struct scheme *scheme = scheme_named(row->side->name);

        if (scheme)
            DOCUMENT_ADD_ROW(document, row->side->name,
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
    add_setting(&all, set->rate, "rate", format_count(set->rate).text);
    add_setting(&all, set->objective_ns, "p99", format_ns(set->objective_ns).text);
    add_setting(&all, set->sync, "sync", syncing_name(set->sync));
    add_setting(&all, set->size, "size", format_bytes(set->size).text);
    add_setting(&all, set->cache, "cache", caching_name(set->cache));
    add_setting(&all, *group->target.directory, "directory", group->target.directory);
    return all;
}

static bool counts_bytes(const struct group *group)
{
    return strcmp(group->unit, "MB/s") == 0;
}

static const char *cpu_head(const struct group *group)
{
    if (counts_bytes(group))
        return "CPU per MB";
    return strcmp(group->unit, "runs/s") == 0 ? "CPU per run" : "CPU per op";
}

static void add_group(struct document *document, const struct analysis *analysis,
                      const struct table *table)
{
    document_add(document, BLOCK_HEADING, group_words(analysis, table->group).text);
    document_add(document, BLOCK_PARAGRAPH, settings_words(table->group).text);
    document_add_grid(document, 0);
    DOCUMENT_ADD_ROW(document, "side",
                     table->yardstick == BY_CAPACITY ? "capacity" : "mean of the runs", "runs",
                     cpu_head(table->group));
    for (enum measure measure = 0; measure < MEASURES; measure++)
        if (has_ratio(table, measure))
            document_add_cell(document,
                              words_of("%s ratio", measure_name(analysis->plan, measure)).text);
    for (const struct row *row = table->rows; row < table->rows + table->count; row++) {
        DOCUMENT_ADD_ROW(document, side_words(row).text, mean_words(row).text,
                         words_of("%zu", row->cell->run_count).text,
                         time_words(1e9 * row->measures[MEASURE_CPU]).text);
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
        "the CPU time for the same work, space is the room for the same content, and writer is the "
        "throughput of a bulk writer.");
    for (size_t i = 0; i < analysis->comparison_count; i++)
        has_unpaired |= !analysis->comparisons[i]->pairs;
    document_add(document, BLOCK_PARAGRAPH, has_unpaired ? about_unpaired_runs : "");
    document_add_grid(document, 0);
    DOCUMENT_ADD_ROW(document, "environment", "");
    for (const struct fact *fact = experiment->environment; fact->name; fact++)
        if (!fact->text || *fact->text)
            DOCUMENT_ADD_ROW(document, fact->name,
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
    add_model_details(document, analysis);
    for (const struct table *table = analysis->tables;
         table < analysis->tables + analysis->table_count; table++) {
        add_group(document, analysis, table);
        if (table != first_table_on(analysis, analysis->plan->home) ||
            lead_chart_of(analysis) != &rate_chart)
            document_add_chart(document, &rate_chart, (struct subject){analysis, .table = table});
        for (const struct chart *chart = group_charts; !is_choice && chart->name; chart++)
            document_add_chart(document, chart, (struct subject){analysis, .table = table});
    }
    add_method(document, analysis);
}
