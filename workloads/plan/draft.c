#include "workloads/plan/draft.h"

#include "base/files.h"
#include "base/text.h"
#include "base/units.h"
#include "workloads/json.h"
#include "workloads/load/job.h"
#include "workloads/plan/keys.h"
#include "workloads/plan/shipped.h"
#include "workloads/scheme/catalog.h"
#include "workloads/scheme/folder.h"

#include <math.h>
#include <string.h>

#define PLAN_MAX_BYTES MIB
#define MAX_NAME_BYTES 64
#define MAX_SEED       0x1p53

static const struct key keys[] = {
    {"sides", NAMED, MAX_OWN_SIDES, "", .choices = "NAME=DIRECTORY"},
    {"commands", NAMED, MAX_OWN_SIDES, "", "NAME=COMMAND", .rivals = "sides"},
    {"workloads", WORKLOAD, DRAFT_MAX_VALUES, .rivals = "commands"},
    {"device", TARGET, DRAFT_MAX_VALUES, "", .rivals = "sides, commands"},
    {"targets", TARGET, DRAFT_MAX_VALUES, .rivals = "sides, commands"},
    {"with", SCHEME, DRAFT_MAX_VALUES, "", .rivals = "sides, commands"},
    {"variants", CHOICE, DRAFT_MAX_VALUES, "plain,encrypted", "native, plain, encrypted, control",
     .rivals = "sides, commands, with"},
    {"ciphers", CHOICE, DRAFT_MAX_VALUES, "aes-256-gcm", "aes-256-gcm, aes-256-xts",
     .rivals = "sides, commands, with"},
    {"crypto", CHOICE, 1, "auto", "auto, libcrypto, ipsec-mb", .rivals = "sides, commands"},
    {"baselines", TEXT, MAX_BASELINES, "", .rivals = "with"},
    {"rate", WHOLE, DRAFT_MAX_VALUES, "", .min = 1, JOB_MAX_RATE, .needs_use = USES_RATE},
    {"p99", LATENCY, 1, "", .min = 1e3, 60e9, .needs_use = USES_RATE},
    {"cache", CHOICE, DRAFT_MAX_VALUES, "direct", .choices = "direct, cold, warm"},
    {"sync", CHOICE, DRAFT_MAX_VALUES, "end", "end, none, each", .needs_use = USES_SYNC},
    {"block_size", BYTES, DRAFT_MAX_VALUES, "", .min = 4096, JOB_MAX_BLOCK_BYTES,
     .needs_use = USES_BLOCK},
    {"size", BYTES, DRAFT_MAX_VALUES, "", .min = 4096, 0x1p44, .needs_use = USES_SIZE},
    {"threads", WHOLE, DRAFT_MAX_VALUES, "1", AUTOMATIC, .min = 1, JOB_MAX_THREADS,
     .needs_use = USES_THREADS},
    {"queue_depth", WHOLE, DRAFT_MAX_VALUES, "1", .min = 1, JOB_MAX_QUEUE_DEPTH,
     .needs_use = USES_QUEUE},
    {"seconds", SECONDS, 1, "", AUTOMATIC, .min = 0.05, 86400},
    {"runs", WHOLE, 1, "", .min = 2, MAX_RUNS, .rivals = "seconds"},
    {"max_runs", WHOLE, 1, "30", .min = MIN_RUNS, MAX_RUNS, .rivals = "seconds"},
    {"duration", SECONDS, 1, "2", .min = 0.01, 86400, .rivals = "seconds"},
    {"seed", WHOLE, 1, "1", .max = MAX_SEED},
    {"scratch", TEXT, 1, .fallback = ""},
    {"prepare", SCRIPT, 1, .fallback = ""},
    {"before", SCRIPT, 1, .fallback = ""},
    {"start", SCRIPT, 1, .fallback = ""},
    {"stop", SCRIPT, 1, .fallback = ""},
    {"score", TEXT, 1, "", .needs_use = USES_OUTPUT},
    {"figures", NAMED, MAX_FIGURES, "", "NAME=REGEX", .needs_use = USES_OUTPUT},
    {"name", LABEL, 1, "", .needs_use = USES_OUTPUT},
    {"unit", LABEL, 1, "", .needs_use = USES_OUTPUT},
    {"fail_over", PERCENT, 1, "", .max = 99},
};

const struct key *key_at(size_t index)
{
    return index < COUNT_OF(keys) ? &keys[index] : NULL;
}

/* NULL if there is none. */
static const struct key *key_named(const char *name)
{
    for (const struct key *key = keys; key < keys + COUNT_OF(keys); key++)
        if (strcmp(key->name, name) == 0)
            return key;
    return NULL;
}

int draft_read(struct draft *draft, const char *path, struct pool *pool, struct error *error)
{
    json_t *document = path ? shipped_plan(path) : json_object();

    if (path && !document && json_load_object(path, PLAN_MAX_BYTES, &document, error) != 0)
        return -EINVAL;
    *draft = (struct draft){.document = pool_own(pool, document, release_json)};
    return pool_check(pool, error);
}

