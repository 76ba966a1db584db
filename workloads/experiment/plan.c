#include "workloads/experiment/plan.h"

#include "base/files.h"
#include "base/text.h"
#include "workloads/experiment/document.h"
#include "workloads/load/job.h"
#include "workloads/scheme/catalog.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

#define PLAN_MAX_BYTES MIB
#define MAX_NAME_BYTES 64
#define MAX_SEED       0x1p53

static const struct {
    const char *name;
    const char *json;
} built_in[] = {
    {"hdd-vs-nvme", "{\"workloads\": [\"seq-read\", \"seq-write\", \"rand-read\"], \"targets\": "
                    "[\"hdd\", \"nvme\"]}"},
    {"dd-vs-database", "{\"workloads\": [\"dd\", \"database\"], \"targets\": [\"hdd\"]}"},
};

enum kind {
    WORKLOAD,
    TARGET,
    SCHEME,
    CHOICE,
    BYTES,
    WHOLE,
    SECONDS,
    PERCENT,
    TEXT,
    NAMED,
};

/*
 * A default of "" leaves the choice to the workload or the runner; NULL means there is none. A key
 * cannot be given beside one of its rivals, and has no value then.
 */
static const struct key {
    const char *name;
    enum kind kind;
    size_t most_values;
    const char *fallback;
    const char *choices;
    double min;
    double max;
    const char *rivals;
    unsigned needs_use; /* by some workload, or it would do nothing */
} keys[] = {
    {"sides", NAMED, MAX_OWN_SIDES, "", .choices = "NAME=DIRECTORY"},
    {"commands", NAMED, MAX_OWN_SIDES, "", "NAME=COMMAND", .rivals = "sides"},
    {"workloads", WORKLOAD, PLAN_MAX_VALUES, .rivals = "commands"},
    {"targets", TARGET, PLAN_MAX_VALUES, .rivals = "sides, commands"},
    {"with", SCHEME, MAX_SIDES, "", .rivals = "sides, commands"},
    {"variants", CHOICE, PLAN_MAX_VALUES, "plain,encrypted", "native, plain, encrypted, control",
     .rivals = "sides, commands, with"},
    {"ciphers", CHOICE, PLAN_MAX_VALUES, "aes-256-gcm", "aes-256-gcm, aes-256-xts",
     .rivals = "sides, commands, with"},
    {"crypto", CHOICE, 1, "auto", "auto, libcrypto, ipsec-mb", .rivals = "sides, commands"},
    {"baselines", TEXT, MAX_BASELINES, "", .rivals = "with"},
    {"cache", CHOICE, PLAN_MAX_VALUES, "direct", .choices = "direct, cold, warm"},
    {"sync", CHOICE, PLAN_MAX_VALUES, "end", "end, none, each", .needs_use = USES_SYNC},
    {"block_size", BYTES, PLAN_MAX_VALUES, "", .min = 4096, JOB_MAX_BLOCK_BYTES,
     .needs_use = USES_BLOCK},
    {"size", BYTES, PLAN_MAX_VALUES, "", .min = 4096, 0x1p44, .needs_use = USES_SIZE},
    {"threads", WHOLE, PLAN_MAX_VALUES, "1", .min = 1, JOB_MAX_THREADS, .needs_use = USES_THREADS},
    {"queue_depth", WHOLE, PLAN_MAX_VALUES, "1", .min = 1, JOB_MAX_QUEUE_DEPTH,
     .needs_use = USES_QUEUE},
    {"seconds", SECONDS, 1, "", "auto", .min = 0.05, 86400},
    {"runs", WHOLE, 1, "", .min = 2, MAX_RUNS, .rivals = "seconds"},
    {"max_runs", WHOLE, 1, "30", .min = MIN_RUNS, MAX_RUNS, .rivals = "seconds"},
    {"duration", SECONDS, 1, "2", .min = 0.01, 86400, .rivals = "seconds"},
    {"seed", WHOLE, 1, "1", .max = MAX_SEED},
    {"scratch", TEXT, 1, .fallback = ""},
    {"prepare", TEXT, 1, .fallback = ""},
    {"before", TEXT, 1, .fallback = ""},
    {"start", TEXT, 1, .fallback = ""},
    {"stop", TEXT, 1, .fallback = ""},
    {"score", TEXT, 1, "", .needs_use = USES_OUTPUT},
    {"figures", NAMED, MAX_FIGURES, "", "NAME=REGEX", .needs_use = USES_OUTPUT},
    {"fail_over", PERCENT, 1, "", .max = 99},
};

/* NULL if there is none. */
static const struct key *key_named(const char *name)
{
    for (const struct key *key = keys; key < keys + COUNT_OF(keys); key++)
        if (strcmp(key->name, name) == 0)
            return key;
    return NULL;
}

