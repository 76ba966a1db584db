/* From a plan to its cells: workloads, by parameters, by targets, by variants and ciphers. */
#include "prof/verdict/device.h"
#include "workloads/bench/plan.h"
#include "workloads/load/job.h"
#include "workloads/trace/replay.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#define LABEL_BYTES 4400

static const struct {
    const char *key;
    unsigned use; /* 0 if every workload has it */
} parameters[] = {{"block_size", USES_BLOCK},  {"threads", USES_THREADS},
                  {"queue_depth", USES_QUEUE}, {"sync", USES_SYNC},
                  {"size", USES_SIZE},         {"cache", 0}};

#define PARAMETER_COUNT (sizeof(parameters) / sizeof(parameters[0]))

struct expansion {
    const json_t *plan;
    json_t *targets;
    json_t *cells;
    char *why;
    size_t why_size;
};

static int refuse(const struct expansion *expansion, const char *subject, const char *cause)
{
    return complain(&(struct complaint){subject, expansion->why, expansion->why_size}, "%s", cause);
}

static int refuse_as_too_large(const struct expansion *expansion)
{
    return complain(&(struct complaint){"the plan", expansion->why, expansion->why_size},
                    "it has more than %d cells", MAX_CELLS);
}

static int check_trace(const struct expansion *expansion, const char *file)
{
    struct inventory *inventory;
    struct error error;
    const int err = inventory_take(&inventory, file, &error);

    if (err)
        snprintf(expansion->why, expansion->why_size, "%s", error.text);
    inventory_free(inventory);
    return err;
}

static json_t *real_target(const struct expansion *expansion, const char *text,
                           const char *directory)
{
    char path[PATH_MAX];
    struct stat attr;

    if (!realpath(directory, path) || stat(path, &attr) != 0 || access(path, W_OK) != 0)
        refuse(expansion, directory, strerror(errno));
    else if (!S_ISDIR(attr.st_mode))
        refuse(expansion, directory, strerror(ENOTDIR));
    else
        return json_pack("{ss# sb ss}", "target", text, (int)(directory - 1 - text), "modelled",
                         false, "directory", path);
    return NULL;
}

static json_t *modelled_target(const struct expansion *expansion, const char *text)
{
    struct device_profile profile;
    struct error error;
    char path[PATH_MAX];

    if (device_profile_load(&profile, text, &error) != 0) {
        snprintf(expansion->why, expansion->why_size, "%s", error.text);
        return NULL;
    }
    return json_pack("{ss sb ss so}", "target", profile.name, "modelled", true, "device",
                     strpbrk(text, "./") && realpath(text, path) ? path : text, "profile",
                     device_profile_json(&profile));
}

static int add_target(const struct expansion *expansion, const char *text)
{
    const char *equals = strchr(text, '=');
    json_t *target =
        equals ? real_target(expansion, text, equals + 1) : modelled_target(expansion, text);

    if (json_array_append_new(expansion->targets, target) != 0)
        return -EINVAL;
    for (size_t i = 0; i + 1 < json_array_size(expansion->targets); i++)
        if (text_is(json_array_get(expansion->targets, i), "target", text_at(target, "target")))
            return refuse(expansion, text_at(target, "target"), "two targets have this name");
    return 0;
}

static int add_cell(const struct expansion *expansion, json_t *group, const char *variant,
                    const char *cipher)
{
    json_t *cell;

    for (size_t i = 0; i < json_array_size(expansion->cells); i++) {
        cell = json_array_get(expansion->cells, i);
        if (are_of_one_group(cell, group) && text_is(cell, "variant", variant) &&
            text_is(cell, "cipher", cipher))
            return 0;
    }
    if (json_array_size(expansion->cells) == MAX_CELLS)
        return refuse_as_too_large(expansion);
    cell = json_pack("{ss ss s[] s[]}", "variant", variant, "cipher", cipher, "runs", "trials");
    json_object_update(cell, group);
    return json_array_append_new(expansion->cells, cell)
               ? refuse(expansion, "the plan", "out of memory")
               : 0;
}

static int add_variants(const struct expansion *expansion, json_t *group)
{
    const json_t *plan = expansion->plan;
    int err = 0;

    for (size_t i = 0; !err && i < count_at(plan, "variants"); i++) {
        const char *variant = json_string_value(item_at(plan, "variants", i));
        const bool encrypts = strcmp(variant, "encrypted") == 0;

        if (strcmp(variant, "native") == 0 && is_true_at(group, "modelled"))
            continue;
        for (size_t c = 0; !err && c < (encrypts ? count_at(plan, "ciphers") : 1); c++)
            err = add_cell(expansion, group, variant,
                           encrypts ? json_string_value(item_at(plan, "ciphers", c)) : "");
    }
    return err;
}

