#include "workloads/report/devices.h"

#include "workloads/analysis/basis.h"
#include "workloads/report/choice.h"

#include <math.h>

static bool is_hidden_on(const struct analysis *analysis, const struct target *target,
                         const char *side)
{
    for (const struct table *table = analysis->tables;
         table < analysis->tables + analysis->table_count; table++) {
        const struct row *row = row_named(table, side);

        if (is_on(table->group, target) &&
            !(row && row->comparison_count && is_hidden(row->comparisons)))
            return false;
    }
    return true;
}

/* "loses" need not be said again where it is the same for all devices. */
static struct words effect_on(const struct analysis *analysis, const struct standing *own,
                              bool is_first)
{
    const struct target *target = &own->row->group->target;
    const enum yardstick yardstick = yardstick_on(analysis, target);
    const bool is_as_at_home = yardstick == yardstick_on(analysis, analysis->plan->home);
    const struct words effect = effect_words(yardstick, own->cost, own->ci95),
                       where = on_target_words(target);

    if (is_latency(yardstick))
        return words_of("%s %s", effect.text, where.text);
    if (!is_first && is_as_at_home)
        return words_of("%s %s", cost_words(own->cost, own->ci95).text, where.text);
    return words_of("%s of %s %s", effect.text, yardstick_name(yardstick), where.text);
}

struct words devices_words(const struct analysis *analysis)
{
    const struct plan *plan = analysis->plan;
    const struct ranking at_home = ranking_overall(analysis);
    const struct row *winner = at_home.places->row;
    struct names effects = {0}, hiding = {0};

    if (at_home.count == 0)
        return (struct words){""};
    for (const struct group *group = plan->groups; group < plan->groups + plan->group_count;
         group++) {
        const struct target *target = &group->target;
        const struct ranking ranking = ranking_on(analysis, target);
        const struct standing *own = standing_of(&ranking, winner);

        if (first_group_on(plan, target) != group || !own || isnan(own->cost) ||
            !can_choose_on(analysis, target))
            continue;
        if (!is_on(group, plan->home))
            names_add(&effects, effect_on(analysis, own, effects.count == 0).text);
        if (is_hidden_on(analysis, target, winner->side->name))
            names_add(&hiding, on_target_words(target).text);
    }
    if (effects.count == 0)
        return (struct words){""};
    return words_of(
        "%s %s.%s", side_words(winner).text, names_words(&effects).text,
        hiding.count ? words_of(" Its cost is hidden %s.", names_words(&hiding).text).text : "");
}