int plan_read(struct plan *plan, const char *path, struct pool *pool, struct error *error)
{
    const char *json = path ? NULL : "{}";
    json_t *document = NULL;

    for (size_t i = 0; path && i < COUNT_OF(built_in); i++)
        if (strcmp(path, built_in[i].name) == 0)
            json = built_in[i].json;
    if (json)
        document = json_loads(json, 0, NULL);
    else if (json_load_object(path, PLAN_MAX_BYTES, &document, error) != 0)
        return -EINVAL;
    *plan = (struct plan){.document = pool_own(pool, document, document_release)};
    return pool_check(pool, error);
}

/* A path or a command need not be UTF-8. Whoever writes the document out mends that. */
void plan_override(struct plan *plan, const char *key, struct texts values)
{
    const struct key *known = key_named(key);
    json_t *list = json_array();

    for (size_t i = known && known->most_values == 1 ? values.count - 1 : 0; i < values.count; i++)
        list = json_with_item(list, json_string_nocheck(values.items[i]));
    json_object_set_new(plan->document, key, list);
}

unsigned plan_line_of(const char *path, const char *key)
{
    FILE *in = fopen(path, "re");
    char *line = NULL, quoted[128];
    unsigned number = 0;
    size_t size = 0;
    bool found = false;

    snprintf(quoted, sizeof(quoted), "\"%s\"", key);
    while (in && !found && getline(&line, &size, in) >= 0) {
        found = strstr(line, quoted);
        number++;
    }
    free(line);
    if (in)
        fclose(in);
    return found ? number : 1;
}

/* Whether what precedes the first "=" is fit to be shown as a name. */
static bool has_name(const char *text, size_t most_bytes)
{
    const size_t length = strcspn(text, "=");

    for (const char *at = text; at < text + length; at += text_character(at).size)
        if (!text_character(at).is_printable)
            return false;
    return length && length <= most_bytes && (!text[length] || text[length + 1]);
}

static bool is_among(const char *word, const char *choices)
{
    for (size_t length; *choices; choices += length + strspn(choices + length, ", ")) {
        length = strcspn(choices, ",");
        if (length == strlen(word) && strncmp(choices, word, length) == 0)
            return true;
    }
    return false;
}

/* "NAME", or "KIND=ARGUMENT" for the kinds that the user brings. */
static bool is_workload(const char *text)
{
    const struct workload *workload = workload_named(text);
    const char *equals = strchr(text, '=');

    return workload && (workload->is_external ? equals && equals[1] : !equals);
}

static bool is_in_range(const struct key *key, const char *text)
{
    double number;

    if (key->kind == BYTES)
        return parse_bytes(text, &number) && number >= key->min && number <= key->max &&
               fmod(number, 4096) == 0;
    return text_to_real(text, key->min, key->max, &number) &&
           (key->kind != WHOLE || fmod(number, 1) == 0);
}

static int check_value(const struct key *key, const char *text, struct error *error)
{
    const char *const units[] = {[BYTES] = "a multiple of 4 KiB",
                                 [WHOLE] = "a whole number",
                                 [SECONDS] = "seconds",
                                 [PERCENT] = "a number of percent"};

    if (!*text)
        return fail(error, -EINVAL, "a value should be a number, or a text that is not empty");
    if (key->kind != NAMED && key->choices && is_among(text, key->choices))
        return 0;
    if (key->kind == WORKLOAD && !is_workload(text))
        return fail(
            error, -EINVAL,
            "'%.100s' should be seq-read, seq-write, rand-read, rand-write, metadata, database, "
            "fileserver, mailserver, webserver, dd, fio=PATH, trace=PATH, paced=PATH or "
            "command=TEXT",
            text);
    if (key->kind == SCHEME)
        return scheme_check(text, error);
    if (key->kind == TARGET && !has_name(text, PATH_MAX))
        return fail(error, -EINVAL, "'%.100s' should be a device or NAME=DIRECTORY", text);
    if (key->kind == NAMED && !(strchr(text, '=') && has_name(text, MAX_NAME_BYTES)))
        return fail(error, -EINVAL,
                    "'%.100s' should be %s, with a name of up to %d bytes of printable text", text,
                    key->choices, MAX_NAME_BYTES);
    if (key->kind == CHOICE)
        return fail(error, -EINVAL, "'%.100s' should be one of %s", text, key->choices);
    if (key->max > 0 && !is_in_range(key, text))
        return fail(error, -EINVAL, "'%.100s' should be %s from %.15g to %.15g", text,
                    units[key->kind], key->min, key->max);
    return 0;
}

