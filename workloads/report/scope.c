#include "workloads/report/scope.h"

#include "base/units.h"
#include "workloads/analysis/basis.h"
#include "workloads/analysis/blind_spots.h"

#include <math.h>

/* By the built-in writers, on a real disk. */
static double bytes_written_in(const struct analysis *analysis, const char *directory)
{
    double bytes = 0;

    for (const struct row *row = analysis->rows; row < analysis->rows + analysis->row_count; row++)
        if (row->group->workload->flushing == FLUSH_OWN && is_real_disk(&row->group->target) &&
            strcmp(row->side->directory, directory) == 0)
            bytes += effort_of(row).disk.written_bytes;
    return bytes;
}

/* In the directory that got least, of those that got any. Else 0. */
static double least_written_bytes(const struct analysis *analysis)
{
    double least = 0;

    for (size_t i = 0; i < analysis->row_count; i++) {
        const char *directory = analysis->rows[i].side->directory;
        double bytes;

        if (i > 0 && strcmp(directory, analysis->rows[i - 1].side->directory) == 0)
            continue;
        bytes = bytes_written_in(analysis, directory);
        if (bytes > 0 && (least <= 0 || bytes < least))
            least = bytes;
    }
    return least;
}

static bool lacks_writes(const struct analysis *analysis)
{
    for (size_t i = 0; i < analysis->table_count; i++)
        if (analysis->tables[i].group->workload->flushing != FLUSH_NOTHING)
            return false;
    return has_side(analysis, SIDE_SCHEME) || has_side(analysis, SIDE_ENCRYPTED);
}

static void add_gap(struct document *document, struct words what)
{
    document_add(document, BLOCK_PARAGRAPH, words_of("Not measured: %s.", what.text).text);
}

static struct names models_of(const struct plan *plan)
{
    struct names models = {0};

    for (const struct group *group = plan->groups; group < plan->groups + plan->group_count;
         group++)
        if (group->sides->has_model_below && first_group_on(plan, &group->target) == group)
            names_add(&models, shortened(group->target.name, 60).text);
    return models;
}

void add_not_measured(struct document *document, const struct analysis *analysis)
{
    const struct plan *plan = analysis->plan;
    const double written_bytes = least_written_bytes(analysis);
    const struct names models = models_of(plan);

    for (const struct skipped *at = plan->skipped; at < plan->skipped + plan->skipped_count; at++)
        add_gap(document, words_of("%s%s%s, because %s", at->side, *at->where ? " on " : "",
                                   at->where, at->why));
    if (models.count)
        add_gap(document,
                words_of("the real device%s behind the model%s %s", models.count > 1 ? "s" : "",
                         models.count > 1 ? "s" : "", names_words(&models).text));
    if (written_bytes > 0)
        add_gap(document, words_of("writing far more than %s, which can fill a drive's cache",
                                   format_bytes((uint64_t)fmin(written_bytes, 1e18)).text));
    if (has_yardstick(analysis, BY_CAPACITY))
        add_gap(document,
                words_of("a load that lasts until memory is full, which can lower every capacity"));
    if (lacks_writes(analysis))
        add_gap(document, words_of("writing, which can cost much more than reading"));
}

struct words host_words(const struct experiment *experiment)
{
    const char *host = fact_named(experiment, HOST_FACT).text,
               *date = fact_named(experiment, DATE_FACT).text;
    const char *kernel = fact_named(experiment, KERNEL_FACT).text;
    const double cores = fact_named(experiment, CORES_FACT).number;

    return words_of(
        "%s%s%s%s", *host ? shortened(host, 64).text : "an unnamed host",
        *kernel && cores > 0
            ? words_of(" (Linux %s, %.0f core%s)", kernel, cores, cores > 1 ? "s" : "").text
            : "",
        *date ? ", " : "", date);
}

struct words disk_words(const struct experiment *experiment)
{
    const struct target *home = experiment->plan.home;
    const char *name = *home->name ? home->name : experiment->plan.groups->sides->name;

    return home->is_modelled
               ? target_words(home)
               : words_of("%s", fact_named(experiment, words_of(STACK_FACT "%s", name).text).text);
}

void add_origin(struct document *document, const struct analysis *analysis)
{
    const struct experiment *experiment = analysis->experiment;
    const char *directory = analysis->plan->home->directory;
    const struct words disk = disk_words(experiment);

    document_add(document, BLOCK_PARAGRAPH,
                 words_of("Measured on %s.%s", host_words(experiment).text,
                          *disk.text ? words_of(" The disk%s%s is %s.", *directory ? " of " : "",
                                                directory, disk.text)
                                           .text
                                     : "")
                     .text);
}
