#include "workloads/report/headroom.h"

#include "workloads/analysis/blind_spots.h"
#include "workloads/analysis/capacities.h"
#include "workloads/analysis/limits.h"
#include "workloads/analysis/ranking.h"

#include <math.h>

/* All the schemes that there are, but not all of their settings. */
#define MOST_LISTED 6

/* The rows of a table that have a cost of their own, with the cheapest scheme first. */
struct costed {
    size_t count;
    const struct row *rows[MAX_SIDES];
};

static struct costed costed_in(const struct table *table)
{
    const struct ranking ranking = ranking_in(table);
    struct costed costed = {0};

    for (size_t i = 0;
         i < (ranking.count ? ranking.count : table->count) && costed.count < MOST_LISTED; i++) {
        const struct row *row = ranking.count ? ranking.places[i].row : &table->rows[i];

        if (row->comparison_count && !row->comparisons->doubt && !is_overhead(row))
            costed.rows[costed.count++] = row;
    }
    return costed;
}

/* A title with a comma in it would be two names in a list. */
static struct words name_of(const struct row *row)
{
    return row->side->role == SIDE_ENCRYPTED && *row->side->cipher
               ? shortened(row->side->cipher, 32)
               : side_words(row);
}

/* The side that all others of its table are compared with in the end. */
static const struct row *reference_of(const struct row *row)
{
    const struct row *baseline = row->comparisons->baseline;

    return baseline->side->role == SIDE_IMAGE && baseline->comparison_count
               ? baseline->comparisons->baseline
               : baseline;
}

static struct words carried_words(const struct row *row)
{
    return row->throughput > 0 ? grouped_words(row->throughput) : words_of("nothing");
}

/* Without this, a capacity and its loss would seem to contradict each other. */
static struct words loop_words(const struct row *row)
{
    const struct row *baseline = row->comparisons->baseline;

    if (baseline->side->role != SIDE_IMAGE)
        return (struct words){""};
    return words_of(" (on a loop device, which alone carries %s)", carried_words(baseline).text);
}

struct words capacity_words(const struct analysis *analysis)
{
    const struct table *table = first_table_on(analysis, analysis->plan->home);
    const struct costed costed = costed_in(table);
    struct words text;

    if (table->yardstick != BY_CAPACITY || costed.count == 0)
        return (struct words){""};
    text = words_of("Within a p99 of %s%s, %s carries %s %s",
                    time_words((double)table->group->parameters.objective_ns).text,
                    analysis->table_count > 1
                        ? words_of(" for %s", group_words(analysis, table->group).text).text
                        : "",
                    side_words(reference_of(costed.rows[0])).text,
                    carried_words(reference_of(costed.rows[0])).text, table->group->unit);
    for (size_t i = 0; i < costed.count; i++)
        text = words_of("%s%s%s %s%s", text.text, list_separator(i + 1, costed.count + 1),
                        name_of(costed.rows[i]).text, carried_words(costed.rows[i]).text,
                        loop_words(costed.rows[i]).text);
    return words_of("%s.", text.text);
}

/* To carry what the reference did. A scheme on a loop device is not charged for that device. */
static double added_cores(const struct row *row)
{
    const double load = reference_of(row)->throughput;

    return cores_at(row, load) - cores_at(row->comparisons->baseline, load);
}

/* The workload at home for which the sides need most. Its count is 0 if none is known. */
static struct costed hungriest(const struct analysis *analysis)
{
    struct costed found = {0};
    double most = -HUGE_VAL;

    for (const struct table *table = analysis->tables;
         table < analysis->tables + analysis->table_count; table++) {
        const struct costed all = costed_in(table);
        struct costed costed = {0};
        double sum = 0;

        for (size_t i = 0; i < all.count; i++) {
            if (all.rows[i]->throughput > 0) {
                costed.rows[costed.count++] = all.rows[i];
                sum += added_cores(all.rows[i]);
            }
        }
        if (costed.count && is_on(table->group, analysis->plan->home) && sum > most) {
            found = costed;
            most = sum;
        }
    }
    return found;
}

static struct words with_unit(struct words figure, const struct group *group)
{
    if (strcmp(group->unit, "score") == 0)
        return words_of("a score of %s", figure.text);
    return words_of("%s %s", figure.text, group->unit);
}

