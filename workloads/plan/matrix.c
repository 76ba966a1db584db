#include "workloads/plan/matrix.h"

#include "base/units.h"
#include "workloads/load/cores.h"
#include "workloads/plan/lineup.h"
#include "workloads/plan/targets.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

/* Larger requests keep a disk busy with few callers. */
#define SMALL_REQUEST_BYTES (16 * KIB)

struct matrix {
    struct plan *plan;
    struct pool *pool;
    struct targets targets;
    struct lineup *lineups; /* one for each target */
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

/* A group that is there already, or that no side suits, is left out. */
static int add_group(struct matrix *matrix, struct group group, size_t target, struct error *error)
{
    struct plan *plan = matrix->plan;

    group.target = matrix->targets.items[target];
    for (size_t i = 0; i < plan->group_count; i++)
        if (strcmp(plan->groups[i].label, group.label) == 0 &&
            is_on(&plan->groups[i], &group.target))
            return 0;
    lineup_place(&matrix->lineups[target], &plan->draft, &group);
    if (plan->cell_count + group.side_count > MAX_CELLS)
        return refuse_as_too_large(error);
    for (size_t i = 0; i < group.side_count; i++)
        group.sides[i].cell = plan->cell_count++;
    if (group.side_count)
        plan->groups[plan->group_count++] = group;
    return 0;
}

static uint64_t saturating_callers(void)
{
    return MIN(MAX(SATURATING_CALLERS, 2 * cores_allowed()), (unsigned)JOB_MAX_THREADS);
}

static bool chooses_callers(const struct draft *draft)
{
    return strcmp(draft_text(draft, "threads"), AUTOMATIC) == 0;
}

/* One caller shows what a request's latency costs, and many what its CPU time does. */
static int add_saturating_twin(struct matrix *matrix, struct group group, size_t target,
                               struct error *error)
{
    struct parameters *set = &group.parameters;

    if (!group.workload->is_random || set->block_size > SMALL_REQUEST_BYTES ||
        set->queue_depth > 1 || has_arrivals(set) || !chooses_callers(&matrix->plan->draft))
        return 0;
    set->threads = saturating_callers();
    group.label = pool_text(matrix->pool, "%s threads=%ju", group.label, (uintmax_t)set->threads);
    return add_group(matrix, group, target, error);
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

/* Arrivals are not to wait for a thread, unless they are the pieces of one stream. */
static void choose_arrivals(struct choice *choice, const struct workload *workload,
                            struct parameters *chosen)
{
    const bool is_one_stream = workload->pass_of && !workload->is_random;
    double objective_ns;

    chosen->rate = choose_amount(choice, "rate", workload->default_rate);
    if (parse_latency(draft_text(choice->draft, "p99"), &objective_ns))
        chosen->objective_ns = (uint64_t)objective_ns;
    if (has_arrivals(chosen) && chooses_callers(choice->draft) && !is_one_stream &&
        !workload->is_command)
        chosen->threads = saturating_callers();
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
    if (workload->uses & USES_RATE)
        choose_arrivals(choice, workload, &chosen);
    return chosen;
}

/* `group` has all that its combinations share. */
static int add_combinations(struct matrix *matrix, struct group group, struct error *error)
{
    const size_t targets = matrix->targets.count;
    const char *label = group.label;
    int err = 0;

    for (size_t i = 0, count = 1; !err && i < count; i++) {
        struct choice choice = {&matrix->plan->draft, i / targets, 1, label, matrix->pool};

        group.parameters = choose_parameters(&choice, group.workload);
        group.label = choice.label;
        group.sets_its_pace =
            group.parameters.rate ||
            (group.workload->states_its_pace && group.workload->states_its_pace(group.context));
        count = choice.combinations * targets;
        err = count > MAX_CELLS ? refuse_as_too_large(error)
                                : add_group(matrix, group, i % targets, error);
        if (!err)
            err = add_saturating_twin(matrix, group, i % targets, error);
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

static const char *unit_of(const struct workload *workload, const struct draft *draft)
{
    if (!workload->is_command)
        return workload->unit;
    if (draft_has(draft, "unit"))
        return draft_text(draft, "unit");
    if (draft_has(draft, "p99"))
        return "ops/s";
    return draft_has(draft, "score") ? "score" : workload->unit;
}

static int add_workload(struct matrix *matrix, const char *text, struct error *error)
{
    const struct workload *workload = workload_named(text);
    const struct draft *draft = &matrix->plan->draft;
    struct group group = {
        .name = draft->shipped_workload ? draft->shipped_workload : workload->name,
        .workload = workload,
        .argument = strchr(text, '=') ? strchr(text, '=') + 1 : "",
        .label = draft_has(draft, "name") ? draft_text(draft, "name")
                 : draft->argv            ? workload->name
                                          : text,
        .unit = unit_of(workload, draft),
    };
    int err = workload->read_file ? read_workloads_file(&group, matrix->pool, error) : 0;

    if (!err)
        err = add_combinations(matrix, group, error);
    return err || !workload->companion ? err : add_workload(matrix, workload->companion, error);
}

static bool has_side_named(const struct lineup *lineup, const char *name)
{
    for (size_t i = 0; i < lineup->count; i++)
        if (strcmp(lineup->sides[i].name, name) == 0)
            return true;
    return false;
}

static int choose_lineups(struct matrix *matrix, struct error *error)
{
    const struct targets *targets = &matrix->targets;
    struct plan *plan = matrix->plan;
    int err;

    matrix->lineups = pool_alloc(matrix->pool, targets->count * sizeof(*matrix->lineups));
    err = pool_check(matrix->pool, error);
    for (size_t i = 0; !err && i < targets->count; i++)
        err = lineup_choose(&matrix->lineups[i], plan, &targets->items[i], matrix->pool, error);
    for (struct skipped *at = plan->skipped; !err && at < plan->skipped + plan->skipped_count;
         at++) {
        bool is_measured = false;

        for (size_t i = 0; i < targets->count; i++)
            is_measured |= has_side_named(&matrix->lineups[i], at->side);
        at->where = is_measured ? at->where : "";
    }
    return err;
}

int matrix_expand(struct plan *plan, struct pool *pool, struct error *error)
{
    struct matrix matrix = {.plan = plan, .pool = pool};
    const struct texts workloads = draft_workloads(&plan->draft, pool);
    int err;

    plan->groups = pool_alloc(pool, MAX_CELLS * sizeof(*plan->groups));
    err = pool_check(pool, error);
    if (!err)
        err = targets_find(&matrix.targets, &plan->draft, pool, error);
    if (!err)
        err = choose_lineups(&matrix, error);
    for (size_t i = 0; !err && i < workloads.count; i++)
        err = add_workload(&matrix, workloads.items[i], error);
    if (!err && plan->group_count == 0 && plan->skipped_count)
        return fail(error, -ENOPKG, "every scheme was skipped, so there is nothing to measure");
    if (!err && plan->group_count == 0)
        return fail(error, -EINVAL, "native: this variant needs a real target, as NAME=DIRECTORY");
    return err;
}
