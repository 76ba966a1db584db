#include "workloads/report/choice.h"

#include "workloads/analysis/basis.h"
#include "workloads/scheme/catalog.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* With so few workloads, the figures show the second place as quickly as a sentence would. */
#define TABLES_AT_A_GLANCE 2

static struct words name_of(const struct standing *standing)
{
    return side_words(standing->row);
}

static const struct target *target_of(const struct standing *standing)
{
    return &standing->row->group->target;
}

/* Such as "loses 15% (13 to 17)", for a standing over all workloads on its target. */
static struct words standing_words(const struct analysis *analysis, const struct standing *standing)
{
    return effect_words(yardstick_on(analysis, target_of(standing)), standing->cost,
                        standing->ci95);
}

static bool is_at_home(const struct analysis *analysis, const struct table *table)
{
    return is_on(table->group, analysis->plan->home);
}

static size_t count_home_tables(const struct analysis *analysis)
{
    size_t count = 0;

    for (size_t i = 0; i < analysis->table_count; i++)
        count += is_at_home(analysis, &analysis->tables[i]);
    return count;
}

bool can_choose_on(const struct analysis *analysis, const struct target *target)
{
    size_t missed = 0;

    for (size_t i = 0; i < analysis->cost_count; i++) {
        const struct comparison *at = analysis->comparisons[i];

        if (!is_on(at->row->group, target))
            continue;
        if (!misses_the_cost(at))
            return true;
        missed++;
    }
    return missed == 0;
}

/* Whether none of the choices from `first` on has been shown to cost less than that at `index`. */
static bool may_be_cheapest(const struct ranking *ranking, size_t first, size_t index)
{
    for (size_t i = first; i < index; i++)
        if (!are_too_close(&ranking->places[i], &ranking->places[index]))
            return false;
    return true;
}

struct names as_cheap_as(const struct ranking *ranking, size_t index)
{
    struct names names = {0};

    for (size_t i = index; i < ranking->choices; i++)
        if (may_be_cheapest(ranking, index, i))
            names_add(&names, name_of(&ranking->places[i]).text);
    return names;
}

/* What has to be done before the cheapest scheme, or one that is as cheap, can be used. */
static struct words conditions_words(const struct ranking *ranking)
{
    struct words all = {""};

    for (size_t i = 0; i < ranking->choices; i++) {
        const struct standing *at = &ranking->places[i];

        if (*at->row->side->condition && may_be_cheapest(ranking, 0, i))
            all = words_of("%s You can use %s %s.", all.text, name_of(at).text,
                           at->row->side->condition);
    }
    return all;
}

static struct words place_words(const struct analysis *analysis)
{
    const struct target *home = analysis->plan->home;

    if (!is_real_disk(home))
        return words_of("data %s", on_target_words(home).text);
    return *home->directory ? shortened(home->directory, 60) : words_of("this disk");
}

static struct words scope_words(const struct analysis *analysis)
{
    const struct group *group = first_group_on(analysis->plan, analysis->plan->home);

    if (count_home_tables(analysis) > 1)
        return words_of("on average over %zu workloads", count_home_tables(analysis));
    return words_of("for %s", group->workload->is_command && !*analysis->plan->command_name
                                  ? "this command"
                                  : label_words(group).text);
}

static struct words runner_up_words(const struct analysis *analysis, const struct ranking *ranking)
{
    const struct names next = as_cheap_as(ranking, 1);
    const struct words effect = standing_words(analysis, &ranking->places[1]);

    if (count_home_tables(analysis) <= TABLES_AT_A_GLANCE)
        return (struct words){""};
    if (next.count == 1)
        return words_of(" Next is %s, which %s.", names_words(&next).text, effect.text);
    return words_of(" Next are %s, which are too close to rank. %s %s.", names_words(&next).text,
                    name_of(&ranking->places[1]).text, effect.text);
}

static struct words order_words(const struct analysis *analysis, const struct ranking *ranking)
{
    const struct standing *first = ranking->places;
    const struct names leaders = as_cheap_as(ranking, 0);
    const struct words place = place_words(analysis), conditions = conditions_words(ranking);
    const enum yardstick yardstick = yardstick_on(analysis, analysis->plan->home);
    const struct words effect = words_of("%s %s%s %s", standing_words(analysis, first).text,
                                         is_latency(yardstick) ? "of unencrypted files" : "of ",
                                         is_latency(yardstick) ? "" : yardstick_name(yardstick),
                                         scope_words(analysis).text);

