#include "workloads/plan/matrix.h"

#include "base/units.h"
#include "workloads/load/cores.h"
#include "workloads/plan/lineup.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

/* Larger requests keep a disk busy with few callers. */
#define SMALL_REQUEST_BYTES (16 * KIB)

/* The depth of queue at which drives are rated. A machine with many cores gets two for each. */
#define SATURATING_CALLERS 32U

struct matrix {
    struct plan *plan;
    struct pool *pool;
    size_t target_count;
    struct target targets[DRAFT_MAX_VALUES];
    struct lineup lineup;
};

/* One combination of a workload's parameters, while they are being chosen. */
struct choice {
    const struct draft *draft;
    size_t number;       /* what is left of it: each parameter takes one digit */
    size_t combinations; /* of the parameters so far */
    const char *label;
    struct pool *pool;
};

static int refuse_as_too_large(struct error *error)
{
    return fail(error, -EINVAL, "the plan: it has more than %d cells", MAX_CELLS);
}

static int find_real_target(struct target *target, const char *text, struct pool *pool,
                            struct error *error)
{
    target->name = pool_text(pool, "%.*s", (int)strcspn(text, "="), text);
    target->directory = strchr(text, '=') + 1;
    return fail_in(error, resolve_directory(&target->directory, pool, error), "%s", target->name);
}

static int find_modelled_target(struct target *target, const char *text, struct pool *pool,
                                struct error *error)
{
    const int err = device_profile_load(&target->profile, text, error);
    char path[PATH_MAX];

    if (err)
        return err;
    target->name = pool_text(pool, "%s", target->profile.name);
    target->is_modelled = true;
    target->device =
        strpbrk(text, "./") && realpath(text, path) ? pool_text(pool, "%s", path) : text;
    return 0;
}

/* Sides that bring their own directories have one target, which has no name. */
static int find_targets(struct matrix *matrix, struct error *error)
{
    const struct texts list = draft_list(&matrix->plan->draft, "targets", matrix->pool);
    int err = 0;

    matrix->target_count = MAX(list.count, 1U);
    for (size_t i = 0; i < matrix->target_count; i++)
        matrix->targets[i] = (struct target){.name = "", .directory = "", .device = ""};
    for (size_t i = 0; !err && i < list.count; i++) {
        struct target *target = &matrix->targets[i];

        err = strchr(list.items[i], '=')
                  ? find_real_target(target, list.items[i], matrix->pool, error)
                  : find_modelled_target(target, list.items[i], matrix->pool, error);
        for (size_t earlier = 0; !err && earlier < i; earlier++)
            if (strcmp(matrix->targets[earlier].name, target->name) == 0)
                return fail(error, -EINVAL, "%s: two targets have this name", target->name);
    }
    return err;
}

/* A group that is there already, or that no side suits, is left out. */
static int add_group(struct matrix *matrix, struct group group, struct error *error)
{
    struct plan *plan = matrix->plan;

    for (size_t i = 0; i < plan->group_count; i++)
        if (strcmp(plan->groups[i].label, group.label) == 0 &&
            strcmp(plan->groups[i].target.name, group.target.name) == 0)
            return 0;
    lineup_place(&matrix->lineup, &group);
    if (plan->cell_count + group.side_count > MAX_CELLS)
        return refuse_as_too_large(error);
    for (size_t i = 0; i < group.side_count; i++)
        group.sides[i].cell = plan->cell_count++;
    if (group.side_count)
        plan->groups[plan->group_count++] = group;
    return 0;
}

/* One caller shows what a request's latency costs, and many what its CPU time does. */
static int add_saturating_twin(struct matrix *matrix, struct group group, struct error *error)
{
    struct parameters *set = &group.parameters;

    if (!group.workload->is_random || set->block_size > SMALL_REQUEST_BYTES ||
        set->queue_depth > 1 || strcmp(draft_text(&matrix->plan->draft, "threads"), AUTOMATIC) != 0)
        return 0;
    set->threads = MIN(MAX(SATURATING_CALLERS, 2 * cores_allowed()), (unsigned)JOB_MAX_THREADS);
    group.label = pool_text(matrix->pool, "%s threads=%ju", group.label, (uintmax_t)set->threads);
    return add_group(matrix, group, error);
}

/* A parameter that varies is added to the label. */
static const char *choose_among(struct choice *choice, const char *key, struct texts values)
{
    const char *value;

    if (values.count == 0)
        return "";
    value = values.items[choice->number % values.count];
    choice->number /= values.count;
    choice->combinations *= values.count;
    if (values.count > 1)
        choice->label = pool_text(choice->pool, "%s %s=%s", choice->label, key, value);
    return value;
}

