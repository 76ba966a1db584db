/* measfs status. */
#include "base/log.h"
#include "cli/common/mounted.h"
#include "cli/common/output.h"
#include "fs/interface.h"
#include "fs/keys/unlock.h"

#include <errno.h>
#include <string.h>

struct survey {
    json_t *entries; /* NULL unless the report is in JSON */
    json_t *keys;    /* a note for each mount met */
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

static void print_entry(const struct mounted_entry *entry)
{
    const bool is_directory = S_ISDIR(entry->st.st_mode);
    const char *state = is_directory ? "encrypting" : "encrypted";

    print_line("%-10s  %-11s  %s%s", is_cipher(entry->cipher) ? state : "plain",
               is_cipher(entry->cipher) ? entry->cipher : "-", entry->path,
               is_directory && entry->path[strlen(entry->path) - 1] != '/' ? "/" : "");
}

static json_t *entry_json(const struct mounted_entry *entry)
{
    return json_pack("{so ss sb ss sI}", "path", json_printable(entry->path), "type",
                     S_ISDIR(entry->st.st_mode) ? "directory" : "file", "encrypted",
                     is_cipher(entry->cipher), "cipher", entry->cipher, "size",
                     (json_int_t)entry->st.st_size);
}

static void survey_entry(struct request *req, void *context, const struct mounted_entry *entry)
{
    struct survey *survey = context;
    int err = entry->error;

    if (!err && entry->is_operand)
        note_key(req, survey, entry->fd);
    if (!err && !survey->entries)
        print_entry(entry);
    else if (!err && json_array_append_new(survey->entries, entry_json(entry)) != 0)
        err = -ENOMEM;
    if (err) {
        log_line(LOG_ERR, "%s: %s", entry->path, explain(err));
        survey->failed = true;
    }
}

static int run(const struct arguments *arguments)
{
    struct survey survey = {arguments->flags[FLAG_JSON] ? json_array() : NULL, json_array(), false};
    int status = STATUS_OK;

    mounted_walk(arguments, survey_entry, &survey);
    if (arguments->flags[FLAG_JSON])
        status = print_json(
            json_pack("{si so sO}", "schema", 1, "entries", survey.entries, "keys", survey.keys));
    else
        for (size_t i = 0; i < json_array_size(survey.keys); i++)
            print_line("key: %s", json_string_value(json_array_get(survey.keys, i)));
    json_decref(survey.keys);
    return survey.failed ? STATUS_FAILED : status;
}

const struct command status_command = {
    .name = "status",
    .operands = "PATH...",
    .summary = "show what is encrypted in a mount, and with which key",
    .details = "Shows whether files in a mount are encrypted, what directories do with new\n"
               "files, and what has to be backed up to keep the key.",
    .example = "measfs status -r /mnt/projects",
    .flags = TAKES(FLAG_RECURSIVE) | TAKES(FLAG_JSON),
    .run = run,
};
