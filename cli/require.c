/* measfs require. */
#include "cli/common/output.h"
#include "fs/client/offline.h"

#include <errno.h>
#include <string.h>

/* The source is claimed, because a mount would not learn of the change. */
static int set(const struct arguments *arguments, bool is_required, struct error *error)
{
    struct store store;
    int err = offline_open(arguments->req, &store, source_from_flags(arguments, false), error);

    if (!err && !store.source.keyed)
        err = fail(error, -ENOKEY, "%s has no keys yet; measfs init --require-encrypted makes them",
                   store.source.path);
    if (!err && !is_required && source_hides_names(&store.source))
        err =
            fail(error, -EPERM, "%s hides names, so all in it stays encrypted", store.source.path);
    if (!err)
        err = source_edit_keystore(arguments->req, &store.source, error);
    store.source.keystore.rules.is_required = is_required;
    if (!err)
        err = source_save_keystore(arguments->req, &store.source, &store.source.keystore, error);
    if (!err)
        print_line(is_required
                       ? "%s now encrypts all that is written; measfs fsck lists the plain files "
                         "that it already has"
                       : "in %s, each directory now decides whether new files are encrypted",
                   store.source.path);
    store_close(arguments->req, &store);
    return err;
}

static int run(const struct arguments *arguments)
{
    const char *word = arguments->operand_count > 1 ? arguments->operands[1] : "on";
    struct error error;
    bool is_required;

    if (!text_to_switch((struct text){word, strlen(word)}, &is_required))
        return wrong_call(arguments->command, "give on or off, not '%s'", word);
    return conclude(set(arguments, is_required, &error), &error);
}

const struct command require_command = {
    .name = "require",
    .operands = "SOURCE [on|off]",
    .summary = "make a source encrypt every new file",
    .details = "Makes SOURCE, which must not be mounted, encrypt every new file, encrypt a plain\n"
               "one before it is written to, and refuse to decrypt, whatever its directories and\n"
               "the mount's options say. The setting is stored with the keys, so a copy without\n"
               "extended attributes keeps it.",
    .example = "measfs require /data",
    .flags = TAKES_SOURCE_FLAGS,
    .run = run,
};
