#include "workloads/bench/plan.h"

#include "base/text.h"
#include "workloads/load/job.h"

#include <errno.h>
#include <math.h>

#define PLAN_MAX_BYTES ((size_t)1 << 20)
#define MAX_VALUES     256
#define MAX_TEXT_BYTES 4000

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
    PATH,
};

/*
 * A default of "" leaves the choice to the workload or the runner; NULL means that there is none.
 */
static const struct key {
    const char *name;
    enum kind kind;
    bool is_list;
    const char *fallback;
    const char *choices;
    double min;
    double max;
} keys[] = {
    {"workloads", WORKLOAD, true, .fallback = NULL},
    {"targets", TARGET, true, .fallback = NULL},
    {"variants", CHOICE, true, "plain,encrypted", .choices = "native, plain, encrypted, control"},
    {"ciphers", CHOICE, true, "aes-256-gcm", .choices = "aes-256-gcm, aes-256-xts"},
    {"cache", CHOICE, true, "direct", .choices = "direct, cold, warm"},
    {"sync", CHOICE, true, "end", .choices = "end, none, each"},
    {"block_size", BYTES, true, "", NULL, 4096, JOB_MAX_BLOCK_BYTES},
    {"size", BYTES, true, "", NULL, 4096, 0x1p44},
    {"threads", WHOLE, true, "1", NULL, 1, JOB_MAX_THREADS},
    {"queue_depth", WHOLE, true, "1", NULL, 1, JOB_MAX_QUEUE_DEPTH},
    {"runs", WHOLE, false, "", NULL, 2, MAX_RUNS},
    {"max_runs", WHOLE, false, "30", NULL, MIN_RUNS, MAX_RUNS},
    {"duration", SECONDS, false, "2", NULL, 0.01, 86400},
    {"seed", WHOLE, false, "1", NULL, 0, 0x1p53},
    {"scratch", PATH, false, .fallback = ""},
};

#define KEY_COUNT (sizeof(keys) / sizeof(keys[0]))

json_t *plan_load(const struct complaint *complaint)
{
    for (size_t i = 0; i < sizeof(built_in) / sizeof(built_in[0]); i++)
        if (strcmp(complaint->file, built_in[i].name) == 0)
            return json_loads(built_in[i].json, 0, NULL);
    return load_or_complain(complaint, PLAN_MAX_BYTES);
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

static bool is_printable(const char *text)
{
    for (const char *at = text; *at; at += text_character(at).size)
        if (!text_character(at).is_printable)
            return false;
    return strlen(text) <= MAX_TEXT_BYTES;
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
    const size_t length = strcspn(text, "=");
    const struct workload *workload;
    char name[32];

    snprintf(name, sizeof(name), "%.*s", (int)length, text);
    workload = workload_named(name);
    return workload && (workload->is_external ? text[length] && text[length + 1] : !text[length]);
}

static bool is_in_range(const struct key *key, const char *text)
{
    char *end = NULL;
    double number = strtod(text, &end);

    if (key->kind == BYTES ? !parse_bytes(text, &number) : end == text || *end)
        return false;
    return number >= key->min && number <= key->max &&
           (key->kind == SECONDS || fmod(number, key->kind == BYTES ? 4096 : 1) == 0);
}

/* Returns false, and says what the value should have been. */
static bool check_value(const struct key *key, const char *text, char *expected, size_t size)
{
    const char *const units[] = {
        [BYTES] = "a multiple of 4 KiB", [WHOLE] = "a whole number", [SECONDS] = "seconds"};

    if (!*text || !is_printable(text)) {
        snprintf(expected, size, "1 to %d bytes of text without control characters",
                 MAX_TEXT_BYTES);
        return false;
    }
    switch (key->kind) {
    case WORKLOAD:
        snprintf(expected, size,
                 "seq-read, seq-write, rand-read, rand-write, metadata, database, fileserver, "
                 "mailserver, webserver, dd, fio=PATH, trace=PATH or command=TEXT");
        return is_workload(text);
    case TARGET:
        snprintf(expected, size, "a device or NAME=DIRECTORY");
        return text[0] != '=' && text[strlen(text) - 1] != '=';
    case CHOICE:
        snprintf(expected, size, "one of %s", key->choices);
        return is_among(text, key->choices);
    case PATH:
        return true;
    default:
        snprintf(expected, size, "%s from %.15g to %.15g", units[key->kind], key->min, key->max);
        return is_in_range(key, text);
    }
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
        json_array_append_new(list, json_stringn(text, strcspn(text, ",")));
        text += strcspn(text, ",") + 1;
        text += strspn(text, " ");
    }
    json_array_append_new(list, json_string(text));
}

static int normalise_key(json_t *plan, const struct key *key, char *why, size_t why_size)
{
    json_t *given = json_object_get(plan, key->name), *list = json_array();
    json_t *fallback = json_string(key->fallback);
    const bool is_given = given != NULL;
    char expected[256];

    if (json_is_array(given))
        for (size_t i = 0; i < json_array_size(given); i++)
            add_values(list, json_array_get(given, i), key->is_list);
    else if (given || fallback)
        add_values(list, given ? given : fallback, key->is_list);
    json_decref(fallback);
    if (json_object_set_new(plan, key->name, list) != 0 || json_array_size(list) == 0 ||
        json_array_size(list) > (key->is_list ? MAX_VALUES : 1)) {
        snprintf(why, why_size, key->is_list ? "give 1 to 256 values" : "give one value");
        return -EINVAL;
    }
    for (size_t i = 0; is_given && i < json_array_size(list); i++) {
        const char *text = json_string_value(json_array_get(list, i));

        if (!check_value(key, text, expected, sizeof(expected))) {
            snprintf(why, why_size, "'%.100s' should be %s", text, expected);
            return -EINVAL;
        }
    }
    return 0;
}

int plan_normalise(json_t *plan, const char **key, char *why, size_t why_size)
{
    for (void *at = json_object_iter(plan); at; at = json_object_iter_next(plan, at)) {
        size_t i = 0;

        *key = json_object_iter_key(at);
        while (i < KEY_COUNT && strcmp(keys[i].name, *key) != 0)
            i++;
        if (i == KEY_COUNT && strcmp(*key, "note") != 0) {
            snprintf(why, why_size, "a plan has no such key");
            return -EINVAL;
        }
    }
    for (size_t i = 0; i < KEY_COUNT; i++) {
        *key = keys[i].name;
        if (normalise_key(plan, &keys[i], why, why_size) != 0)
            return -EINVAL;
    }
    return 0;
}

const char *plan_text(const json_t *plan, const char *key)
{
    const char *text = json_string_value(item_at(plan, key, 0));

    return text ? text : "";
}

double plan_number(const json_t *plan, const char *key)
{
    return strtod(plan_text(plan, key), NULL);
}
