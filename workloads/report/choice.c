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
    return shortened(cell->variant, 78);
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

/* The one at `index`, and those after it that are level with it. */
static struct ranking level_from(const struct ranking *ranking, size_t index)
{
    struct ranking level = {0};

    for (size_t i = index; i < ranking->count; i++)
        if (are_level(&ranking->places[index], &ranking->places[i]))
            level.places[level.count++] = ranking->places[i];
    return level;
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

static struct words order_words(const struct experiment *experiment, const struct ranking *ranking)
{
    const struct ranking leaders = level_from(ranking, 0), next = level_from(ranking, 1);
    const size_t groups = group_count_of(experiment), last = leaders.count - 1;
    const struct standing *first = ranking->places;
    const struct words loss =
        words_of("%s of throughput%s", standing_words(first).text,
                 groups > 1 ? words_of(" over %zu workloads", groups).text : "");
    /* A wide interval can make one level with the first that ranks behind one that is not. */
    const bool are_ahead =
        leaders.count < ranking->count && leaders.places[last].cell == first[last].cell;

    if (ranking->count == 1)
        return words_of("%s costs %s", name_words(first->cell).text, loss.text);
    if (leaders.count > 1)
        return words_of("%s are level%s, with %s at %s", names_words(&leaders).text,
                        are_ahead ? " and cost least" : "", name_words(first->cell).text,
                        loss.text);
    return words_of("%s costs least, at %s, and %s %s %s", name_words(first->cell).text, loss.text,
                    names_words(&next).text,
                    next.count > 1 ? "are next and level, from" : "is next, at",
                    standing_words(&first[1]).text);
}

/* Those that a missing verdict keeps out of the ranking. */
static struct words unranked_words(const struct experiment *experiment,
                                   const struct ranking *ranking)
{
    const struct ranking all = ranking_in(experiment->cells);
    struct ranking unranked = {0};

    for (size_t i = 0; i < all.count; i++) {
        size_t place = 0;

        while (place < ranking->count && ranking->places[place].cell != all.places[i].cell)
            place++;
        if (place == ranking->count)
            unranked.places[unranked.count++] = all.places[i];
    }
    return words_of("%s%s", unranked.count ? "; for want of a verdict, that leaves out " : "",
                    names_words(&unranked).text);
}

struct words choice_words(const struct experiment *experiment)
{
    const struct ranking ranking = ranking_overall(experiment);

    if (ranking.count == 0)
        return words_of("There is no verdict on these schemes. The notes say why.");
    return words_of("On this disk, %s%s%s.", order_words(experiment, &ranking).text,
                    exception_words(experiment, ranking.places->cell).text,
                    unranked_words(experiment, &ranking).text);
}

const char *place_word(const struct ranking *ranking, size_t index)
{
    const struct standing *own = &ranking->places[index];

    if (index > 0)
        return are_level(own - 1, own) ? "level" : "";
    return ranking->count > 1 && !isnan(own[1].cost) && level_from(ranking, 0).count == 1 ? "least"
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
    struct words ratio, losses = {""};

    if (!best->cell)
        return (struct words){""};
    ratio =
        measure_words((struct ratio){1 - best->cost, {1 - best->ci95.high, 1 - best->ci95.low}});
    if (!tuning->is_better)
        return words_of(
            "None of %zu other settings is shown to be better than the default of %s, so "
            "keep that. The closest, %s, had %s times its throughput.",
            tuning->tried, tuning->usual->variant, best->cell->variant, ratio.text);
    if (tuning->losses)
        losses =
            words_of(", although it is slower for %s%s", label_of(tuning->loses_in),
                     tuning->losses > 1 ? words_of(" and %zu more", tuning->losses - 1).text : "");
    return words_of(
        "The best of %zu other settings is %s, with %s times the throughput of the default%s. "
        "These options give it:",
        tuning->tried, best->cell->variant, ratio.text, losses.text);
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
