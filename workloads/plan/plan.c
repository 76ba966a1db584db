#include "workloads/plan/plan.h"

#include "base/units.h"
#include "workloads/plan/lineup.h"
#include "workloads/plan/matrix.h"
#include "workloads/scheme/catalog.h"

#include <string.h>
#include <sys/param.h>

const struct side *side_named(const struct group *group, const char *name)
{
    for (size_t i = 0; i < group->side_count; i++)
        if (strcmp(group->sides[i].name, name) == 0)
            return &group->sides[i];
    return NULL;
}

const struct group *first_group_on(const struct plan *plan, const struct target *target)
{
    const struct group *group = plan->groups;

    while (!is_on(group, target))
        group++;
    return group;
}

static uint64_t file_bytes_of(const struct group *group)
{
    const struct job job = {.workload = group->workload, .parameters = group->parameters};

    return job_blocks(&job) * group->parameters.block_size;
}

/* A hook is told its group's parameters, and may depend on them. */
bool can_share_files(const struct plan *plan, const struct group *a, const struct group *b)
{
    const struct hooks *hooks = &plan->hooks;

    return a->workload->has_one_file && b->workload->has_one_file && !*hooks->prepare &&
           !*hooks->start && !*hooks->stop && is_on(a, &b->target) &&
           a->parameters.cache == b->parameters.cache &&
           a->parameters.threads == b->parameters.threads && file_bytes_of(a) == file_bytes_of(b);
}

static bool was_skipped(const struct plan *plan, const char *name)
{
    for (size_t i = 0; i < plan->skipped_count; i++)
        if (strcmp(plan->skipped[i].side, name) == 0)
            return true;
    return false;
}

static void note_wishes_for_schemes(struct plan *plan, struct pool *pool)
{
    const struct texts list = draft_list(&plan->draft, "with", pool);

    plan->tuned = "";
    for (size_t i = 0; i < list.count; i++) {
        const struct scheme *scheme = scheme_named(list.items[i]);
        const bool is_tuned = asks_for_tuning(list.items[i]);

        if (scheme && was_skipped(plan, is_tuned ? scheme->name : list.items[i]))
            plan->lacks_named_scheme = true;
        if (scheme && is_tuned)
            plan->tuned = scheme->name;
    }
}

static void note_targets(struct plan *plan)
{
    plan->home = &plan->groups->target;
    for (const struct group *group = plan->groups; group < plan->groups + plan->group_count;
         group++) {
        plan->target_count += first_group_on(plan, &group->target) == group;
        if (is_real_disk(&group->target) && !is_real_disk(plan->home))
            plan->home = &group->target;
    }
}

void plan_complete(struct plan *plan, struct pool *pool)
{
    const struct draft *draft = &plan->draft;
    struct extent extent = {.groups = plan->group_count};

    note_targets(plan);
    for (size_t i = 0; i < plan->group_count; i++) {
        lineup_relate(&plan->groups[i], draft, pool);
        extent.most_sides = MAX(extent.most_sides, plan->groups[i].side_count);
        extent.has_arrivals |= has_arrivals(&plan->groups[i].parameters);
    }
    extent.targets = plan->target_count;
    plan->budget = budget_for(draft, extent);
    plan->command_name = draft_text(draft, "name");
    plan->has_score = draft_has(draft, "score");
    plan->figure_names = draft_names(draft, "figures", pool);
    for (size_t i = 0; i < MIN(plan->figure_names.count, (size_t)MAX_FIGURES); i++) {
        if (strcmp(plan->figure_names.items[i], P99_FIGURE) == 0) {
            plan->has_p99_figure = true;
            plan->p99_figure = i;
        }
    }
    note_wishes_for_schemes(plan, pool);
}

static void take_hooks(struct plan *plan, const struct draft *draft)
{
    const char *prepare = draft_text(draft, "prepare");
    const bool prepares_once = has_own_sides(draft) && !draft->shipped_workload;

    plan->hooks = (struct hooks){.prepare = prepares_once ? "" : prepare,
                                 .before = draft_text(draft, "before"),
                                 .start = draft_text(draft, "start"),
                                 .stop = draft_text(draft, "stop")};
    plan->prepare_once = prepares_once ? prepare : "";
}

int plan_resolve(struct plan *plan, const struct draft *draft, struct pool *pool,
                 struct error *error)
{
    double room_bytes = 0;
    int err = 0;

    parse_bytes(draft_text(draft, "size"), &room_bytes);
    *plan = (struct plan){
        .draft = *draft,
        .seed = (uint64_t)draft_number(draft, "seed"),
        /* Sampling in the kernel takes longer to end than a short run lasts. */
        .mount_options = pool_text(pool, "crypto=%s,transport=%s", draft_text(draft, "crypto"),
                                   asks_for_long_runs(draft) ? "auto" : "calibrated"),
        .scratch = draft_text(draft, "scratch"),
        .room_bytes = (uint64_t)room_bytes,
        .argv = draft->argv,
        .patterns = draft->patterns,
    };
    take_hooks(plan, draft);
    if (*plan->scratch)
        err = resolve_directory(&plan->scratch, pool, error);
    if (!err)
        err = matrix_expand(plan, pool, error);
    if (err)
        return err;
    plan_complete(plan, pool);
    return pool_check(pool, error);
}
