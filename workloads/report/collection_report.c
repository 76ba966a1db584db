#include "workloads/report/collection_report.h"

#include "workloads/analysis/ranking.h"
#include "workloads/report/answer.h"
#include "workloads/report/choice.h"
#include "workloads/report/notes.h"
#include "workloads/report/scope.h"

#include <math.h>

static const char about_differences[] =
    "A difference is called real if it is beyond the noise within the two measurements, at 5% for "
    "all costs together, and likewise for all throughputs and all latencies. That does not say "
    "what caused it: one machine can differ from itself on another day.";

static const struct analysis *analysis_of(const struct collection *collection,
                                          const struct match *match)
{
    return &collection->analyses[first_result_of(match)];
}

static struct words load_words(const struct collection *collection, const struct match *match)
{
    return group_words(analysis_of(collection, match), match->first->group);
}

/* The real differences of one aspect, and the clearest of them. */
struct findings {
    size_t count;
    const struct match *match;
    size_t a, b;
    double p;
};

static void look_at(struct findings *found, const struct collection *collection,
                    const struct match *match, enum aspect aspect)
{
    for (size_t a = 0; a < collection->count; a++) {
        for (size_t b = a + 1; b < collection->count; b++) {
            const double p = difference_p(collection, match, a, b, aspect);

            if (p < SIGNIFICANCE && (found->count++ == 0 || p < found->p))
                *found = (struct findings){found->count, match, a, b, p};
        }
    }
}

static struct words figure_in(const struct row *row, enum aspect aspect)
{
    if (aspect == ASPECT_THROUGHPUT)
        return words_of("%s %s", grouped_words(row->throughput).text, row->group->unit);
    return aspect == ASPECT_LATENCY ? time_words(judged_latency_of(row))
                                    : loss_words(row->comparisons);
}

/* With a blank after it. Empty if nothing could be compared in that aspect. */
static struct words findings_words(const struct collection *collection, enum aspect aspect)
{
    const size_t tests = collection->tests[aspect];
    struct findings found = {0};

    for (size_t i = 0; i < collection->match_count; i++)
        look_at(&found, collection, &collection->matches[i], aspect);
    if (tests == 0)
        return (struct words){""};
    if (found.count == 0)
        return words_of("No difference in %s is shown to be real. ", aspect_name(aspect));
    return words_of(
        "%zu of %zu differences in %s %s that of %s for %s, with %s in %s and %s in %s. ",
        found.count, tests, aspect_name(aspect),
        found.count == 1 ? "is real:" : "are real. The clearest is",
        side_words(found.match->first).text, load_words(collection, found.match).text,
        figure_in(found.match->rows[found.a], aspect).text, letter_of(found.a).text,
        figure_in(found.match->rows[found.b], aspect).text, letter_of(found.b).text);
}

struct words collection_answer(const struct collection *collection)
{
    struct words text = {""};

    for (enum aspect aspect = 0; aspect < ASPECTS; aspect++)
        text = words_of("%s%s", text.text, findings_words(collection, aspect).text);
    if (!*text.text)
        return words_of("These results cannot be compared, since no two have the same side of the "
                        "same workload with the same parameters.");
    text.text[strlen(text.text) - 1] = '\0';
    return text;
}

static struct words cheapest_words(const struct analysis *analysis)
{
    const struct ranking ranking = ranking_overall(analysis);
    const struct names cheapest = as_cheap_as(&ranking, 0);

    if (ranking.choices < 2 || !can_choose(analysis))
        return (struct words){""};
    return words_of(" The cheapest %s %s.", cheapest.count > 1 ? "are" : "is",
                    names_words(&cheapest).text);
}

static void add_key(struct document *document, const struct collection *collection)
{
    for (size_t i = 0; i < collection->count; i++) {
        const struct analysis *analysis = &collection->analyses[i];
        const struct words disk = disk_words(analysis->experiment);

        document_add(document, BLOCK_PARAGRAPH,
                     words_of("%s is %s, from %s%s%s.%s", letter_of(i).text,
                              shortened(collection->names[i], 100).text,
                              host_words(analysis->experiment).text, *disk.text ? ", on " : "",
                              disk.text, cheapest_words(analysis).text)
                         .text);
    }
}

