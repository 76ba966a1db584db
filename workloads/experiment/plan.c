#include "workloads/experiment/plan.h"

#include "base/files.h"
#include "base/text.h"
#include "workloads/experiment/document.h"
#include "workloads/load/job.h"

#include <math.h>
#include <string.h>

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
    CHOICE,
    BYTES,
    WHOLE,
    SECONDS,
    TEXT,
    SIDE,
};

/*
 * A default of "" leaves the choice to the workload or the runner; NULL means there is none. A key
 * cannot be given beside its rival, and has no value then.
 */
static const struct key {
    const char *name;
    enum kind kind;
    size_t most_values;
    const char *fallback;
    const char *choices;
    double min;
    double max;
    const char *rival;
} keys[] = {
    {"sides", SIDE, MAX_SIDES, .fallback = ""},
    {"workloads", WORKLOAD, PLAN_MAX_VALUES, .fallback = NULL},
    {"targets", TARGET, PLAN_MAX_VALUES, .rival = "sides"},
    {"variants", CHOICE, PLAN_MAX_VALUES, "plain,encrypted", "native, plain, encrypted, control",
     .rival = "sides"},
    {"ciphers", CHOICE, PLAN_MAX_VALUES, "aes-256-gcm", "aes-256-gcm, aes-256-xts",
     .rival = "sides"},
    {"crypto", CHOICE, 1, "auto", "auto, libcrypto, ipsec-mb", .rival = "sides"},
    {"baselines", TEXT, MAX_BASELINES, .fallback = ""},
    {"cache", CHOICE, PLAN_MAX_VALUES, "direct", .choices = "direct, cold, warm"},
    {"sync", CHOICE, PLAN_MAX_VALUES, "end", .choices = "end, none, each"},
    {"block_size", BYTES, PLAN_MAX_VALUES, "", .min = 4096, JOB_MAX_BLOCK_BYTES},
    {"size", BYTES, PLAN_MAX_VALUES, "", .min = 4096, 0x1p44},
    {"threads", WHOLE, PLAN_MAX_VALUES, "1", .min = 1, JOB_MAX_THREADS},
    {"queue_depth", WHOLE, PLAN_MAX_VALUES, "1", .min = 1, JOB_MAX_QUEUE_DEPTH},
    {"seconds", SECONDS, 1, "", "auto", .min = 0.05, 86400},
    {"runs", WHOLE, 1, "", .min = 2, MAX_RUNS, "seconds"},
    {"max_runs", WHOLE, 1, "30", .min = MIN_RUNS, MAX_RUNS, "seconds"},
    {"duration", SECONDS, 1, "2", .min = 0.01, 86400, "seconds"},
    {"seed", WHOLE, 1, "1", .max = MAX_SEED},
    {"scratch", TEXT, 1, .fallback = ""},
    {"prepare", TEXT, 1, .fallback = ""},
    {"before", TEXT, 1, .fallback = ""},
};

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
    json_t *list = json_array();

    for (size_t i = 0; i < values.count; i++)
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
           (key->kind == SECONDS || fmod(number, 1) == 0);
}

static int check_value(const struct key *key, const char *text, struct error *error)
{
    const char *const units[] = {
        [BYTES] = "a multiple of 4 KiB", [WHOLE] = "a whole number", [SECONDS] = "seconds"};

    if (!*text)
        return fail(error, -EINVAL, "a value should be a number, or a text that is not empty");
    if (key->choices && is_among(text, key->choices))
        return 0;
    if (key->kind == WORKLOAD && !is_workload(text))
        return fail(
            error, -EINVAL,
            "'%.100s' should be seq-read, seq-write, rand-read, rand-write, metadata, database, "
            "fileserver, mailserver, webserver, dd, fio=PATH, trace=PATH, paced=PATH or "
            "command=TEXT",
            text);
    if (key->kind == TARGET && !has_name(text, PATH_MAX))
        return fail(error, -EINVAL, "'%.100s' should be a device or NAME=DIRECTORY", text);
    if (key->kind == SIDE && !(strchr(text, '=') && has_name(text, MAX_NAME_BYTES)))
        return fail(error, -EINVAL,
                    "'%.100s' should be NAME=DIRECTORY, with a name of up to %d bytes of printable "
                    "text",
                    text, MAX_NAME_BYTES);
    if (key->kind == CHOICE)
        return fail(error, -EINVAL, "'%.100s' should be one of %s", text, key->choices);
    if (key->max > 0 && !is_in_range(key, text))
        return fail(error, -EINVAL, "'%.100s' should be %s from %.15g to %.15g", text,
                    units[key->kind], key->min, key->max);
    return 0;
}

