#include "workloads/report/notes.h"

#include "base/units.h"
#include "workloads/analysis/blind_spots.h"
#include "workloads/analysis/decision.h"
#include "workloads/analysis/doubts.h"
#include "workloads/report/headroom.h"
#include "workloads/report/models.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

/* Fewer disturbed runs than this share are mentioned among the details only. */
#define MANY_DISTURBED 0.1

/* A command that read less than this share of what it wrote is said to have read nothing. */
#define NEGLIGIBLE_READS 0.01

struct notes {
    struct document *document;
    const struct analysis *analysis;
};

static void note(const struct notes *notes, struct words words)
{
    document_add(notes->document, BLOCK_NOTE, words.text);
}

/* `text` follows "For seq-read and dd, ". */
static void note_where(const struct notes *notes, comparison_test *test, int argument,
                       const char *text)
{
    const struct names groups = groups_where(notes->analysis, test, argument);

    note(notes, sentence_about(notes->analysis, &groups, text));
}

/* One reason is enough for a table, since it is nearly always the same for all of its rows. */
static void note_doubts(const struct notes *notes, const struct table *table)
{
    const struct words scope =
        notes->analysis->table_count > 1
            ? words_of(" for %s", group_words(notes->analysis, table->group).text)
            : (struct words){""};
    enum doubt said = DOUBT_NONE;

    for (const struct row *row = table->rows; row < table->rows + table->count; row++) {
        for (const struct comparison *at = row->comparisons;
             at < row->comparisons + row->comparison_count; at++) {
            if (at->doubt && at->doubt != said)
                note(notes,
                     words_of("There is no verdict%s. %s", scope.text, doubt_words(at).text));
            said = at->doubt ? at->doubt : said;
        }
    }
}

static bool scores_without_work(const struct comparison *comparison, int unused)
{
    return !comparison->doubt && cell_was_idle(comparison->row->cell);
}

static bool are_both_watched(const struct comparison *comparison)
{
    return effort_of(comparison->row).disk.is_known &&
           effort_of(comparison->baseline).disk.is_known;
}

static bool has_one_side_in_memory(const struct comparison *comparison)
{
    return !comparison->doubt && !*comparison->row->side->command &&
           !comparison->row->group->target.is_memory && are_both_watched(comparison) &&
           stayed_in_memory(comparison->row) != stayed_in_memory(comparison->baseline);
}

static bool has_unwatched_storage(const struct comparison *comparison, int unused)
{
    return effort_of(comparison->row).seconds > 0 && !*comparison->row->side->command &&
           !are_both_watched(comparison);
}

static bool only_wrote_to_disk(const struct comparison *comparison, int unused)
{
    const struct disk_use disk = effort_of(comparison->baseline).disk;

    return comparison->row->group->workload->is_command && !*comparison->row->side->command &&
           !comparison->doubt && !comparison->blind_spot &&
           is_real_disk(&comparison->row->group->target) &&
           disk.read_bytes < NEGLIGIBLE_READS * disk.written_bytes;
}

static bool has_carry_over(const struct comparison *comparison, int unused)
{
    return comparison->judged.has_carry_over;
}

static bool moves(const struct comparison *comparison, int movement)
{
    return !is_overhead(comparison->row) && (int)comparison->judged.movement == movement;
}

static bool has_open_verdict(const struct comparison *comparison, int unused)
{
    return comparison->prices_encryption && !comparison->doubt && !misses_the_cost(comparison) &&
           exposure_of(comparison) == CRYPTO_INCONCLUSIVE;
}

static struct words side_in_memory(const struct comparison *comparison)
{
    return side_words(stayed_in_memory(comparison->row) ? comparison->row : comparison->baseline);
}

/* Whether the data of this side stayed in memory, and that of the other did not. */
static bool has_in_memory(const struct comparison *comparison, const char *side)
{
    return has_one_side_in_memory(comparison) && strcmp(side_in_memory(comparison).text, side) == 0;
}

