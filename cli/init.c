/* measfs init. */
#include "cli/command.h"
#include "cli/common/output.h"
#include "fs/backing/tree.h"
#include "fs/keys/unlock.h"
#include "fs/names/key_fit.h"

#include <errno.h>
#include <string.h>

static int refuse_entry(struct request *req, void *found, int dir_fd, const char *name)
{
    snprintf(found, NAME_MAX + 1, "%s", name);
    return strcmp(name, "lost+found") == 0 ? 0 : -ENOTEMPTY;
}

/* What is there would vanish from the mount. */
static int require_empty(struct request *req, const struct source *source, struct error *error)
{
    char found[NAME_MAX + 1];
    const int err = tree_each_name(req, source->root_fd, refuse_entry, found);

    if (err == -ENOTEMPTY)
        return fail(
            error, err,
            "--hide-names needs an empty directory, and %s has %s. Make a new one, and copy "
            "the files into its mount",
            source->path, found);
    return err ? fail_errno(error, err, "%s", source->path) : 0;
}

static int make_keys(struct source *source, const struct arguments *arguments, struct error *error)
{
    const struct credential_spec spec = credential_from_flags(arguments, FLAG_KEYFILE);
    const bool hides_names = arguments->flags[FLAG_HIDE_NAMES];
    int err;

    if (source->keyed)
        return fail(error, -EEXIST, "%s already has keys; measfs key add gives it another",
                    source->path);
    err = key_fit_refuse_lost_store(arguments->req, source, error);
    if (!err && hides_names)
        err = require_empty(arguments->req, source, error);
    if (err)
        return err;
    source->keystore.rules = (struct encryption_rules){
        .is_default = !arguments->flags[FLAG_SELECTIVE],
        .is_required = hides_names || arguments->flags[FLAG_REQUIRE_ENCRYPTED],
        .hides_names = hides_names};
    if (!credential_is_given(spec) && credential_can_prompt())
        err = credential_prompt("New passphrase: ", true, &source->offered, error);
    else
        err = credential_load(&spec, &source->offered, error);
    return err ? err : source_make_first_key(arguments->req, source, error);
}

static int run(const struct arguments *arguments)
{
    const enum flag strict =
        arguments->flags[FLAG_HIDE_NAMES] ? FLAG_HIDE_NAMES : FLAG_REQUIRE_ENCRYPTED;
    char note[KEY_NOTE_BYTES];
    struct source source;
    struct error error;
    int err;

    if (arguments->flags[FLAG_SELECTIVE] && arguments->flags[strict])
        return wrong_call(arguments->command, "--selective and --%s contradict each other",
                          flag_name(strict));
    err = source_open(arguments->req, &source, arguments->operands[0],
                      arguments->flags[FLAG_CONTROL], &error);
    if (!err)
        err = make_keys(&source, arguments, &error);
    if (!err) {
        source_describe_key(&source, note);
        print_line("made a key for %s: %s", source.path, note);
    }
    if (!err && source_hides_names(&source)) {
        print_line(
            "All contents, names, targets of symlinks and user attributes will be encrypted");
    } else if (!err) {
        print_line(
            "%s. Files that are already there stay plain until measfs encrypt converts them",
            source.keystore.rules.is_default
                ? "New files will be encrypted"
                : "New files stay plain, except where the switch or -o encrypt says otherwise");
    }
    source_close(arguments->req, &source);
    return conclude(err, &error);
}

const struct command init_command = {
    .name = "init",
    .operands = "SOURCE",
    .summary = "give a source its first key, and encrypt its new files",
    .details = "Makes a master key for SOURCE, which must not be mounted, and one slot that\n"
               "opens it. With no option it asks for a passphrase, or without a terminal makes\n"
               "a default key. From then on, new files are encrypted unless their directory's\n"
               "policy says otherwise. With --require-encrypted nothing can say otherwise, as\n"
               "after measfs require. Files that are already there stay as they are.\n"
               "--hide-names is for an empty directory, and cannot be undone.",
    .example = "measfs init /data --passfile ~/passphrase",
    .flags = TAKES_SOURCE_FLAGS | TAKES(FLAG_SELECTIVE) | TAKES(FLAG_REQUIRE_ENCRYPTED) |
             TAKES(FLAG_HIDE_NAMES),
    .run = run,
};