/* Commas separate values, but not in one that holds a path or a command. */
static void add_values(json_t *list, const json_t *value, bool splits)
{
    const char *text = json_string_value(value);

    if (!text) {
        json_array_append_new(list, json_is_number(value)
                                        ? json_sprintf("%.16g", json_number_value(value))
                                        : json_string(""));
        return;
    }
    while (splits && text[strcspn(text, ",=")] == ',') {
        json_array_append_new(list, json_stringn_nocheck(text, strcspn(text, ",")));
        text += strcspn(text, ",") + 1;
        text += strspn(text, " ");
    }
    json_array_append_new(list, json_string_nocheck(text));
}

static const char *only_value(const json_t *document, const char *key)
{
    return text_of(json_array_get(json_object_get(document, key), 0));
}

/* Turns the key's value, or its default, into a list of strings. Its rival has been through this.
 */
static int normalise_key(json_t *document, const struct key *key, struct error *error)
{
    const bool has_rival = key->rival && *only_value(document, key->rival);
    const bool splits = key->most_values > 1 && key->kind != SIDE && key->kind != TEXT;
    json_t *given = json_object_get(document, key->name), *list = json_array();
    json_t *fallback = json_string(has_rival ? "" : key->fallback);
    const bool is_given = given != NULL;
    int err = 0;

    if (json_is_array(given))
        for (size_t i = 0; i < json_array_size(given); i++)
            add_values(list, json_array_get(given, i), splits);
    else if (given || fallback)
        add_values(list, given ? given : fallback, splits);
    json_decref(fallback);
    if (json_object_set_new(document, key->name, list) != 0 || json_array_size(list) == 0 ||
        json_array_size(list) > key->most_values)
        return key->most_values == 1 ? fail(error, -EINVAL, "give one value")
                                     : fail(error, -EINVAL, "give at least 1 value and at most %zu",
                                            key->most_values);
    if (is_given && has_rival)
        return fail(error, -EINVAL, "this has no meaning in a plan with \"%s\"", key->rival);
    for (size_t i = 0; !err && is_given && i < json_array_size(list); i++)
        err = check_value(key, text_of(json_array_get(list, i)), error);
    return err;
}

static int check_sides(struct texts sides, struct error *error)
{
    if (sides.count == 1)
        return fail(error, -EINVAL, "give this at least twice");
    for (size_t i = 0; i < sides.count; i++) {
        const size_t length = strcspn(sides.items[i], "=");

        for (size_t earlier = 0; earlier < i; earlier++)
            if (strncmp(sides.items[earlier], sides.items[i], length + 1) == 0)
                return fail(error, -EINVAL, "two sides have the name '%.*s'", (int)length,
                            sides.items[i]);
    }
    return 0;
}

/* For a list that may have no values. */
static struct texts given_texts(const json_t *document, const char *key, struct pool *pool)
{
    return *only_value(document, key) ? texts_at(document, key, pool) : (struct texts){0};
}

/* A plan in results.json has not been checked, so its numbers may be anything. */
static double only_number(const json_t *document, const char *key)
{
    double number;

    return text_to_real(only_value(document, key), 0, MAX_SEED, &number) ? number : 0;
}

struct plan plan_from_document(json_t *document, struct pool *pool)
{
    struct plan plan = {
        .sides = given_texts(document, "sides", pool),
        .baselines = given_texts(document, "baselines", pool),
        .workloads = texts_at(document, "workloads", pool),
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
        .hooks = {only_value(document, "prepare"), only_value(document, "before")},
        .document = document,
    };

    if (plan.sides.count && !plan.baselines.count) {
        const char *first = plan.sides.items[0];

        plan.baselines.items = pool_alloc(pool, sizeof(*plan.baselines.items));
        if (plan.baselines.items)
            plan.baselines.items[plan.baselines.count++] =
                pool_text(pool, "%.*s", (int)strcspn(first, "="), first);
    }
    return plan;
}

int plan_finish(struct plan *plan, const char **key, struct pool *pool, struct error *error)
{
    const char *const *argv = plan->argv;
    json_t *document = plan->document;

    for (void *at = json_object_iter(document); at; at = json_object_iter_next(document, at)) {
        size_t i = 0;

        *key = json_object_iter_key(at);
        while (i < COUNT_OF(keys) && strcmp(keys[i].name, *key) != 0)
            i++;
        if (i == COUNT_OF(keys) && strcmp(*key, "note") != 0)
            return fail(error, -EINVAL, "a plan has no such key");
    }
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        *key = keys[i].name;
        if (normalise_key(document, &keys[i], error) != 0)
            return -EINVAL;
    }
    *plan = plan_from_document(document, pool);
    plan->argv = argv;
    *key = "sides";
    return pool_check(pool, error) ? -ENOMEM : check_sides(plan->sides, error);
}

double plan_significance(const struct plan *plan)
{
    return plan->runs || plan->seconds > 0 ? SIGNIFICANCE : WATCHED_SIGNIFICANCE;
}

struct texts plan_values(const struct plan *plan, const char *key, struct pool *pool)
{
    return texts_at(plan->document, key, pool);
}