/* Says nothing if an earlier comparison has the same side in memory. */
static void note_side_in_memory(const struct notes *notes, size_t comparison)
{
    const struct analysis *analysis = notes->analysis;
    const struct words side = side_in_memory(analysis->comparisons[comparison]);
    struct names groups = {0};

    for (size_t i = 0; i < analysis->comparison_count; i++) {
        if (!has_in_memory(analysis->comparisons[i], side.text))
            continue;
        if (i < comparison)
            return;
        names_add(&groups, group_words(analysis, analysis->comparisons[i]->row->group).text);
    }
    note(notes, sentence_about(analysis, &groups,
                               words_of("the data of %s never left memory, while another "
                                        "side's went to a disk.",
                                        side.text)
                                   .text));
}

static void note_what_was_measured(const struct notes *notes)
{
    for (size_t i = 0; i < notes->analysis->table_count; i++)
        note_doubts(notes, &notes->analysis->tables[i]);
    note_where(notes, scores_without_work, 0,
               "the command did no work in its folder, so its score is not about the disk.");
    for (size_t i = 0; i < notes->analysis->comparison_count; i++)
        if (has_one_side_in_memory(notes->analysis->comparisons[i]))
            note_side_in_memory(notes, i);
    note_where(notes, has_unwatched_storage, 0,
               "a side's storage is behind FUSE or a network. Its cache can be neither emptied nor "
               "watched from here, so the data may not have reached a disk.");
    note_where(notes, only_wrote_to_disk, 0,
               "nothing was read from the disk, so the cost of reading is not in the figure.");
}

static void note_intervals(const struct notes *notes)
{
    const bool has_long_runs = notes->analysis->plan->budget.has_long_runs;

    note_where(notes, moves, MOVEMENT_WITH_LENGTH,
               "a cost still changed with the length of the test, and its interval allows for "
               "that. A larger --size shows where it settles.");
    note_where(notes, moves, MOVEMENT_WITH_TIME,
               "a cost changed as the test went on, as it does when a drive's cache fills. Its "
               "interval also covers the later value.");
    note_where(notes, has_carry_over, 0,
               "a side's speed depended on which side ran before it, which is called carry-over. "
               "The interval allows for that.");
    note_where(notes, has_open_verdict, 0,
               words_of("the interval is too wide to say whether the cost is under %.0f%%, which "
                        "counts as hidden.%s",
                        100 * HIDDEN_BELOW, has_long_runs ? "" : " A larger --seconds narrows it.")
                   .text);
}

static void note_capped_runs(const struct notes *notes)
{
    const struct analysis *analysis = notes->analysis;
    const struct budget *budget = &analysis->plan->budget;
    struct names groups = {0};

    for (const struct table *table = analysis->tables;
         table < analysis->tables + analysis->table_count; table++)
        if (budget->most_runs > budget->least_runs &&
            table->rows->cell->run_count == budget->most_runs && !is_settled(table, budget))
            names_add(&groups, group_words(analysis, table->group).text);
    note(notes, sentence_about(analysis, &groups,
                               words_of("the intervals were still wide after %zu runs, the cap.",
                                        budget->most_runs)
                                   .text));
}

static void note_disturbances(const struct notes *notes)
{
    const struct analysis *analysis = notes->analysis;
    const char *example = "";
    const bool was_in_details = notes->document->is_in_details;
    size_t runs = 0, disturbed = 0;

    for (size_t i = 0; i < analysis->table_count; i++) {
        const struct cell *cell = analysis->tables[i].rows->cell;

        runs += cell->run_count;
        for (size_t run = 0; run < cell->run_count; run++)
            if (cell->runs[run]->disturbances.count && disturbed++ == 0)
                example = cell->runs[run]->disturbances.items[0];
    }
    notes->document->is_in_details |= (double)disturbed < MANY_DISTURBED * (double)runs;
    if (disturbed)
        note(notes, words_of("Other work disturbed %zu of %zu runs, which are kept. In one, %s.",
                             disturbed, runs, example));
    notes->document->is_in_details = was_in_details;
}

