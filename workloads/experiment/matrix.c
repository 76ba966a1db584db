/* From a plan to its cells: workloads, by parameters, by targets, by variants and ciphers. */
#include "base/files.h"
#include "workloads/experiment/lineup.h"

#include <assert.h>
#include <sys/param.h>
#include <sys/stat.h>

/* A timed plan makes many layouts, so by default each has no more data than this. */
#define TIMED_LAYOUT_BYTES (16 * MIB)

struct matrix {
    struct experiment *experiment;
    size_t target_count;
    struct target targets[PLAN_MAX_VALUES]; /* or, if the plan has sides, their names and places */
    struct lineup lineup;                   /* if it has schemes */
};

/* One combination of a workload's parameters, while they are being chosen. */
struct choice {
    size_t number;       /* what is left of it: each parameter takes one digit */
    size_t combinations; /* of the parameters so far */
    const char *label;
    struct pool *pool;
};

static int refuse_as_too_large(struct error *error)
{
    return fail(error, -EINVAL, "the plan: it has more than %d cells", MAX_CELLS);
}

/* Replaces a directory's path with its absolute one. */
static int resolve(const char **directory, struct pool *pool, struct error *error)
{
    char path[PATH_MAX];
    struct stat attr;

    if (!realpath(*directory, path) || stat(path, &attr) != 0)
        return fail_errno(error, -errno, "%s", *directory);
    if (!S_ISDIR(attr.st_mode))
        return fail_errno(error, -ENOTDIR, "%s", *directory);
    *directory = pool_text(pool, "%s", path);
    return 0;
}

static int find_real_target(struct target *target, const char *text, const char *directory,
                            struct pool *pool, struct error *error)
{
    target->name = pool_text(pool, "%.*s", (int)strcspn(text, "="), text);
    target->directory = directory;
    return fail_in(error, resolve(&target->directory, pool, error), "%s", target->name);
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

static int add_target(struct matrix *matrix, const char *text, struct error *error)
{
    const size_t index = matrix->target_count++;
    struct pool *pool = matrix->experiment->pool;
    struct target *target = &matrix->targets[index];
    int err;

    *target = (struct target){.name = "", .directory = "", .device = ""};
    if (matrix->experiment->plan.sides_are_commands)
        err = find_real_target(target, text, ".", pool, error);
    else if (strchr(text, '='))
        err = find_real_target(target, text, strchr(text, '=') + 1, pool, error);
    else
        err = find_modelled_target(target, text, pool, error);
    for (size_t i = 0; !err && i < index; i++)
        if (strcmp(matrix->targets[i].name, target->name) == 0)
            return fail(error, -EINVAL, "%s: two targets have this name", target->name);
    return err;
}

static int add_cell(struct experiment *experiment, const struct cell *model, struct error *error)
{
    for (const struct cell *cell = experiment->cells; cell->workload; cell++)
        if (are_of_one_group(cell, model) && cell_is(cell, model->variant) &&
            strcmp(cell->cipher, model->cipher) == 0)
            return 0;
    if (experiment->cell_count == MAX_CELLS)
        return refuse_as_too_large(error);
    experiment->cells[experiment->cell_count++] = *model;
    return 0;
}

static int add_variants(struct experiment *experiment, struct cell *model, struct error *error)
{
    const struct plan *plan = &experiment->plan;
    int err = 0;

    for (size_t i = 0; !err && i < plan->variants.count; i++) {
        const bool encrypts = strcmp(plan->variants.items[i], "encrypted") == 0;

        model->variant = plan->variants.items[i];
        model->scheme = cell_is(model, "native") ? &directory_scheme : &measfs_scheme;
        if (cell_is(model, "native") && model->target.is_modelled)
            continue;
        for (size_t c = 0; !err && c < (encrypts ? plan->ciphers.count : 1); c++) {
            model->cipher = encrypts ? plan->ciphers.items[c] : "";
            err = add_cell(experiment, model, error);
        }
    }
    return err;
}

static int add_schemes(const struct matrix *matrix, struct cell *model, struct error *error)
{
    int err = 0;

    model->cipher = "";
    for (size_t i = 0; !err && i < matrix->lineup.count; i++) {
        const struct lineup_side *side = &matrix->lineup.sides[i];

        model->variant = side->name;
        model->scheme = side->scheme;
        model->baseline = side->baseline;
        model->setup = side->setup;
        err = add_cell(matrix->experiment, model, error);
    }
    return err;
}

/* A command runs in the user's directories themselves, since that is where its files are. */
static int add_sides(const struct matrix *matrix, struct cell *model, struct error *error)
{
    const struct plan *plan = &matrix->experiment->plan;
    int err = 0;

    model->scheme =
        workload_named(model->workload)->is_command ? &in_place_scheme : &directory_scheme;
    model->works_in_place = !model->scheme->is_scratch;
    model->cipher = "";
    for (size_t i = 0; !err && i < matrix->target_count; i++) {
        model->target = matrix->targets[i];
        model->target.name = "";
        model->variant = matrix->targets[i].name;
        if (plan->sides_are_commands)
            model->argument = plan->sides.items[i] + strlen(model->variant) + 1;
        err = add_cell(matrix->experiment, model, error);
    }
    return err;
}

/* A parameter that varies is added to the label. */
static const char *choose(struct choice *choice, const char *key, struct texts values)
{
    const char *value;

    assert(values.count > 0);
    value = values.items[choice->number % values.count];
    choice->number /= values.count;
    choice->combinations *= values.count;
    if (values.count > 1)
        choice->label = pool_text(choice->pool, "%s %s=%s", choice->label, key, value);
    return value;
}

static uint64_t amount_of(const char *value, uint64_t fallback)
{
    double amount;

    return parse_bytes(value, &amount) ? (uint64_t)amount : fallback;
}

static struct parameters choose_parameters(struct choice *choice, const struct plan *plan,
                                           const struct workload *workload)
{
    const char *states[PLAN_MAX_VALUES];
    const uint64_t size = plan->is_timed && workload->prepare
                              ? MIN(workload->default_size, TIMED_LAYOUT_BYTES)
                              : workload->default_size;
    struct parameters chosen = {.sync = ""};

    if (workload->uses & USES_BLOCK)
        chosen.block_size =
            amount_of(choose(choice, "block_size", plan->block_size), workload->default_block);
    if (workload->uses & USES_THREADS)
        chosen.threads = amount_of(choose(choice, "threads", plan->threads), 1);
    if (workload->uses & USES_QUEUE)
        chosen.queue_depth = amount_of(choose(choice, "queue_depth", plan->queue_depth), 1);
    if (workload->uses & USES_SYNC)
        chosen.sync = choose(choice, "sync", plan->sync);
    if (workload->uses & USES_SIZE)
        chosen.size = amount_of(choose(choice, "size", plan->size), size);
    for (size_t i = 0; i < plan->cache.count; i++) {
        const char *state = plan->cache.items[i];

        states[i] = workload->needs_cache && strcmp(state, "direct") == 0 ? "cold" : state;
    }
    chosen.cache = choose(choice, "cache", (struct texts){plan->cache.count, states});
    return chosen;
}

static int add_groups(struct matrix *matrix, const char *text, const char *argument, void *context,
                      struct error *error)
{
    const struct workload *workload = workload_named(text);
    const struct plan *plan = &matrix->experiment->plan;
    const size_t targets = MAX(plan->targets.count, 1U);
    struct cell model = {.workload = workload->name,
                         .argument = argument,
                         .context = context,
                         .baseline = "",
                         .setup = "",
                         .unit =
                             workload->is_command && plan->has_score ? "score" : workload->unit};
    int err = 0;

