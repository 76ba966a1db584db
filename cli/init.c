/* measfs init. */
#include "cli/command.h"
#include "cli/common/output.h"
#include "fs/keys/unlock.h"

#include <errno.h>

static int make_keys(struct source *source, const struct arguments *arguments, struct error *error)
{
    const struct credential_spec spec = credential_from_flags(arguments, FLAG_KEYFILE);
    int err;

    if (source->keyed)
        return fail(error, -EEXIST, "%s already has keys; measfs key add gives it another",
                    source->path);
    source->keystore.requires_encryption = arguments->flags[FLAG_REQUIRE_ENCRYPTED];
    if (!credential_is_given(spec) && credential_can_prompt())
        err = credential_prompt("New passphrase: ", true, &source->offered, error);
    else
        err = credential_load(&spec, &source->offered, error);
    return err ? err : source_make_first_key(arguments->req, source, error);
}

static int run(const struct arguments *arguments)
{
    char note[KEY_NOTE_BYTES];
    struct source source;
    struct error error;
    int err = source_open(arguments->req, &source, arguments->operands[0],
                          arguments->flags[FLAG_CONTROL], &error);

    if (!err)
        err = make_keys(&source, arguments, &error);
    if (!err) {
        source_describe_key(&source, note);
        print_line("made a key for %s: %s", source.path, note);
    }
    source_close(arguments->req, &source);
    return conclude(err, &error);
}

const struct command init_command = {
    .name = "init",
    .operands = "SOURCE",
    .summary = "give a source its first key",
    .details = "Makes a master key for SOURCE, which must not be mounted, and one slot that\n"
               "opens it. With no option it asks for a passphrase, or without a terminal makes\n"
               "a default key. It encrypts nothing. With --require-encrypted, every new file\n"
               "will be encrypted, as after measfs require.",
    .example = "measfs init /data --passfile ~/passphrase",
    .flags = TAKES_SOURCE_FLAGS | TAKES(FLAG_REQUIRE_ENCRYPTED),
    .run = run,
};
