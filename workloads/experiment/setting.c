#include "workloads/experiment/setting.h"

#include "base/text.h"
#include "workloads/experiment/environment.h"
#include "workloads/experiment/room.h"
#include "workloads/load/pattern.h"

#include <string.h>

uint64_t seed_for(const struct plan *plan, uint64_t number)
{
    uint64_t state = plan->seed;

    state = random_next(&state) + number;
    return random_next(&state);
}

/* What a command or a hook is told. A parameter that the workload does not have is left out. */
static const char *const *environment_of(const struct parameters *set, const struct side *side,
                                         struct pool *pool)
{
    const struct {
        const char *name;
        const char *text;
        uint64_t number;
    } all[] = {{"SIDE", .text = side->name},
               {"VARIANT", .text = side->name},
               {"CACHE", .text = caching_name(set->cache)},
               {"SYNC", .text = syncing_name(set->sync)},
               {"BLOCK_SIZE", "", set->block_size},
               {"THREADS", "", set->threads},
               {"QUEUE_DEPTH", "", set->queue_depth},
               {"SIZE", "", set->size},
               {"RATE", "", set->objective_ns ? 0 : set->rate}};
    const char **settings = pool_alloc(pool, (COUNT_OF(all) + 1) * sizeof(*settings));

    _Static_assert(COUNT_OF(all) <= MAX_JOB_SETTINGS, "a command must have room for all");
    for (size_t i = 0, count = 0; settings && i < COUNT_OF(all); i++) {
        if (all[i].number)
            settings[count++] =
                pool_text(pool, "MEASFS_%s=%ju", all[i].name, (uintmax_t)all[i].number);
        else if (*all[i].text)
            settings[count++] = pool_text(pool, "MEASFS_%s=%s", all[i].name, all[i].text);
    }
    return settings;
}

static struct site site_of(const struct campaign *campaign, const struct group *group,
                           const struct side *side)
{
    const struct plan *plan = campaign->plan;
    const double data_bytes = data_bytes_of(plan, group, headway_of(campaign, group)->data_bytes);
    const bool may_change_user = geteuid() == 0 && (group->workload->is_command ||
                                                    *plan->hooks.prepare || *plan->prepare_once);

    return (struct site){.scheme = side->scheme,
                         .place = place_of(plan, group, side),
                         .settings = side->settings,
                         .cipher = side->cipher,
                         .device = side->has_model_below ? "" : group->target.device,
                         .options = plan->mount_options,
                         .filesystem = side->filesystem,
                         .image_bytes = image_bytes_of(group, side, data_bytes),
                         .is_direct = group->parameters.cache == CACHING_DIRECT,
                         .is_shared = *plan->hooks.start || may_change_user};
}

static bool has_namesake(const struct group *group, const struct side *side)
{
    for (const struct side *other = group->sides; other < group->sides + group->side_count; other++)
        if (other != side && strcmp(other->name, side->name) == 0)
            return true;
    return false;
}

struct instance instance_of(const struct campaign *campaign, const struct group *group,
                            const struct side *side, size_t number)
{
    const struct plan *plan = campaign->plan;
    struct pool *pool = campaign->experiment->pool;
    struct headway *headway = headway_of(campaign, group);

    return (struct instance){
        .name = has_namesake(group, side) ? pool_text(pool, "%s %s", side->name, side->cipher)
                                          : side->name,
        .site = site_of(campaign, group, side),
        .device_below = side->has_model_below ? group->target.device : "",
        .hooks = plan->hooks,
        .is_beside_fuse = has_side_on_fuse(plan, group),
        .job = {.workload = group->workload,
                .argument = *side->command ? side->command : group->argument,
                .argv = plan->argv,
                .environment = environment_of(&group->parameters, side, pool),
                .patterns = &plan->patterns,
                .p99_figure = plan->p99_figure,
                .prints_much = &headway->prints_much[side - group->sides],
                .parameters = group->parameters,
                .shuns_o_direct = group->shuns_o_direct,
                .seed = seed_for(plan, number),
                .context = group->context},
        .pace = &headway->paces[side - group->sides],
    };
}