    for (size_t i = 0, groups = 1; !err && i < groups; i++) {
        struct choice choice = {i / targets, 1, plan->argv ? workload->name : text,
                                matrix->experiment->pool};

        model.parameters = choose_parameters(&choice, plan, workload);
        model.label = choice.label;
        model.target = matrix->targets[i % targets];
        groups = choice.combinations * targets;
        err = groups > MAX_CELLS    ? refuse_as_too_large(error)
              : plan->sides.count   ? add_sides(matrix, &model, error)
              : plan->schemes.count ? add_schemes(matrix, &model, error)
                                    : add_variants(matrix->experiment, &model, error);
    }
    return err;
}

static int add_workload(struct matrix *matrix, const char *text, struct error *error)
{
    const struct workload *workload = workload_named(text);
    const char *argument = strchr(text, '=') ? strchr(text, '=') + 1 : "";
    struct pool *pool = matrix->experiment->pool;
    void *context = NULL;
    struct stat attr;
    char path[PATH_MAX];
    int err = 0;

    if (workload->read_file) {
        if (!realpath(argument, path))
            return fail_errno(error, -errno, "%s", argument);
        if (stat(path, &attr) == 0 && !S_ISREG(attr.st_mode))
            return fail(error, -EINVAL, "%s: not a regular file, as a workload's has to be",
                        argument);
        err = workload->read_file(argument, &context, error);
        if (context && !pool_own(pool, context, workload->free_context))
            return pool_check(pool, error);
        argument = pool_text(pool, "%s", path);
    }
    if (!err)
        err = add_groups(matrix, text, argument, context, error);
    return err || !workload->companion ? err : add_workload(matrix, workload->companion, error);
}

int experiment_expand(struct experiment *experiment, struct error *error)
{
    struct matrix matrix = {.experiment = experiment};
    const struct plan *plan = &experiment->plan;
    const struct texts places = plan->sides.count ? plan->sides : plan->targets;
    int err;

    experiment->cells = pool_alloc(experiment->pool, (MAX_CELLS + 1) * sizeof(struct cell));
    err = pool_check(experiment->pool, error);
    if (!err && *plan->scratch)
        err = resolve(&experiment->plan.scratch, experiment->pool, error);
    for (size_t i = 0; !err && i < places.count; i++)
        err = add_target(&matrix, places.items[i], error);
    if (!err && plan->schemes.count)
        err = lineup_choose(&matrix.lineup, experiment, matrix.targets[0].directory, error);
    for (size_t i = 0; !err && i < plan->workloads.count; i++)
        err = add_workload(&matrix, plan->workloads.items[i], error);
    if (!err && experiment->cell_count == 0)
        return fail(error, -EINVAL, "native: this variant needs a real target, as NAME=DIRECTORY");
    return err ? err : pool_check(experiment->pool, error);
}