    if (ranking->choices == 1)
        return words_of("%s %s, %s %s.%s", is_real_disk(target_of(first)) ? "In" : "For",
                        place.text, name_of(first).text, effect.text, conditions.text);
    if (leaders.count > 1)
        return words_of("%s are too close to rank as the cheapest way to encrypt %s. %s %s.%s",
                        names_words(&leaders).text, place.text, name_of(first).text, effect.text,
                        conditions.text);
    return words_of("%s is the cheapest way to encrypt %s. It %s.%s%s", name_of(first).text,
                    place.text, effect.text, conditions.text,
                    runner_up_words(analysis, ranking).text);
}

/* The workloads in which another scheme is shown to cost less than the one that does over all. */
static struct words exception_words(const struct analysis *analysis, const struct row *winner)
{
    struct names groups = {0}, rivals = {0};

    for (size_t i = 0; i < analysis->table_count; i++) {
        const struct ranking ranking = ranking_in(&analysis->tables[i]);
        const struct standing *own = standing_of(&ranking, winner);

        if (own && is_at_home(analysis, &analysis->tables[i]) &&
            !are_too_close(own, ranking.places)) {
            names_add(&groups, label_words(analysis->tables[i].group).text);
            names_add(&rivals, name_of(ranking.places).text);
        }
    }
    if (groups.count == 0)
        return (struct words){""};
    return words_of(" For %s, %s less.", names_words(&groups).text,
                    rivals.count > 1 ? "others lose"
                                     : words_of("%s loses", names_words(&rivals).text).text);
}

/* Whether a scheme that loses more was shown to be faster, since its baseline was. */
static bool is_outrun_in(const struct table *table, const struct plan *plan,
                         const struct row *winner)
{
    const struct ranking ranking = ranking_in(table);
    const struct standing *own = standing_of(&ranking, winner);

    for (const struct standing *other = own; own && other < ranking.places + ranking.choices;
         other++)
        if (other->row->comparisons->baseline != own->row->comparisons->baseline &&
            judged_between(own->row, other->row, plan, plan->budget.significance).ci95.low > 0)
            return true;
    return false;
}

static struct words outrun_words(const struct analysis *analysis, const struct row *winner)
{
    const bool is_on_image = winner->comparisons->baseline->side->role == SIDE_IMAGE;
    struct names groups = {0};

    for (size_t i = 0; i < analysis->table_count; i++)
        if (is_at_home(analysis, &analysis->tables[i]) &&
            is_outrun_in(&analysis->tables[i], analysis->plan, winner))
            names_add(&groups, label_words(analysis->tables[i].group).text);
    if (groups.count == 0)
        return (struct words){""};
    return words_of(" For %s, another scheme was faster, but %s ran on a loop device.",
                    names_words(&groups).text, is_on_image ? side_words(winner).text : "that one");
}

bool choice_names_loop_device(const struct analysis *analysis)
{
    const struct ranking ranking = ranking_overall(analysis);

    return ranking.choices && can_choose(analysis) &&
           *outrun_words(analysis, ranking.places->row).text;
}

static bool has_usable_scheme(const struct ranking *ranking)
{
    for (size_t i = 0; i < ranking->count; i++)
        if (!ranking->places[i].row->side->needs_other_filesystem)
            return true;
    return false;
}

/* The schemes that are not among the choices. */
static const char *others_words(const struct ranking *ranking, enum yardstick yardstick,
                                struct pool *pool)
{
    struct names unranked = {0};
    const char *text = "";

    for (const struct standing *at = ranking->places + ranking->choices;
         at < ranking->places + ranking->count; at++) {
        if (isnan(at->cost))
            names_add(&unranked, name_of(at).text);
        else if (at == ranking->places + ranking->choices ||
                 strcmp(at->row->side->condition, at[-1].row->side->condition) != 0)
            text = pool_text(pool, "%s %s would %s %s%s, %s.", text, name_of(at).text,
                             is_latency(yardstick) ? "have" : "lose",
                             judged_words(yardstick, at->cost, at->ci95).text,
                             is_latency(yardstick) ? " the latency" : "", at->row->side->condition);
    }
    return unranked.count
               ? pool_text(pool, "%s There is no verdict on %s.", text, names_words(&unranked).text)
               : text;
}