/* Commas separate values, but not in one that holds a path or a command. */
static size_t value_length(const struct key *key, const char *text)
{
    const size_t length = strcspn(text, ",=");

    if (key->kind == SCHEME)
        return scheme_length(text);
    return key->most_values > 1 && key->kind != NAMED && key->kind != TEXT && text[length] == ','
               ? length
               : strlen(text);
}

static void add_values(json_t *list, const json_t *value, const struct key *key)
{
    const char *text = json_string_value(value);

    if (!text) {
        json_array_append_new(list, json_is_number(value)
                                        ? json_sprintf("%.16g", json_number_value(value))
                                        : json_string(""));
        return;
    }
    for (size_t length; text[length = value_length(key, text)];) {
        json_array_append_new(list, json_stringn_nocheck(text, length));
        text += length + 1;
        text += strspn(text, " ");
    }
    json_array_append_new(list, json_string_nocheck(text));
}

static const char *only_value(const json_t *document, const char *key)
{
    return text_of(json_array_get(json_object_get(document, key), 0));
}

/* One that has a value, or NULL. A key's rivals come before it in the table. */
static const char *rival_of(const json_t *document, const struct key *key)
{
    for (const struct key *other = keys; key->rivals && other < key; other++)
        if (is_among(other->name, key->rivals) && *only_value(document, other->name))
            return other->name;
    return NULL;
}

/* Turns the key's value, or its default, into a list of strings. */
static int normalise_key(json_t *document, const struct key *key, struct error *error)
{
    const char *rival = rival_of(document, key);
    json_t *given = json_object_get(document, key->name), *list = json_array();
    json_t *fallback = json_string(rival ? "" : key->fallback);
    const bool is_given = given != NULL;
    int err = 0;

    if (json_is_array(given))
        for (size_t i = 0; i < json_array_size(given); i++)
            add_values(list, json_array_get(given, i), key);
    else if (given || fallback)
        add_values(list, given ? given : fallback, key);
    json_decref(fallback);
    if (json_object_set_new(document, key->name, list) != 0 || json_array_size(list) == 0 ||
        json_array_size(list) > key->most_values)
        return key->most_values == 1 ? fail(error, -EINVAL, "give one value")
                                     : fail(error, -EINVAL, "give at least 1 value and at most %zu",
                                            key->most_values);
    if (is_given && rival)
        return fail(error, -EINVAL, "this has no meaning in a plan with \"%s\"", rival);
    for (size_t i = 0; !err && is_given && i < json_array_size(list); i++)
        err = check_value(key, text_of(json_array_get(list, i)), error);
    return err;
}

/* For a list that may have no values. */
static struct texts given_texts(const json_t *document, const char *key, struct pool *pool)
{
    return *only_value(document, key) ? texts_at(document, key, pool) : (struct texts){0};
}

/* What stands before the "=" in each. */
static struct texts names_in(struct texts list, struct pool *pool)
{
    struct texts names = {0,
                          list.count ? pool_alloc(pool, list.count * sizeof(*names.items)) : NULL};

    for (; names.items && names.count < list.count; names.count++)
        names.items[names.count] = pool_text(
            pool, "%.*s", (int)strcspn(list.items[names.count], "="), list.items[names.count]);
    return names;
}

/* A plan in results.json has not been checked, so its numbers may be anything. */
static double only_number(const json_t *document, const char *key)
{
    double number;

    return text_to_real(only_value(document, key), 0, MAX_SEED, &number) ? number : 0;
}

struct plan plan_from_document(json_t *document, struct pool *pool)
{
    static const char *just_the_command[] = {"command"};
    const bool has_commands = *only_value(document, "commands");
    struct plan plan = {
        .sides = given_texts(document, has_commands ? "commands" : "sides", pool),
        .sides_are_commands = has_commands,
        .schemes = given_texts(document, "with", pool),
        .baselines = given_texts(document, "baselines", pool),
        .workloads = has_commands ? (struct texts){1, just_the_command}
                                  : texts_at(document, "workloads", pool),
        .targets = given_texts(document, "targets", pool),
        .variants = texts_at(document, "variants", pool),
        .ciphers = texts_at(document, "ciphers", pool),
        .block_size = texts_at(document, "block_size", pool),
        .threads = texts_at(document, "threads", pool),
        .queue_depth = texts_at(document, "queue_depth", pool),
        .sync = texts_at(document, "sync", pool),
        .size = texts_at(document, "size", pool),
        .cache = texts_at(document, "cache", pool),
        .is_timed = *only_value(document, "seconds"),
        .seconds = only_number(document, "seconds"),
        .runs = (size_t)only_number(document, "runs"),
        .max_runs = (size_t)only_number(document, "max_runs"),
        .duration_s = only_number(document, "duration"),
        .seed = (uint64_t)only_number(document, "seed"),
        .crypto = only_value(document, "crypto"),
        .scratch = only_value(document, "scratch"),
        .hooks = {only_value(document, "prepare"), only_value(document, "before"),
                  only_value(document, "start"), only_value(document, "stop")},
        .has_gate = *only_value(document, "fail_over"),
        .gate = only_number(document, "fail_over") / 100,
        .has_score = *only_value(document, "score"),
        .figure_names = names_in(given_texts(document, "figures", pool), pool),
        .document = document,
    };

