/* Whether a draft's values, each of which is right by itself, make sense together. */
#include "workloads/load/job.h"
#include "workloads/plan/keys.h"

#include <errno.h>
#include <string.h>

static bool includes(struct texts list, size_t count, const char *text)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp(list.items[i], text) == 0)
            return true;
    return false;
}

static int check_names(const struct key *key, struct texts names, struct error *error)
{
    const bool are_sides = !key->needs_use;

    if (are_sides && names.count == 1)
        return fail(error, -EINVAL, "give this at least twice");
    for (size_t i = 0; i < names.count; i++)
        if (includes(names, i, names.items[i]))
            return fail(error, -EINVAL, "two %s have the name '%s'",
                        are_sides ? "sides" : key->name, names.items[i]);
    return 0;
}

/* One size may stand beside any workload, since it also says how much room there is. */
static int check_use(struct texts workloads, const struct key *key, struct texts values,
                     struct error *error)
{
    unsigned uses = 0;

    for (size_t i = 0; i < workloads.count; i++)
        uses |= workload_named(workloads.items[i])->uses;
    if ((uses & key->needs_use) || values.count == 0 ||
        (values.count == 1 &&
         (key->needs_use == USES_SIZE || IS_ONE_OF(values.items[0], key->fallback, AUTOMATIC))))
        return 0;
    return fail(error, -EINVAL, "it would do nothing, because %s",
                key->needs_use == USES_OUTPUT ? "no workload here is a command"
                                              : "no workload here takes notice of it");
}

static int check_baselines(const struct draft *draft, struct texts baselines, struct pool *pool,
                           struct error *error)
{
    const char *key = draft_has(draft, "sides")      ? "sides"
                      : draft_has(draft, "commands") ? "commands"
                                                     : "variants";
    const struct texts sides = draft_names(draft, key, pool);

    for (size_t i = 0; i < baselines.count; i++)
        if (!includes(sides, sides.count, baselines.items[i]) ||
            includes(baselines, i, baselines.items[i]))
            return fail(error, -EINVAL, "'%.100s' should name one of the sides, and only once",
                        baselines.items[i]);
    return 0;
}

static size_t count_directories(struct texts targets)
{
    size_t count = 0;

    for (size_t i = 0; i < targets.count; i++)
        count += strchr(targets.items[i], '=') != NULL;
    return count;
}

static int check_devices(struct texts devices, struct texts targets, struct error *error)
{
    if (count_directories(devices))
        return fail(error, -EINVAL, "the path of a device's profile cannot have = in it");
    if (includes(devices, devices.count, DEVICE_HERE) && count_directories(targets) != 1)
        return fail(error, -EINVAL,
                    "'" DEVICE_HERE
                    "' is the disk of a directory, so give one as --target NAME=DIRECTORY");
    return 0;
}

static int check_arrivals(const struct draft *draft, struct pool *pool, struct error *error)
{
    const struct texts depths = draft_list(draft, "queue_depth", pool);
    const struct texts workloads = draft_workloads(draft, pool);
    bool has_own_queue = false;

    for (size_t i = 0; i < workloads.count; i++) {
        const struct workload *workload = workload_named(workloads.items[i]);

        has_own_queue |= !workload->is_command && (workload->uses & USES_QUEUE);
    }
    if (has_own_queue && (depths.count > 1 || draft_number(draft, "queue_depth") > 1))
        return fail(error, -EINVAL,
                    "at a rate, each thread has one request under way, so give --threads and not "
                    "--queue-depth");
    return 0;
}

static int check_objective(const struct draft *draft, struct pool *pool, struct error *error)
{
    const struct texts workloads = draft_workloads(draft, pool);
    const struct texts figures = draft_names(draft, "figures", pool);

    for (size_t i = 0; i < workloads.count; i++)
        if (!(workload_named(workloads.items[i])->uses & USES_RATE))
            return fail(error, -EINVAL, "%s cannot be given a rate, so it has no capacity to find",
                        workload_named(workloads.items[i])->name);
    if (draft_list(draft, "rate", pool).count > 1)
        return fail(
            error, -EINVAL,
            "it chooses the rates itself; give --rate once at most, to say where it begins");
    if (draft_has_command(draft) && !includes(figures, figures.count, P99_FIGURE))
        return fail(error, -EINVAL,
                    "a command has to report its own p99, as with --figure '" P99_FIGURE
                    "=p99: ([0-9.]+) ms'");
    return check_arrivals(draft, pool, error);
}

/* For a key that has values. */
static int check_with_others(const struct draft *draft, const char *key, struct texts values,
                             struct pool *pool, struct error *error)
{
    const struct texts targets = draft_list(draft, "targets", pool);

    if (strcmp(key, "baselines") == 0)
        return check_baselines(draft, values, pool, error);
    if (strcmp(key, "device") == 0)
        return check_devices(values, targets, error);
    if (strcmp(key, "rate") == 0)
        return check_arrivals(draft, pool, error);
    if (strcmp(key, "p99") == 0)
        return check_objective(draft, pool, error);
    if (strcmp(key, "with") == 0 && count_directories(targets) > 1)
        return fail(error, -EINVAL,
                    "schemes are measured in one directory at a time, and this plan has %zu",
                    count_directories(targets));
    if (strcmp(key, "name") == 0 && draft_workloads(draft, pool).count > 1)
        return fail(error, -EINVAL, "it names one command, and this plan has several workloads");
    if (strcmp(key, "unit") == 0 && !draft_has(draft, "score") && !draft_has(draft, "p99"))
        return fail(error, -EINVAL, "it is the unit of a command's score, so give --score too");
    return 0;
}

static int compile_figures(struct figure_patterns *patterns, struct texts figures,
                           struct pool *pool, struct error *error)
{
    int err = 0;

    for (; !err && patterns->count < figures.count; patterns->count++) {
        const char *figure = figures.items[patterns->count];

        err = figure_compile(&patterns->others[patterns->count], figure + strcspn(figure, "=") + 1,
                             pool, error);
    }
    return err;
}

/* It also compiles the key's patterns. */
static int check_agreement(struct draft *draft, const struct key *key, struct pool *pool,
                           struct error *error)
{
    const struct texts values = draft_list(draft, key->name, pool);
    int err = key->needs_use ? check_use(draft_workloads(draft, pool), key, values, error) : 0;

    if (!err && key->kind == NAMED)
        err = check_names(key, draft_names(draft, key->name, pool), error);
    if (!err && key->kind == WHOLE && values.count > 1 && includes(values, values.count, AUTOMATIC))
        err = fail(error, -EINVAL, "'" AUTOMATIC "' cannot be one of several values");
    if (!err && values.count)
        err = check_with_others(draft, key->name, values, pool, error);
    if (!err && values.count && strcmp(key->name, "score") == 0)
        err = figure_compile(&draft->patterns.score, values.items[0], pool, error);
    if (!err && strcmp(key->name, "figures") == 0)
        err = compile_figures(&draft->patterns, values, pool, error);
    return err ? err : pool_check(pool, error);
}

int draft_finish(struct draft *draft, const char **key, struct pool *pool, struct error *error)
{
    int err = draft_normalise(draft, key, pool, error);

    for (size_t i = 0; !err && key_at(i); i++) {
        *key = key_at(i)->name;
        err = check_agreement(draft, key_at(i), pool, error);
    }
    return err;
}