static double share_of_wanted_data(const struct group *group)
{
    return (double)group->parameters.size / (double)group->wanted_size;
}

static void note_cut_data(const struct notes *notes)
{
    const struct analysis *analysis = notes->analysis;
    const struct group *shortest = NULL;
    struct names groups = {0};

    for (size_t i = 0; i < analysis->table_count; i++) {
        const struct group *group = analysis->tables[i].group;

        if (group->parameters.size >= group->wanted_size)
            continue;
        names_add(&groups, group_words(analysis, group).text);
        if (!shortest || share_of_wanted_data(group) < share_of_wanted_data(shortest))
            shortest = group;
    }
    if (!shortest)
        return;
    note(notes,
         sentence_about(
             analysis, &groups,
             words_of("there was time or room for as little as %s of data at once, where a "
                      "sustained load on this disk takes %s. So the figures are those of a burst, "
                      "which can cost less.",
                      format_bytes(shortest->parameters.size).text,
                      format_bytes(shortest->wanted_size).text)
                 .text));
}

static bool streams_from_cold_disk(const struct comparison *comparison, int unused)
{
    const struct group *group = comparison->row->group;

    return group->workload->pass_of && !group->workload->is_random &&
           group->parameters.cache == CACHING_COLD && !group->target.is_modelled &&
           !stayed_in_memory(comparison->baseline);
}

static void note_facts(const struct notes *notes)
{
    for (const struct fact *fact = notes->analysis->experiment->environment; fact->name; fact++) {
        if (fact->text && strcmp(fact->name, CPU_FACT) == 0)
            note(notes, words_of("%s", fact->text));
        if (fact->text && *fact->text && strcmp(fact->name, PAGE_ORDER_FACT) == 0)
            note_where(notes, streams_from_cold_disk, 0,
                       "this ran without root on the host. A fast disk can then look slower than "
                       "it is, which hides a part of the cost.");
        if (fact->text && strcmp(fact->name, CACHE_FACT) == 0 && strstr(fact->text, CACHED_JOB))
            note(notes, words_of(CACHED_JOB));
    }
}

/* The answer to a choice names its directory, so its storage matters only if that is encrypted. */
static void name_stacks(struct document *document, const struct analysis *analysis)
{
    for (const struct fact *fact = analysis->experiment->environment; fact->name; fact++)
        if (fact->text && strncmp(fact->name, STACK_FACT, strlen(STACK_FACT)) == 0 &&
            (!has_side(analysis, SIDE_SCHEME) || strstr(fact->text, "crypt)")))
            document_add(
                document, BLOCK_PARAGRAPH,
                words_of("Storage of %s: %s.", fact->name + strlen(STACK_FACT), fact->text).text);
}

static bool has_unseen_work(const struct comparison *comparison, int has_score)
{
    return !has_score && comparison->row->table->yardstick == BY_THROUGHPUT && !comparison->doubt &&
           comparison->row->side->works_in_place;
}

void add_notes(struct document *document, const struct analysis *analysis)
{
    const struct notes notes = {document, analysis};
    const struct experiment *experiment = analysis->experiment;

    if (!experiment->is_complete)
        note(&notes, words_of("The experiment is unfinished. Its command resumes it."));
    note_what_was_measured(&notes);
    note_where(&notes, has_unseen_work, analysis->plan->has_score,
               "the clock judged the command. If it runs for a fixed time, give --score.");
    note_facts(&notes);
    add_latency_notes(document, analysis);
    add_model_notes(document, analysis);
    note_intervals(&notes);
    note_capped_runs(&notes);
    note_disturbances(&notes);
    if (experiment->stalls)
        note(&notes, words_of("The measurement was stalled for %.1f s in all, as by SIGSTOP or a "
                              "paused machine. The rounds that this touched were repeated.",
                              experiment->stalled_s));
    note_cut_data(&notes);
    if (!*analysis->rows->side->command)
        name_stacks(document, analysis);
}
