/* measfs status. */
#include "base/log.h"
#include "cli/common/output.h"
#include "fs/client/mounted.h"
#include "fs/interface.h"
#include "fs/keys/unlock.h"

#include <errno.h>
#include <string.h>

struct survey {
    json_t *entries; /* NULL unless the report is in JSON */
    json_t *keys;    /* a note for each mount met */
    bool requires_encryption;
    uint64_t unencrypted;
    unsigned version; /* these two are as in the last heading that was printed */
    bool has_old_key;
    bool failed;
};

static void note_key(struct request *req, struct survey *survey, int fd)
{
    char text[KEY_NOTE_BYTES] = "";
    json_t *note = backing_getxattr(req, fd, SYSTEM_XATTR KEY_XATTR, text, sizeof(text) - 1) > 0
                       ? json_printable(text)
                       : NULL;

    for (size_t i = 0; note && i < json_array_size(survey->keys); i++) {
        if (json_equal(note, json_array_get(survey->keys, i))) {
            json_decref(note);
            return;
        }
    }
    json_array_append_new(survey->keys, note);
}

/* The version has a line of its own, so that the entries' columns stay as scripts know them. */
static void print_heading(struct survey *survey, const struct mounted_entry *entry)
{
    if (entry->version == 0 ||
        (entry->version == survey->version && entry->has_old_key == survey->has_old_key))
        return;
    print_line(
        "format version %u%s%s:", entry->version, entry->has_old_key ? " under an old key" : "",
        entry->version < FORMAT_VERSION ? ", which is upgraded before its first change" : "");
    survey->version = entry->version;
    survey->has_old_key = entry->has_old_key;
}

static void print_entry(struct survey *survey, const struct mounted_entry *entry)
{
    const bool is_directory = S_ISDIR(entry->st.st_mode);
    const char *state = is_directory ? "encrypting" : "encrypted";

    print_heading(survey, entry);
    print_line("%-10s  %-11s  %s%s", is_cipher(entry->cipher) ? state : "plain",
               is_cipher(entry->cipher) ? entry->cipher : "-", entry->path,
               is_directory && entry->path[strlen(entry->path) - 1] != '/' ? "/" : "");
}

static json_t *entry_json(const struct mounted_entry *entry)
{
    return json_pack("{so ss sb ss sI so* so*}", "path", json_printable(entry->path), "type",
                     S_ISDIR(entry->st.st_mode) ? "directory" : "file", "encrypted",
                     is_cipher(entry->cipher), "cipher", entry->cipher, "size",
                     (json_int_t)entry->st.st_size, "version",
                     entry->version ? json_integer(entry->version) : NULL, "old_key",
                     entry->has_old_key ? json_true() : NULL);
}

static void survey_entry(struct request *req, void *context, const struct mounted_entry *entry)
{
    struct survey *survey = context;
    int err = entry->error;

    if (!err && entry->is_operand)
        note_key(req, survey, entry->fd);
    if (!err && survey->requires_encryption && is_cipher(entry->cipher))
        return;
    survey->unencrypted += !err && survey->requires_encryption;
    if (!err && !survey->entries)
        print_entry(survey, entry);
    else if (!err && json_array_append_new(survey->entries, entry_json(entry)) != 0)
        err = -ENOMEM;
    if (err) {
        log_line(LOG_ERR, "%s: %s", entry->path, explain(err));
        survey->failed = true;
    }
}

static int run(const struct arguments *arguments)
{
    struct survey survey = {.entries = arguments->flags[FLAG_JSON] ? json_array() : NULL,
                            .keys = json_array(),
                            .requires_encryption = arguments->flags[FLAG_REQUIRE_ENCRYPTED]};
    int status = STATUS_OK;

    mounted_walk(arguments->req, arguments->operands, arguments->flags[FLAG_RECURSIVE],
                 survey_entry, &survey);
    if (arguments->flags[FLAG_JSON])
        status = print_json(
            json_pack("{si so sO}", "schema", 1, "entries", survey.entries, "keys", survey.keys));
    else
        for (size_t i = 0; i < json_array_size(survey.keys); i++)
            print_line("key: %s", json_string_value(json_array_get(survey.keys, i)));
    json_decref(survey.keys);
    if (survey.unencrypted)
        log_line(LOG_ERR, "plain files, and directories that would make them: %ju",
                 (uintmax_t)survey.unencrypted);
    return survey.failed || survey.unencrypted ? STATUS_FAILED : status;
}

const struct command status_command = {
    .name = "status",
    .operands = "PATH...",
    .summary = "show what is encrypted in a mount, and with which key",
    .details = "Shows whether files in a mount are encrypted, what directories do with new\n"
               "files, and what has to be backed up to keep the key. A line before them gives\n"
               "the format version of the encrypted entries that follow. --require-encrypted\n"
               "lists only plain files and directories that would make one, and fails on any.",
    .example = "measfs status -r /mnt/projects",
    .flags = TAKES(FLAG_RECURSIVE) | TAKES(FLAG_REQUIRE_ENCRYPTED) | TAKES(FLAG_JSON),
    .run = run,
};