/* A path or a command need not be UTF-8. Whoever writes the document out mends that. */
void draft_override(struct draft *draft, const char *key, struct texts values)
{
    const struct key *known = key_named(key);
    json_t *list = json_array();

    for (size_t i = known && known->most_values == 1 ? values.count - 1 : 0; i < values.count; i++)
        list = json_with_item(list, json_string_nocheck(values.items[i]));
    json_object_set_new(draft->document, key, list);
}

unsigned draft_line_of(const char *path, const char *key)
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

static bool is_printable(const char *text, size_t length)
{
    for (const char *at = text; at < text + length; at += text_character(at).size)
        if (!text_character(at).is_printable)
            return false;
    return true;
}

/* Whether what precedes the first "=" is fit to be shown as a name. */
static bool has_name(const char *text, size_t most_bytes)
{
    const size_t length = strcspn(text, "=");

    return is_printable(text, length) && length && length <= most_bytes &&
           (!text[length] || text[length + 1]);
}

bool draft_lists(const char *list, const char *word)
{
    for (size_t length; *list; list += length + strspn(list + length, ", ")) {
        length = strcspn(list, ",");
        if (length == strlen(word) && strncmp(list, word, length) == 0)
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

    if (key->kind == LATENCY)
        return parse_latency(text, &number) && number >= key->min && number <= key->max;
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
    if (key->kind != NAMED && key->choices && draft_lists(key->choices, text))
        return 0;
    if (key->kind == WORKLOAD && is_shipped_workload(text))
        return fail(error, -EINVAL, "%s has its own server, and so cannot be listed with others",
                    text);
    if (key->kind == WORKLOAD && !is_workload(text))
        return fail(
            error, -EINVAL,
            "'%.100s' should be seq-read, seq-write, rand-read, rand-write, metadata, database, "
            "fileserver, mailserver, webserver, dd, bystander, postgres, fio=PATH, trace=PATH, "
            "paced=PATH or command=TEXT",
            text);
    if (key->kind == SCHEME)
        return scheme_check(text, error);
    if (key->kind == TARGET && !has_name(text, PATH_MAX))
        return fail(error, -EINVAL, "'%.100s' should be a device or NAME=DIRECTORY", text);
    if (key->kind == NAMED && !(strchr(text, '=') && has_name(text, MAX_NAME_BYTES)))
        return fail(error, -EINVAL,
                    "'%.100s' should be %s, with a name of up to %d bytes of printable text", text,
                    key->choices, MAX_NAME_BYTES);
    if (key->kind == LABEL && (strlen(text) > MAX_NAME_BYTES || !is_printable(text, strlen(text))))
        return fail(error, -EINVAL, "give up to %d bytes of printable text", MAX_NAME_BYTES);
    if (key->kind == LATENCY && !is_in_range(key, text))
        return fail(error, -EINVAL,
                    "'%.100s' should be a time from 1us to 60s with its unit, such as 10ms", text);
    if (key->kind == CHOICE)
        return fail(error, -EINVAL, "'%.100s' should be one of %s", text, key->choices);
    if (key->kind < COUNT_OF(units) && units[key->kind] && !is_in_range(key, text))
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
        if (draft_lists(key->rivals, other->name) && *only_value(document, other->name))
            return other->name;
    return NULL;
}

/* Of the workloads that exist, since they may not have been checked. */
static unsigned uses_of(const json_t *workloads, bool are_commands)
{
    unsigned uses = 0;

    for (size_t i = 0; i < json_array_size(workloads); i++) {
        const struct workload *workload = workload_named(text_of(json_array_get(workloads, i)));

        uses |= workload && workload->is_command == are_commands ? workload->uses : 0;
    }
    return uses;
}

/*
 * A load at a rate stands for a service. That has many callers, and a write of theirs that has
 * only reached the page cache would have no latency to speak of.
 */
static const char *fallback_of(const json_t *document, const struct key *key)
{
    const bool has_arrivals = *only_value(document, "rate") || *only_value(document, "p99");
    const unsigned uses = uses_of(json_object_get(document, "workloads"), false);

    if (has_arrivals && (uses & key->needs_use) == USES_THREADS)
        return AUTOMATIC;
    if (has_arrivals && (uses & key->needs_use) == USES_SYNC)
        return "each";
    return strcmp(key->name, "targets") == 0 && *only_value(document, "device") ? ""
                                                                                : key->fallback;
}

static void add_script(json_t *list, const json_t *lines)
{
    json_t *script = json_string("");

    for (size_t i = 0; script && i < json_array_size(lines); i++) {
        const char *line = json_string_value(json_array_get(lines, i));
        json_t *longer = line ? json_sprintf("%s%s%s", text_of(script), i ? "\n" : "", line) : NULL;

        json_decref(script);
        script = longer;
    }
    json_array_append_new(list, script);
}

/* Turns the key's value, or its default, into a list of strings. */
static int normalise_key(json_t *document, const struct key *key, struct error *error)
{
    const char *rival = rival_of(document, key);
    json_t *given = json_object_get(document, key->name), *list = json_array();
    json_t *fallback = json_string(rival ? "" : fallback_of(document, key));
    const bool is_given = given != NULL;
    int err = 0;

    if (key->kind == SCRIPT && json_array_size(given) > 1)
        add_script(list, given);
    else if (json_is_array(given))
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

bool draft_has(const struct draft *draft, const char *key)
{
    return *draft_text(draft, key);
}

const char *draft_text(const struct draft *draft, const char *key)
{
    return only_value(draft->document, key);
}

/* The draft in saved results has not been checked, so its numbers may be anything. */
double draft_number(const struct draft *draft, const char *key)
{
    double number;

    return text_to_real(draft_text(draft, key), 0, MAX_SEED, &number) ? number : 0;
}

struct texts draft_list(const struct draft *draft, const char *key, struct pool *pool)
{
    return draft_has(draft, key) ? texts_at(draft->document, key, pool) : (struct texts){0};
}

struct texts draft_names(const struct draft *draft, const char *key, struct pool *pool)
{
    const struct texts names = draft_list(draft, key, pool);

    for (size_t i = 0; i < names.count; i++)
        names.items[i] = pool_text(pool, "%.*s", (int)strcspn(names.items[i], "="), names.items[i]);
    return names;
}

struct texts draft_workloads(const struct draft *draft, struct pool *pool)
{
    static const char *just_the_command[] = {"command"};

    return draft_has(draft, "commands") ? (struct texts){1, just_the_command}
                                        : draft_list(draft, "workloads", pool);
}

bool draft_implies(const struct draft *draft, const char *key)
{
    return json_object_get(draft->implied, key) != NULL;
}

bool draft_has_model(const struct draft *draft, struct pool *pool)
{
    const struct texts devices = draft_list(draft, "device", pool),
                       targets = draft_list(draft, "targets", pool);
    bool found = false;

    for (size_t i = 0; i < devices.count; i++)
        found |= !draft_lists(DEVICE_HERE ", " DEVICE_MEMORY, devices.items[i]);
    for (size_t i = 0; i < targets.count; i++)
        found |= !strchr(targets.items[i], '=');
    return found;
}

struct texts draft_places_of_schemes(const struct draft *draft, struct pool *pool)
{
    const struct texts targets = draft_list(draft, "targets", pool);
    struct texts places = {0, pool_alloc(pool, (targets.count + 2) * sizeof(*places.items))};

    if (!draft_has(draft, "with") || !places.items)
        return places;
    for (size_t i = 0; i < targets.count; i++)
        if (strchr(targets.items[i], '='))
            places.items[places.count++] = strchr(targets.items[i], '=') + 1;
    if (draft_has(draft, "device") || draft_has_model(draft, pool)) {
        places.items[places.count++] = MEMORY_FOLDER;
        places.items[places.count++] = draft_has(draft, "scratch") ? draft_text(draft, "scratch")
                                                                   : folder_for_model(UINT64_MAX);
    }
    return places;
}

bool draft_has_command(const struct draft *draft)
{
    return draft_has(draft, "commands") ||
           uses_of(json_object_get(draft->document, "workloads"), true);
}

bool draft_runs_commands(const struct draft *draft)
{
    return draft_has(draft, "prepare") || draft_has(draft, "start") || draft_has(draft, "before") ||
           draft_has(draft, "stop") || draft_has_command(draft);
}

/* A workload that is a plan fills in the keys that the user has left out, and its own command. */
static int take_shipped_workload(struct draft *draft, const char **key, struct pool *pool,
                                 struct error *error)
{
    json_t *given = json_object_get(draft->document, "workloads"), *value;
    const char *name = text_of(json_array_size(given) == 1 ? json_array_get(given, 0) : given);
    void *spare;

    if (!is_shipped_workload(name))
        return 0;
    draft->shipped_workload = pool_text(pool, "%s", name);
    draft->implied = pool_own(pool, shipped_workload(name), release_json);
    json_object_del(draft->document, "workloads");
    json_object_foreach_safe(draft->implied, spare, *key, value)
    {
        if (!json_object_get(draft->document, *key))
            continue;
        if (draft_lists("prepare, start, stop, score, figures", *key))
            return fail(
                error, -EINVAL,
                "the workload %s needs this for itself; to change it, copy its plan, %s.json",
                draft->shipped_workload, draft->shipped_workload);
        json_object_del(draft->implied, *key);
    }
    json_object_update(draft->document, draft->implied);
    return 0;
}

int draft_normalise(struct draft *draft, const char **key, struct pool *pool, struct error *error)
{
    json_t *document = draft->document;

    for (void *at = json_object_iter(document); at; at = json_object_iter_next(document, at)) {
        *key = json_object_iter_key(at);
        if (!key_named(*key) && strcmp(*key, "note") != 0)
            return fail(error, -EINVAL, "a plan has no such key");
    }
    if (take_shipped_workload(draft, key, pool, error) != 0)
        return -EINVAL;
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
    return 0;
}