static const char *choose(struct choice *choice, const char *key)
{
    return choose_among(choice, key, draft_list(choice->draft, key, choice->pool));
}

static uint64_t choose_amount(struct choice *choice, const char *key, uint64_t fallback)
{
    double amount;

    return parse_bytes(choose(choice, key), &amount) ? (uint64_t)amount : fallback;
}

static enum caching choose_caching(struct choice *choice, const struct workload *workload)
{
    const struct texts states = draft_list(choice->draft, "cache", choice->pool);

    for (size_t i = 0; workload->needs_cache && i < states.count; i++)
        if (caching_named(states.items[i]) == CACHING_DIRECT)
            states.items[i] = caching_name(CACHING_COLD);
    return caching_named(choose_among(choice, "cache", states));
}

static struct parameters choose_parameters(struct choice *choice, const struct workload *workload)
{
    struct parameters chosen = {0};

    if (workload->uses & USES_BLOCK)
        chosen.block_size = choose_amount(choice, "block_size", workload->default_block);
    if (workload->uses & USES_THREADS)
        chosen.threads = choose_amount(choice, "threads", 1);
    if (workload->uses & USES_QUEUE)
        chosen.queue_depth = choose_amount(choice, "queue_depth", 1);
    if (workload->uses & USES_SYNC)
        chosen.sync = syncing_named(choose(choice, "sync"));
    if (workload->uses & USES_SIZE)
        chosen.size = choose_amount(choice, "size", workload->default_size);
    chosen.cache = choose_caching(choice, workload);
    return chosen;
}

/* `group` has all that its combinations share. */
static int add_combinations(struct matrix *matrix, struct group group, struct error *error)
{
    const size_t targets = matrix->target_count;
    const char *label = group.label;
    int err = 0;

    for (size_t i = 0, count = 1; !err && i < count; i++) {
        struct choice choice = {&matrix->plan->draft, i / targets, 1, label, matrix->pool};

        group.parameters = choose_parameters(&choice, group.workload);
        group.label = choice.label;
        group.target = matrix->targets[i % targets];
        count = choice.combinations * targets;
        err = count > MAX_CELLS ? refuse_as_too_large(error) : add_group(matrix, group, error);
        if (!err)
            err = add_saturating_twin(matrix, group, error);
    }
    return err;
}

static int read_workloads_file(struct group *group, struct pool *pool, struct error *error)
{
    char path[PATH_MAX];
    struct stat attr;
    int err;

    if (!realpath(group->argument, path))
        return fail_errno(error, -errno, "%s", group->argument);
    if (stat(path, &attr) == 0 && !S_ISREG(attr.st_mode))
        return fail(error, -EINVAL, "%s: not a regular file, as a workload's has to be",
                    group->argument);
    err = group->workload->read_file(group->argument, &group->context, error);
    if (group->context && !pool_own(pool, group->context, group->workload->free_context))
        return pool_check(pool, error);
    group->argument = pool_text(pool, "%s", path);
    return err;
}

static int add_workload(struct matrix *matrix, const char *text, struct error *error)
{
    const struct workload *workload = workload_named(text);
    const struct draft *draft = &matrix->plan->draft;
    struct group group = {
        .name = workload->name,
        .workload = workload,
        .argument = strchr(text, '=') ? strchr(text, '=') + 1 : "",
        .label = draft->argv ? workload->name : text,
        .unit = workload->is_command && draft_has(draft, "score") ? "score" : workload->unit,
    };
    int err = workload->read_file ? read_workloads_file(&group, matrix->pool, error) : 0;

    if (!err)
        err = add_combinations(matrix, group, error);
    return err || !workload->companion ? err : add_workload(matrix, workload->companion, error);
}

int matrix_expand(struct plan *plan, struct pool *pool, struct error *error)
{
    struct matrix matrix = {.plan = plan, .pool = pool};
    const struct texts workloads = draft_workloads(&plan->draft, pool);
    int err;

    plan->groups = pool_alloc(pool, MAX_CELLS * sizeof(*plan->groups));
    err = pool_check(pool, error);
    if (!err)
        err = find_targets(&matrix, error);
    if (!err)
        err = lineup_choose(&matrix.lineup, plan, matrix.targets[0].directory, pool, error);
    for (size_t i = 0; !err && i < workloads.count; i++)
        err = add_workload(&matrix, workloads.items[i], error);
    if (!err && plan->group_count == 0)
        return fail(error, -EINVAL, "native: this variant needs a real target, as NAME=DIRECTORY");
    return err;
}