const char *choice_answer(const struct analysis *analysis, struct pool *pool)
{
    const struct ranking ranking = ranking_overall(analysis);
    const struct row *winner = ranking.places->row;
    const enum yardstick yardstick = yardstick_on(analysis, analysis->plan->home);

    if (ranking.count == 0 || isnan(ranking.places->cost))
        return "There is no verdict on these schemes. The notes say why.";
    if (ranking.choices == 0)
        return pool_text(pool, "%s %s as it is.%s",
                         has_usable_scheme(&ranking) ? "No scheme with a verdict can be used in"
                                                     : "No scheme that was measured can be used in",
                         place_words(analysis).text, others_words(&ranking, yardstick, pool));
    return pool_text(pool, "%s%s%s%s", order_words(analysis, &ranking).text,
                     exception_words(analysis, winner).text, outrun_words(analysis, winner).text,
                     others_words(&ranking, yardstick, pool));
}

/* Saved results can name a scheme that this measfs does not know. */
static struct protection protection_of(const struct standing *standing)
{
    const struct scheme *scheme = scheme_named(standing->row->side->name);

    return scheme ? scheme->protection : (struct protection){0};
}

/* Nothing if all of the schemes, or none, have that weakness. */
static struct words weakness_words(const struct names *weak, size_t schemes, const char *of_one,
                                   const char *of_several)
{
    if (weak->count == 0 || weak->count == schemes)
        return (struct words){""};
    return words_of("%s %s.", names_words(weak).text, weak->count == 1 ? of_one : of_several);
}

void add_weaknesses(struct document *document, const struct analysis *analysis)
{
    const struct ranking ranking = ranking_overall(analysis);
    struct names with_plain_names = {0}, without_checks = {0};

    for (const struct standing *at = ranking.places; at < ranking.places + ranking.count; at++) {
        if (!protection_of(at).hides_names)
            names_add(&with_plain_names, name_of(at).text);
        if (!protection_of(at).detects_changes)
            names_add(&without_checks, name_of(at).text);
    }
    document_add(document, BLOCK_NOTE,
                 weakness_words(&with_plain_names, ranking.count, "leaves file names readable",
                                "leave file names readable")
                     .text);
    document_add(document, BLOCK_NOTE,
                 weakness_words(&without_checks, ranking.count, "does not detect changed contents",
                                "do not detect changed contents")
                     .text);
}

static struct words tuning_words(const struct tuning *tuning)
{
    const struct standing *best = &tuning->best;
    const struct words ratio =
        measure_words(kept_of((struct paired_cost){.cost = best->cost, .ci95 = best->ci95}));
    const enum yardstick yardstick = best->row->table->yardstick;
    const char *speed = yardstick_name(is_latency(yardstick) ? BY_SEVERAL : yardstick);
    struct words losses = {""};

    if (!tuning->is_better)
        return words_of(
            "None of %zu other settings is shown to be better than the default of %s, so "
            "keep that. The closest, %s, had %s times its %s.",
            tuning->tried, tuning->usual->side->name, best->row->side->name, ratio.text, speed);
    if (tuning->losses)
        losses =
            words_of(", although it is slower for %s%s", label_words(tuning->loses_in).text,
                     tuning->losses > 1 ? words_of(" and %zu more", tuning->losses - 1).text : "");
    return words_of("The best of %zu other settings is %s, with %s times the %s of the default%s. "
                    "These options give it:",
                    tuning->tried, best->row->side->name, ratio.text, speed, losses.text);
}

char *advice_for(const struct tuning *tuning)
{
    const struct scheme *scheme =
        tuning->is_better ? scheme_named(tuning->usual->side->name) : NULL;
    char *advice = NULL;
    size_t size;
    FILE *out = scheme && scheme->advise ? open_memstream(&advice, &size) : NULL;

    if (out) {
        scheme->advise(settings_in(tuning->best.row->side->name), out);
        fclose(out);
    }
    return advice;
}

void add_tuning(struct document *document, const struct analysis *analysis)
{
    const struct tuning tuning = tuning_of(analysis);
    char *advice = advice_for(&tuning);

    if (tuning.best.row)
        document_add(document, BLOCK_PARAGRAPH, tuning_words(&tuning).text);
    if (advice)
        document_add(document, BLOCK_CODE, advice);
    free(advice);
}