static struct words load_words(const struct analysis *analysis, const struct row *reference)
{
    const struct group *group = reference->group;
    const struct words name =
        analysis->plan->target_count > 1 ? group_words(analysis, group) : label_words(group);
    const bool is_unnamed =
        group->workload->is_command && !*analysis->plan->command_name && analysis->table_count == 1;

    return words_of("%s at %s", is_unnamed ? "this command" : name.text,
                    with_unit(grouped_words(reference->throughput), group).text);
}

static struct words cpu_limit_words(const struct analysis *analysis, const struct row *row)
{
    const double limit = cpu_limit_of(row, analysis->experiment);
    const double cores = fact_named(analysis->experiment, CORES_FACT).number;

    if (isnan(limit))
        return (struct words){""};
    return words_of(
        " With %s, this machine's %s would be the limit at %s%s.", name_of(row).text,
        cores > 1 ? words_of("%.0f cores", cores).text : "one core",
        with_unit(words_of("an estimated %s", estimate_words(limit).text), row->group).text,
        row->table->is_paced ? " or more" : "");
}

/* A side can spare the readers by being slow to write. */
static struct words writer_words(const struct row *row)
{
    if (isnan(row->measures[MEASURE_BULK]))
        return (struct words){""};
    return words_of(" With %s, the bulk writer gets %s MB/s, and its baseline's gets %s.",
                    name_of(row).text, grouped_words(row->measures[MEASURE_BULK]).text,
                    grouped_words(row->comparisons->baseline->measures[MEASURE_BULK]).text);
}

struct words cpu_need_words(const struct analysis *analysis)
{
    const struct costed costed = hungriest(analysis);
    struct words text;

    /* Two commands are no ways to carry one load. */
    if (costed.count == 0 || *costed.rows[0]->side->command)
        return (struct words){""};
    /* Unless the load set the pace, the sides never ran at that throughput. */
    text = words_of("For %s, the extra CPU %s ",
                    load_words(analysis, reference_of(costed.rows[0])).text,
                    costed.rows[0]->table->is_paced ? "is" : "would be about");
    for (size_t i = 0; i < costed.count; i++)
        text = words_of("%s%s%s%s for %s", text.text, list_separator(i, costed.count),
                        cores_words(added_cores(costed.rows[i])).text, i ? "" : " cores",
                        name_of(costed.rows[i]).text);
    return words_of("%s.%s%s", text.text, cpu_limit_words(analysis, costed.rows[0]).text,
                    writer_words(costed.rows[0]).text);
}

static void add_those_behind(struct document *document, const struct analysis *analysis,
                             const struct table *table)
{
    struct names behind = {0};

    for (const struct row *row = table->rows; row < table->rows + table->count; row++)
        if (row->comparison_count && !misses_the_cost(row->comparisons) && fell_behind(row))
            names_add(&behind, side_words(row).text);
    if (behind.count)
        document_add(document, BLOCK_NOTE,
                     words_of("For %s, %s could not keep up with %s operations a second. In a "
                              "longer test, the latency would go on growing.",
                              group_words(analysis, table->group).text, names_words(&behind).text,
                              grouped_words((double)table->group->parameters.rate).text)
                         .text);
}

/* Of the side that has fewest, or HUGE_VAL unless the table goes by a p99 that measfs timed. */
static double fewest_operations_in(const struct table *table)
{
    double fewest = HUGE_VAL;

    for (size_t i = 0; table->yardstick != BY_THROUGHPUT && !table->group->workload->is_command &&
                       i < table->count;
         i++)
        fewest = fmin(fewest, operations_behind_p99(&table->rows[i]));
    return fewest;
}

void add_latency_notes(struct document *document, const struct analysis *analysis)
{
    struct names groups = {0};
    double fewest = HUGE_VAL;

    for (const struct table *table = analysis->tables;
         table < analysis->tables + analysis->table_count; table++) {
        add_those_behind(document, analysis, table);
        fewest = fmin(fewest, fewest_operations_in(table));
        if (fewest_operations_in(table) < AMPLE_FOR_P99)
            names_add(&groups, group_words(analysis, table->group).text);
    }
    document_add(
        document, BLOCK_NOTE,
        sentence_about(analysis, &groups,
                       words_of("there were too few samples for a p99 that can be trusted: %.0f "
                                "operations, where it takes %d. Measure for longer.",
                                fewest, AMPLE_FOR_P99)
                           .text)
            .text);
}
