#include "workloads/report/models.h"

#include "workloads/analysis/blind_spots.h"
#include "workloads/analysis/limits.h"

#include <math.h>

static const char about_models[] =
    "A model is a program that delays each request as the device would. Its own CPU time is in no "
    "side's cores, but the sides had that much less of the machine. It also adds some tens of "
    "microseconds to each request, so it falls short of a fast device, where a scheme can then "
    "cost more than it did here.";

/* The warning that most of the cell's runs had, or NULL. */
static const char *usual_warning(const struct cell *cell)
{
    const char *warning = NULL;
    size_t warned = 0;

    for (size_t i = 0; i < cell->run_count; i++)
        if (cell->runs[i]->mount.warnings.count && warned++ == 0)
            warning = cell->runs[i]->mount.warnings.items[0];
    return 2 * warned > cell->run_count ? warning : NULL;
}

/* On a model, a mount warns if that was not what got measured. Elsewhere the disk shows that. */
static void add_warnings(struct document *document, const struct analysis *analysis)
{
    struct names said = {0};

    for (const struct row *row = analysis->rows; row < analysis->rows + analysis->row_count;
         row++) {
        const char *warning = row->group->target.is_modelled ? usual_warning(row->cell) : NULL;

        if (warning && names_add(&said, words_of("%s %s", row->group->target.name, warning).text))
            document_add(document, BLOCK_NOTE,
                         words_of("%s: %s", group_words(analysis, row->group).text, warning).text);
    }
}

/* The unencrypted side of a table whose schemes were put on a model, or NULL. */
static const struct row *bare_row_of(const struct table *table)
{
    return table->rows->side->has_model_below && table->rows->cell->run_count ? table->rows : NULL;
}

/* NAN if the model has no figure for that load. */
static double share_reached(const struct row *bare)
{
    const double rated = rated_throughput_of(bare->group);

    return rated > 0 ? bare->throughput / rated : (double)NAN;
}

static void add_shortfall(struct document *document, const struct analysis *analysis,
                          const struct target *model)
{
    struct names shares = {0};

    for (const struct table *table = analysis->tables;
         table < analysis->tables + analysis->table_count; table++)
        if (is_on(table->group, model) && bare_row_of(table) &&
            fabs(share_reached(table->rows) - 1) > MODEL_TOLERANCE)
            names_add(&shares, words_of("%.0f%% for %s", floor(100 * share_reached(table->rows)),
                                        label_words(table->group).text)
                                   .text);
    if (shares.count)
        document_add(
            document, BLOCK_NOTE,
            words_of("Unencrypted files did not come within %.0f%% of the speed of %s: they got "
                     "%s. Where that is less, a scheme can cost more on a real one.",
                     100 * MODEL_TOLERANCE, target_words(model).text, names_words(&shares).text)
                .text);
}

void add_model_notes(struct document *document, const struct analysis *analysis)
{
    const struct plan *plan = analysis->plan;

    add_warnings(document, analysis);
    for (const struct group *group = plan->groups; group < plan->groups + plan->group_count;
         group++)
        if (first_group_on(plan, &group->target) == group)
            add_shortfall(document, analysis, &group->target);
}

static void add_reach(struct document *document, const struct analysis *analysis,
                      const struct row *bare)
{
    const struct effort effort = effort_of(bare);
    const bool is_rated = !isnan(share_reached(bare));

    DOCUMENT_ADD_ROW(document, group_words(analysis, bare->group).text,
                     is_rated
                         ? words_of("%s %s", grouped_words(rated_throughput_of(bare->group)).text,
                                    bare->group->unit)
                               .text
                         : "not known",
                     is_rated ? words_of("%.0f%%", floor(100 * share_reached(bare))).text : "-",
                     cores_words(effort.usage.model_cpu_s / effort.seconds).text);
}

void add_model_details(struct document *document, const struct analysis *analysis)
{
    bool has_begun = false;

    for (const struct table *table = analysis->tables;
         table < analysis->tables + analysis->table_count; table++) {
        if (!bare_row_of(table))
            continue;
        if (!has_begun) {
            document_add(document, BLOCK_HEADING, "How true the models are");
            document_add(document, BLOCK_PARAGRAPH, about_models);
            document_add_grid(document, 0);
            DOCUMENT_ADD_ROW(document, "workload", "the model's speed", "reached unencrypted",
                             "the model's own cores");
        }
        has_begun = true;
        add_reach(document, analysis, table->rows);
    }
}