    if (!plan.baselines.count) {
        plan.baselines = names_in(plan.sides, pool);
        plan.baselines.count = MIN(plan.baselines.count, 1U);
    }
    return plan;
}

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
static int check_use(const struct plan *plan, const struct key *key, struct texts values,
                     struct error *error)
{
    unsigned uses = 0;

    for (size_t i = 0; i < plan->workloads.count; i++)
        uses |= workload_named(plan->workloads.items[i])->uses;
    if ((uses & key->needs_use) || values.count == 0 ||
        (values.count == 1 &&
         (key->needs_use == USES_SIZE || strcmp(values.items[0], key->fallback) == 0)))
        return 0;
    return fail(error, -EINVAL, "it would do nothing, because %s",
                key->needs_use == USES_OUTPUT ? "no workload here is a command"
                                              : "no workload here takes notice of it");
}

static int check_baselines(const struct plan *plan, struct pool *pool, struct error *error)
{
    const struct texts sides = plan->sides.count ? names_in(plan->sides, pool) : plan->variants;

    for (size_t i = 0; i < plan->baselines.count; i++)
        if (!includes(sides, sides.count, plan->baselines.items[i]) ||
            includes(plan->baselines, i, plan->baselines.items[i]))
            return fail(error, -EINVAL, "'%.100s' should name one of the sides, and only once",
                        plan->baselines.items[i]);
    return 0;
}

/* What has to hold between the values of a key, or between it and the others. */
static int check_in_plan(struct plan *plan, const struct key *key, struct pool *pool,
                         struct error *error)
{
    const struct texts values = given_texts(plan->document, key->name, pool);
    struct figure_patterns *patterns = &plan->patterns;
    int err = key->needs_use ? check_use(plan, key, values, error) : 0;

    if (!err && key->kind == NAMED)
        err = check_names(key, names_in(values, pool), error);
    if (!err && strcmp(key->name, "baselines") == 0)
        err = check_baselines(plan, pool, error);
    if (!err && key->kind == SCHEME && values.count &&
        (plan->targets.count != 1 || !strchr(plan->targets.items[0], '=')))
        err =
            fail(error, -EINVAL, "schemes are measured in one real directory, and not on a model");
    for (size_t i = 0; !err && key->needs_use == USES_OUTPUT && i < values.count; i++)
        err = key->kind == NAMED
                  ? figure_compile(&patterns->others[patterns->count++],
                                   values.items[i] + strcspn(values.items[i], "=") + 1, pool, error)
                  : figure_compile(&patterns->score, values.items[i], pool, error);
    return err ? err : pool_check(pool, error);
}

int plan_finish(struct plan *plan, const char **key, struct pool *pool, struct error *error)
{
    const char *const *argv = plan->argv;
    json_t *document = plan->document;
    int err = 0;

    for (void *at = json_object_iter(document); at; at = json_object_iter_next(document, at)) {
        *key = json_object_iter_key(at);
        if (!key_named(*key) && strcmp(*key, "note") != 0)
            return fail(error, -EINVAL, "a plan has no such key");
    }
    /* Flushing the filesystem would add the same time to two commands, and so hide a difference. */
    if (json_object_get(document, "commands"))
        json_object_update_missing_new(document,
                                       json_pack("{ss ss}", "sync", "none", "cache", "warm"));
    /* Not every scheme can bypass the page cache. */
    if (json_object_get(document, "with"))
        json_object_update_missing_new(document, json_pack("{ss}", "cache", "cold"));
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        *key = keys[i].name;
        if (normalise_key(document, &keys[i], error) != 0)
            return -EINVAL;
    }
    *plan = plan_from_document(document, pool);
    plan->argv = argv;
    err = pool_check(pool, error);
    for (size_t i = 0; !err && i < COUNT_OF(keys); i++) {
        *key = keys[i].name;
        err = check_in_plan(plan, &keys[i], pool, error);
    }
    return err;
}

double plan_significance(const struct plan *plan)
{
    if (plan->has_gate && !plan->runs)
        return GATE_SIGNIFICANCE;
    return plan->runs || plan->seconds > 0 ? SIGNIFICANCE : WATCHED_SIGNIFICANCE;
}

struct texts plan_values(const struct plan *plan, const char *key, struct pool *pool)
{
    return texts_at(plan->document, key, pool);
}
