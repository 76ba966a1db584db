#include "workloads/report/choice.h"

#include "workloads/scheme/catalog.h"

#include <math.h>

/* A sentence that names more is no answer. */
#define MOST_NAMED 4

const char choice_legend[] =
    "The cost is the share of the baseline's throughput that a scheme loses. p99 is its "
    "99th-percentile latency over the baseline's, and cpu is the same for the CPU time of equal "
    "work. Brackets hold 95% intervals. A scheme is level with the one above it if the intervals "
    "of their costs do not separate. A cost over several workloads is that of the geometric mean.";

/* What follows an item in "a, b and c". */
static const char *joint_after(size_t index, size_t count)
{
    return index + 1 == count ? "" : index + 2 == count ? " and " : ", ";
}

static struct words name_words(const struct cell *cell)
{
    return shortened(cell->variant, 60);
}

static struct words names_words(const struct ranking *ranking)
{
    const size_t named = ranking->count > MOST_NAMED ? MOST_NAMED - 1 : ranking->count;
    struct words names = {""};

    for (size_t i = 0; i < named; i++)
        names = words_of("%s%s%s", names.text, name_words(ranking->places[i].cell).text,
                         joint_after(i, named + (named < ranking->count)));
    return named < ranking->count ? words_of("%s%zu more", names.text, ranking->count - named)
                                  : names;
}

/* The cheapest, and those that are level with it. */
static struct ranking leaders_of(const struct ranking *ranking)
{
    struct ranking leaders = {0};

    for (size_t i = 0; i < ranking->count; i++)
        if (are_level(ranking->places, &ranking->places[i]))
            leaders.places[leaders.count++] = ranking->places[i];
    return leaders;
}

/* A workload in which another scheme is shown to cost less than the one that does over all. */
static struct words exception_words(const struct experiment *experiment, const struct cell *winner)
{
    struct words found = {""};
    size_t count = 0;

    for (const struct cell *group = experiment->cells; group->workload; group++) {
        const struct ranking ranking =
            group->group == group ? ranking_in(group) : (struct ranking){0};

        for (const struct standing *at = ranking.places; at < ranking.places + ranking.count; at++)
            if (cell_is(at->cell, winner->variant) && !are_level(at, ranking.places) &&
                count++ == 0)
                found =
                    words_of(", but %s costs less for %s", name_words(ranking.places->cell).text,
                             shortened(label_of(group), 60).text);
    }
    return count > 1 ? words_of("%s, and %s does not lead in %zu more", found.text,
                                name_words(winner).text, count - 1)
                     : found;
}

static struct words standing_words(const struct standing *standing)
{
    return cost_words(standing->cost, standing->ci95);
}

struct words choice_words(const struct experiment *experiment)
{
    const struct ranking ranking = ranking_overall(experiment), leaders = leaders_of(&ranking);
    const size_t groups = group_count_of(experiment);
    const struct standing *first = ranking.places;
    struct words loss;

    if (ranking.count == 0)
        return words_of("There is no verdict on these schemes. The notes say why.");
    loss = words_of("%s of throughput%s", standing_words(first).text,
                    groups > 1 ? words_of(" over %zu workloads", groups).text : "");
    if (ranking.count == 1)
        return words_of("On this disk, %s costs %s.", names_words(&ranking).text, loss.text);
    if (leaders.count > 1)
        return words_of(
            "On this disk, %s are level%s, with %s at %s%s.", names_words(&leaders).text,
            leaders.count < ranking.count ? " and cost least" : "", name_words(first->cell).text,
            loss.text, exception_words(experiment, first->cell).text);
    return words_of("On this disk, %s costs least, at %s, and %s is next, at %s%s.",
                    names_words(&leaders).text, loss.text, name_words(first[1].cell).text,
                    standing_words(&first[1]).text, exception_words(experiment, first->cell).text);
}

const char *place_word(const struct ranking *ranking, size_t index)
{
    const struct standing *own = &ranking->places[index];

    if (index > 0)
        return are_level(own - 1, own) ? "level" : "";
    return ranking->count > 1 && !isnan(own[1].cost) && leaders_of(ranking).count == 1 ? "least"
                                                                                       : "";
}

struct words loop_words(const struct experiment *experiment)
{
    const size_t count = experiment->comparison_count - experiment->cost_count;
    struct ranking on_loop = {0};
    struct words costs = {""};

    for (const struct cell *cell = experiment->cells; cell; cell = cell->next_in_group)
        if (strcmp(cell->baseline, IMAGE_SIDE) == 0 && on_loop.count < MAX_SIDES)
            on_loop.places[on_loop.count++].cell = cell;
    if (on_loop.count == 0 || count == 0)
        return costs;
    for (size_t i = 0; i < count; i++) {
        const struct comparison *loop = experiment->comparisons[experiment->cost_count + i];

        costs = words_of("%s%s for %s%s", costs.text,
                         loop->doubt ? "an unknown share"
                                     : cost_words(loop->paired.cost, loop->paired.ci95).text,
                         shortened(label_of(loop->side), 60).text, joint_after(i, count));
    }
    return words_of(
        "%s ran on a new ext4 on a loop device, so the baseline there is image, the same "
        "without encryption. A real partition has no loop, and where the loop is slow, it hides a "
        "part of the scheme's cost. Against the directory, image itself costs %s.",
        names_words(&on_loop).text, costs.text);
}

struct words tuning_words(const struct tuning *tuning)
{
    const struct standing *best = &tuning->best;
    struct words ratio;

    if (!best->cell)
        return (struct words){""};
    ratio =
        measure_words((struct ratio){1 - best->cost, {1 - best->ci95.high, 1 - best->ci95.low}});
    if (!tuning->is_better)
        return words_of(
            "None of %zu other settings is shown to be better than the default of %s, so "
            "keep that. The closest, %s, had %s times its throughput.",
            tuning->tried, tuning->usual->variant, best->cell->variant, ratio.text);
    return words_of(
        "The best of %zu other settings is %s, with %s times the throughput of the default%s. "
        "These options give it:",
        tuning->tried, best->cell->variant, ratio.text,
        tuning->loses_in
            ? words_of(", although it is slower for %s", label_of(tuning->loses_in)).text
            : "");
}

char *advice_for(const struct tuning *tuning)
{
    const struct scheme *scheme = tuning->is_better ? scheme_named(tuning->usual->variant) : NULL;
    char *advice = NULL;
    size_t size;
    FILE *out = scheme && scheme->advise ? open_memstream(&advice, &size) : NULL;

    if (out) {
        scheme->advise(settings_in(tuning->best.cell->variant), out);
        fclose(out);
    }
    return advice;
}

const struct scheme *newly_named_scheme(const struct cell *cell)
{
    const struct cell *first = cell->group;

    while (scheme_named(first->variant) != scheme_named(cell->variant))
        first = first->next_in_group;
    return first == cell ? scheme_named(cell->variant) : NULL;
}

struct words scheme_words(const struct scheme *scheme, const struct cell *cell)
{
    return words_of("It is %s.%s%s", scheme->summary, *cell->setup ? " " : "", cell->setup);
}
