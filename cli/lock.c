/* measfs lock and unlock. */
#include "cli/common/output.h"
#include "fs/client/keys.h"
#include "fs/client/offline.h"
#include "fs/keys/default_key.h"
#include "fs/keys/unlock.h"

#include <errno.h>

static int lock(struct key_link *link, const struct arguments *arguments, struct error *error)
{
    const int err = key_link_ask(link, KEYS_LOCK, error);

    if (!err)
        print_line("%s %s locked", link->root, link->order->is_locked ? "was already" : "is");
    return err;
}

/* The source itself may be out of reach, such as under its own mount. */
static int unlock(struct key_link *link, const struct arguments *arguments, struct error *error)
{
    const struct credential_spec spec = credential_from_flags(arguments, FLAG_KEYFILE);
    struct source source = {.control_name = arguments->flags[FLAG_CONTROL], .keyed = true};
    int err = key_link_ask(link, KEYS_SHOW, error);

    if (err)
        return err;
    snprintf(source.path, sizeof(source.path), "%s", link->root);
    default_key_locate(source.default_key_dir);
    source.keystore = link->order->keystore;
    source.id = source.keystore.source;
    err = source_unlock(&source, &spec, error);
    if (!err)
        err = require_unlocked(&source, error);
    if (!err)
        err = key_link_unlock(link, &source, error);
    if (!err)
        print_line("%s %s unlocked", link->root, link->order->is_locked ? "is" : "was already");
    keyring_free(source.keyring);
    return err;
}

static int run(const struct arguments *arguments)
{
    struct key_link link;
    struct error error;
    int err = key_link_open(&link, arguments->operands[0], arguments->flags[FLAG_CONTROL], &error);

    if (!err)
        err = (arguments->command == &lock_command ? lock : unlock)(&link, arguments, &error);
    key_link_close(&link);
    return conclude(err, &error);
}

const struct command lock_command = {
    .name = "lock",
    .operands = "MOUNT",
    .summary = "take the keys out of a running mount",
    .details = "Wipes the keys and all plaintext from the daemon, and drops the kernel's cache of\n"
               "the mount, which stays with its statistics. It fails while an encrypted file is\n"
               "open for writing, so nothing that was written is lost. A file that is open for\n"
               "reading gives an error until measfs unlock.",
    .example = "measfs lock /mnt",
    .flags = TAKES(FLAG_CONTROL),
    .run = run,
};

const struct command unlock_command = {
    .name = "unlock",
    .operands = "MOUNT",
    .summary = "give a locked mount its keys",
    .details = "Unlocks a mount with the given secret, or else with the default key, or else with\n"
               "a passphrase that it asks for.",
    .example = "measfs unlock /mnt --passfile ~/passphrase",
    .flags = TAKES_SOURCE_FLAGS,
    .run = run,
};