/* The values of the `combination`th parameter set. Those that vary are added to the label. */
static json_t *choose_parameters(const json_t *plan, const struct workload *workload,
                                 size_t combination, char label[LABEL_BYTES])
{
    json_t *chosen = json_object();

    for (size_t i = 0; i < PARAMETER_COUNT; i++) {
        const char *key = parameters[i].key, *text;
        const size_t choices = count_at(plan, key);
        double number;

        if (parameters[i].use && !(workload->uses & parameters[i].use))
            continue;
        text = json_string_value(item_at(plan, key, combination % choices));
        combination /= choices;
        if (!parameters[i].use && workload->needs_cache && strcmp(text, "direct") == 0)
            text = "cold";
        if (!*text)
            number = (double)(parameters[i].use == USES_BLOCK ? workload->default_block
                                                              : workload->default_size);
        chosen = json_with(chosen, key,
                           !*text || parse_bytes(text, &number) ? json_integer((json_int_t)number)
                                                                : json_string(text));
        if (choices > 1)
            snprintf(label + strlen(label), LABEL_BYTES - strlen(label), " %s=%s", key, text);
    }
    return chosen;
}

static size_t count_combinations(const json_t *plan, const struct workload *workload)
{
    size_t count = 1;

    for (size_t i = 0; i < PARAMETER_COUNT; i++)
        if (!parameters[i].use || (workload->uses & parameters[i].use))
            count *= count_at(plan, parameters[i].key);
    return count;
}

static int add_groups(const struct expansion *expansion, const struct workload *workload,
                      const char *text, const char *argument)
{
    const size_t combinations = count_combinations(expansion->plan, workload),
                 targets = json_array_size(expansion->targets);
    int err = combinations * targets > MAX_CELLS ? refuse_as_too_large(expansion) : 0;

    for (size_t i = 0; !err && i < combinations * targets; i++) {
        char label[LABEL_BYTES];
        json_t *chosen, *group;

        snprintf(label, sizeof(label), "%s", text);
        chosen = choose_parameters(expansion->plan, workload, i / targets, label);
        group = json_pack("{ss ss ss ss so}", "workload", workload->name, "label", label,
                          "argument", argument, "unit", workload->unit, "parameters", chosen);
        err = json_object_update(group, json_array_get(expansion->targets, i % targets))
                  ? refuse(expansion, text, "its path is not UTF-8")
                  : add_variants(expansion, group);
        json_decref(group);
    }
    return err;
}

static int add_workload(const struct expansion *expansion, const char *text)
{
    const size_t length = strcspn(text, "=");
    const char *argument = text[length] ? text + length + 1 : "";
    char name[32], path[PATH_MAX];
    int err = 0;

    snprintf(name, sizeof(name), "%.*s", (int)length, text);
    if (strcmp(name, "fio") == 0 || strcmp(name, "trace") == 0) {
        if (!realpath(argument, path))
            return refuse(expansion, argument, strerror(errno));
        if (strcmp(name, "trace") == 0)
            err = check_trace(expansion, argument);
        argument = path;
    }
    if (!err)
        err = add_groups(expansion, workload_named(name), text, argument);
    /* dd is never shown without the flush that it skips. */
    return err || strcmp(name, "dd") != 0
               ? err
               : add_groups(expansion, workload_named("dd-fsync"), "dd-fsync", "");
}

json_t *plan_expand(const json_t *plan, char *why, size_t why_size)
{
    const struct expansion expansion = {plan, json_array(), json_array(), why, why_size};
    int err = 0;

    snprintf(why, why_size, "a target's path is not UTF-8");
    for (size_t i = 0; !err && i < count_at(plan, "targets"); i++)
        err = add_target(&expansion, json_string_value(item_at(plan, "targets", i)));
    for (size_t i = 0; !err && i < count_at(plan, "workloads"); i++)
        err = add_workload(&expansion, json_string_value(item_at(plan, "workloads", i)));
    if (!err && json_array_size(expansion.cells) == 0)
        err = refuse(&expansion, "native", "this variant needs a real target, as NAME=DIRECTORY");
    json_decref(expansion.targets);
    if (!err)
        return expansion.cells;
    json_decref(expansion.cells);
    return NULL;
}