/* The letters of the results from which this one's figure really differs. */
static struct words differing_words(const struct collection *collection, const struct match *match,
                                    size_t result, enum aspect aspect)
{
    struct words letters = {""};
    bool is_tested = false;

    for (size_t other = 0; other < collection->count; other++) {
        const double p =
            other == result ? (double)NAN : difference_p(collection, match, result, other, aspect);

        is_tested |= !isnan(p);
        if (p < SIGNIFICANCE)
            letters =
                words_of("%s%s%s", letters.text, *letters.text ? " " : "", letter_of(other).text);
    }
    return *letters.text || !is_tested ? letters : words_of("none");
}

static void add_match(struct document *document, const struct collection *collection,
                      const struct match *match)
{
    const bool is_timed = is_latency(match->first->table->yardstick);

    for (size_t i = 0; i < collection->count; i++) {
        const struct row *row = match->rows[i];

        if (!row || !row->cell->run_count)
            continue;
        document_add_line(document, 1);
        document_add_cell(document,
                          words_of("%s, %s", side_words(row).text, letter_of(i).text).text);
        document_add_cell(
            document,
            (is_timed ? time_words(judged_latency_of(row)) : grouped_words(row->throughput)).text);
        document_add_cell(document, differing_words(collection, match, i,
                                                    is_timed ? ASPECT_LATENCY : ASPECT_THROUGHPUT)
                                        .text);
        document_add_cell(document, row->comparison_count ? loss_words(row->comparisons).text : "");
        document_add_cell(document, differing_words(collection, match, i, ASPECT_COST).text);
    }
}

static void add_head(struct document *document, const struct collection *collection,
                     const struct match *match)
{
    const enum yardstick yardstick = match->first->table->yardstick;

    /* The throughput or the latency is the second column. */
    document_add_grid(document, 1U << 1);
    DOCUMENT_ADD_ROW(document, load_words(collection, match).text,
                     is_latency(yardstick) ? yardstick_name(yardstick) : match->first->group->unit,
                     "differs from", loss_head(yardstick), "differs from");
}

/* Takes the first side of a workload. */
static bool is_shared_load(const struct collection *collection, const struct match *first)
{
    const struct match *match = first;

    do {
        if (count_results_of(match) > 1 || first_result_of(match) != first_result_of(first))
            return true;
    } while (++match < collection->matches + collection->match_count && !match->begins_load);
    return false;
}

static void add_matches(struct document *document, const struct collection *collection)
{
    struct names alone = {0};
    bool is_alone = false;

    for (const struct match *match = collection->matches;
         match < collection->matches + collection->match_count; match++) {
        if (match->begins_load)
            is_alone = !is_shared_load(collection, match);
        if (match->begins_load && is_alone)
            names_add(&alone, words_of("%s in %s", load_words(collection, match).text,
                                       letter_of(first_result_of(match)).text)
                                  .text);
        if (match->begins_load && !is_alone)
            add_head(document, collection, match);
        if (!is_alone)
            add_match(document, collection, match);
    }
    if (alone.count)
        document_add(
            document, BLOCK_NOTE,
            words_of("Left out, since no other result has the same workload and parameters: %s.",
                     names_words(&alone).text)
                .text);
}

void compose_collection(struct document *document, const struct collection *collection)
{
    document->title = "What differs between these measurements";
    document_add(document, BLOCK_ANSWER, collection_answer(collection).text);
    add_key(document, collection);
    document_add_chart(document, &collection_chart, (struct subject){.collection = collection});
    add_matches(document, collection);
    document_add(document, BLOCK_NOTE, about_differences);
    document->is_in_details = true;
    for (size_t i = 0; i < collection->count; i++) {
        const struct analysis *analysis = &collection->analyses[i];

        document_add(document, BLOCK_HEADING, words_of("%s by itself", letter_of(i).text).text);
        document_add(document, BLOCK_PARAGRAPH, answer_to(analysis, document->pool));
        add_not_measured(document, analysis);
        add_notes(document, analysis);
    }
}
