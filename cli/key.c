/* The measfs key commands. They touch only the key store, so the source may be mounted. */
#include "base/text.h"
#include "cli/common/output.h"
#include "crypto/bytes.h"
#include "crypto/secret.h"
#include "fs/client/keys.h"
#include "fs/client/offline.h"
#include "fs/interface.h"
#include "fs/keys/default_key.h"
#include "fs/keys/marks.h"
#include "fs/keys/unlock.h"
#include "fs/names/key_fit.h"

#include <errno.h>
#include <sys/xattr.h>

typedef int key_action(struct source *source, const struct arguments *arguments,
                       struct error *error);

static int with_keys(const struct arguments *arguments, key_action *act)
{
    struct source source;
    struct error error;
    int err = source_open(arguments->req, &source, arguments->operands[0],
                          arguments->flags[FLAG_CONTROL], &error);

    if (!err && !source.keyed)
        err = fail(&error, -ENOKEY, "%s has no keys yet; measfs init makes the first", source.path);
    if (!err)
        err = act(&source, arguments, &error);
    source_close(arguments->req, &source);
    return conclude(err, &error);
}

/* A mount gives its key to nobody, so it is of use only for as long as it stays unlocked. */
static int urge_to_copy_out(struct key_link *link, void *context, struct error *error)
{
    const struct error cause = *error;

    if (link->order->is_locked)
        return 0;
    fail(error, 0,
         "%s. The mount on %s is still unlocked: if the secret is lost, copy the files out of it "
         "now, before it is locked or unmounted",
         cause.text, link->root);
    return 1;
}

static int unlock(struct source *source, struct credential_spec spec, struct error *error)
{
    int err = source_unlock(source, &spec, error);

    if (!err)
        err = require_unlocked(source, error);
    if (err)
        key_links_of(source, urge_to_copy_out, NULL, error);
    return err;
}

static enum slot_kind kind_of(const struct keystore *keys, unsigned id)
{
    for (size_t i = 0; i < keys->slot_count; i++)
        if (keys->slots[i].id == id)
            return keys->slots[i].kind;
    return SLOT_KINDS;
}

/* The default key's file stays: copies of the source made before now still need it. */
static void report_removal(const struct source *source, unsigned id, enum slot_kind kind)
{
    char path[PATH_MAX];

    print_line("removed slot %u (%s)", id, slot_kind_name(kind));
    if (kind != SLOT_DEFAULT)
        return;
    default_key_path(path, source->default_key_dir, &source->id);
    print_line("delete %s once no older copy of the source needs it", path);
}

static int refuse_secret_inside(struct key_link *link, void *path, struct error *error)
{
    struct stat secret, root;
    char is_encrypted;

    if (stat(path, &secret) != 0 || stat(link->root, &root) != 0 || secret.st_dev != root.st_dev)
        return 0;
    if (getxattr(path, SYSTEM_XATTR SWITCH_XATTR, &is_encrypted, 1) != 1 || is_encrypted != '1')
        return 0;
    return fail(error, -EDEADLK,
                "%s is encrypted with the very key that it is to unlock; keep it outside %s",
                (const char *)path, link->root);
}

static int load_new_secret(const struct source *source, struct credential_spec spec,
                           struct credential **new, struct error *error)
{
    const char *path = spec.keyfile ? spec.keyfile : spec.passfile;
    const int err = path ? key_links_of(source, refuse_secret_inside, (void *)path, error) : 0;

    return err ? err : credential_load(&spec, new, error);
}

/* Unlocks the source, and yields what the new slot is to be opened with. */
static int gather(struct source *source, const struct arguments *arguments, struct credential **new,
                  struct error *error)
{
    struct credential_spec old = credential_from_flags(arguments, FLAG_KEYFILE);
    struct credential_spec added = credential_from_flags(arguments, FLAG_NEW_KEYFILE);
    int err = 0;

    if (!credential_is_given(added) && source_unlock_by_default(source, error) == 0)
        added = old;
    else
        err = unlock(source, old, error);
    if (err)
        return err;
    if (credential_is_given(added))
        return load_new_secret(source, added, new, error);
    if (credential_can_prompt())
        return credential_prompt("New passphrase: ", true, new, error);
    return fail(error, -EINVAL, "give --new-passfile, --new-keyfile or --new-passcmd");
}

/* A twin would keep the secret working after its slot is removed. */
static int refuse_known(const struct source *source, const struct credential *new,
                        struct error *error)
{
    struct master_key *unused = secret_alloc(sizeof(*unused));
    const int slot = unused ? credential_open_slot(new, &source->keystore, unused) : -ENOMEM;

    secret_free(unused);
    if (slot >= 0)
        return fail(error, -EEXIST, "that %s already opens slot %d",
                    new->kind == SLOT_PASSPHRASE ? "passphrase" : "key file", slot);
    return slot == -EKEYREJECTED ? 0 : fail_errno(error, slot, "cannot make a key slot");
}

static int add_slot(struct source *source, const struct credential *new,
                    const struct master_key *master, struct error *error)
{
    const int slot = credential_add_slot(new, &source->keystore, master);

    if (slot == -ENOSPC)
        return fail(error, slot, "all %d key slots are in use", KEYSTORE_MAX_SLOTS);
    return slot < 0 ? fail_errno(error, slot, "cannot make a key slot") : slot;
}

static int add(struct source *source, const struct arguments *arguments, struct error *error)
{
    struct credential *new = NULL;
    enum slot_kind replaced = SLOT_KINDS;
    int err = source_edit_keystore(arguments->req, source, error);
    int slot;

    if (!err)
        err = gather(source, arguments, &new, error);
    if (new)
        err = refuse_known(source, new, error);
    slot = new && !err ? add_slot(source, new, source->keyring->masters, error) : err;
    credential_free(new);
    if (slot < 0)
        return slot;
    if (arguments->flags[FLAG_REPLACE]) {
        replaced = kind_of(&source->keystore, source->unlocked_slot);
        keystore_remove_slot(&source->keystore, source->unlocked_slot);
    }
    err = source_save_keystore(arguments->req, source, &source->keystore, error);
    if (err)
        return err;
    print_line("added slot %d (%s)", slot,
               slot_kind_name(kind_of(&source->keystore, (unsigned)slot)));
    if (arguments->flags[FLAG_REPLACE]) {
        report_removal(source, source->unlocked_slot, replaced);
        print_line("The master key is the same, so the old secret with an older " KEYSTORE_NAME
                   " still opens every file. If it has leaked, run measfs key rotate");
    }
    return 0;
}

static int is_writer(struct key_link *link, void *context, struct error *error)
{
    return !link->order->is_read_only;
}

static int hand_new_key(struct key_link *link, void *source, struct error *error)
{
    const int err = link->order->is_locked ? 0 : key_link_unlock(link, source, error);

    return fail_in(error, err, "%s uses the old key until measfs unlock", link->root);
}

static int draw_master(struct source *source, struct master_key *master, struct error *error)
{
    const int err =
        master ? keystore_rotate(&source->keystore, source->keyring->masters, master) : -ENOMEM;

    if (err == -ENOSPC)
        return fail(error, err, "%s keeps %d old keys already; measfs upgrade -r retires them",
                    source->path, MAX_OLD_KEYS);
    if (err == -EDQUOT)
        return fail(error, err,
                    "%s has had %d rotations, which is the limit; copy its files to a new source",
                    source->path, MAX_EARLIER_KEYS);
    return err ? fail_errno(error, err, "cannot make a key") : 0;
}

/* Puts the new key into `source`, which is unlocked. Returns the id of its only slot. */
static int replace_master(struct source *source, const struct credential *new, struct error *error)
{
    struct master_key *master = secret_alloc(sizeof(*master));
    struct keyring *keyring = NULL;
    int err = draw_master(source, master, error);
    const int slot = err ? err : add_slot(source, new, master, error);

    if (slot >= 0)
        err = keyring_open(&source->keystore, master, &keyring);
    secret_free(master);
    if (slot < 0)
        return slot;
    if (err)
        return fail_errno(error, err, "cannot make a key");
    keyring_free(source->keyring);
    source->keyring = keyring;
    source->unlocked_by = new->kind;
    return slot;
}

/* A writer that cannot be told would go on to make files under the old key. */
static int rotate(struct source *source, const struct arguments *arguments, struct error *error)
{
    const struct credential_spec spec = credential_from_flags(arguments, FLAG_NEW_KEYFILE);
    struct credential *new = NULL;
    struct keystore before;
    int slot, err = key_links_of(source, is_writer, NULL, error)
                        ? 0
                        : source_claim(arguments->req, source, true, error);

    if (!err)
        err = source_edit_keystore(arguments->req, source, error);
    if (!err)
        err = gather(source, arguments, &new, error);
    if (new)
        err = refuse_known(source, new, error);
    if (!err)
        err = key_fit_refuse_wrong_store(arguments->req, source, error);
    before = source->keystore;
    slot = new && !err ? replace_master(source, new, error) : err;
    credential_free(new);
    err = slot < 0 ? slot : source_save_keystore(arguments->req, source, &source->keystore, error);
    if (err)
        return err;
    /* After the key store: a mark without its key would keep the source from being mounted. */
    err = marks_add(arguments->req, source);
    if (err)
        log_line(LOG_WARNING,
                 "cannot mark the new key, so an older " KEYSTORE_NAME " would not be noticed: %s",
                 strerror(-err));
    print_line("made a new master key, with slot %d (%s)", slot,
               slot_kind_name(source->unlocked_by));
    for (size_t i = 0; i < before.slot_count; i++)
        report_removal(source, before.slots[i].id, before.slots[i].kind);
    print_line("Back up %s/" KEYSTORE_NAME
               " again. Files that are already there stay under the old "
               "key until measfs upgrade -r MOUNT",
               source->control_name);
    source_note_secret_file(
        source, credential_is_given(spec) ? spec : credential_from_flags(arguments, FLAG_KEYFILE));
    return key_links_of(source, hand_new_key, source, error);
}

static bool parse_slot(const struct arguments *arguments, uint64_t *id)
{
    return arguments->operand_count > 1 &&
           text_to_number(arguments->operands[1], 0, KEYSTORE_MAX_SLOT_ID, id);
}

static int remove_slot(struct source *source, const struct arguments *arguments,
                       struct error *error)
{
    enum slot_kind kind;
    uint64_t id;
    int err = source_edit_keystore(arguments->req, source, error);

    if (!err)
        err = unlock(source, credential_from_flags(arguments, FLAG_KEYFILE), error);
    if (err)
        return err;
    if (!parse_slot(arguments, &id))
        id = source->unlocked_slot;
    kind = kind_of(&source->keystore, (unsigned)id);
    err = keystore_remove_slot(&source->keystore, (unsigned)id);
    if (err == -EPERM)
        return fail(error, err, "slot %u is the last one: without it every encrypted file is lost",
                    (unsigned)id);
    if (err)
        return fail(error, err, "%s has no slot %u; see measfs key list", source->path,
                    (unsigned)id);
    err = source_save_keystore(arguments->req, source, &source->keystore, error);
    if (!err)
        report_removal(source, (unsigned)id, kind);
    return err;
}

static int list(struct source *source, const struct arguments *arguments, struct error *error)
{
    const bool as_json = arguments->flags[FLAG_JSON];
    char path[PATH_MAX], id[HEX_SIZE(ID_BYTES)];
    json_t *slots = as_json ? json_array() : NULL;

    default_key_path(path, source->default_key_dir, &source->id);
    hex_encode(id, source->id.bytes, ID_BYTES);
    for (size_t i = 0; i < source->keystore.slot_count; i++) {
        const struct key_slot *slot = &source->keystore.slots[i];
        const bool has_path = slot->kind == SLOT_DEFAULT;

        if (as_json)
            json_array_append_new(slots, json_pack("{si ss so*}", "id", (int)slot->id, "kind",
                                                   slot_kind_name(slot->kind), "path",
                                                   has_path ? json_printable(path) : NULL));
        else
            print_line("slot %u: %s%s%s", slot->id, slot_kind_name(slot->kind), has_path ? " " : "",
                       has_path ? path : "");
    }
    if (!as_json && source->keystore.old_key_count)
        print_line("old keys, kept until measfs upgrade -r: %zu", source->keystore.old_key_count);
    if (!as_json && source->keystore.retired_key_count)
        print_line("retired keys, kept for older copies: %zu", source->keystore.retired_key_count);
    if (as_json &&
        print_json(json_pack("{si ss so si si sb}", "schema", 1, "source_id", id, "slots", slots,
                             "old_keys", (int)source->keystore.old_key_count, "retired_keys",
                             (int)source->keystore.retired_key_count, "hide_names",
                             source_hides_names(source))) != STATUS_OK)
        return fail(error, -ENOMEM, "cannot list the key slots");
    return 0;
}

static int run_add(const struct arguments *arguments)
{
    return with_keys(arguments, add);
}

static int run_rotate(const struct arguments *arguments)
{
    return with_keys(arguments, rotate);
}

static int run_remove(const struct arguments *arguments)
{
    uint64_t id;

    if (arguments->operand_count > 1 && !parse_slot(arguments, &id))
        return wrong_call(arguments->command, "'%s' is not a slot's number",
                          arguments->operands[1]);
    if (arguments->operand_count == 1 &&
        !credential_is_given(credential_from_flags(arguments, FLAG_KEYFILE)))
        return wrong_call(arguments->command, "name the slot, by its number or by what opens it");
    return with_keys(arguments, remove_slot);
}

static int run_list(const struct arguments *arguments)
{
    return with_keys(arguments, list);
}

const struct command key_add_command = {
    .name = "key add",
    .operands = "SOURCE",
    .summary = "add or change a passphrase or key file",
    .details = "Adds a slot that opens SOURCE. The master key stays, also with --replace; key\n"
               "rotate changes that. The --new options give what to add, and the others unlock;\n"
               "what is missing is asked for. Where the default key unlocks, --passfile,\n"
               "--keyfile or --passcmd alone gives what to add.",
    .example = "measfs key add /data --replace    # from the default key to a passphrase",
    .flags = TAKES_SOURCE_FLAGS | TAKES(FLAG_NEW_KEYFILE) | TAKES(FLAG_NEW_PASSFILE) |
             TAKES(FLAG_NEW_PASSCMD) | TAKES(FLAG_REPLACE),
    .run = run_add,
};

const struct command key_rotate_command = {
    .name = "key rotate",
    .operands = "SOURCE",
    .summary = "replace the master key, as after a leak",
    .details = "Makes a new master key under a new secret, which is given as for key add, and\n"
               "removes every other slot. New files get the new key at once, also in a running\n"
               "mount. measfs upgrade -r then moves the old ones, and retires the old key.",
    .example = "measfs key rotate /data --passfile ~/leaked --new-passfile ~/passphrase",
    .flags = TAKES_SOURCE_FLAGS | TAKES(FLAG_NEW_KEYFILE) | TAKES(FLAG_NEW_PASSFILE) |
             TAKES(FLAG_NEW_PASSCMD),
    .run = run_rotate,
};

const struct command key_remove_command = {
    .name = "key remove",
    .operands = "SOURCE [SLOT]",
    .summary = "remove a key slot",
    .details = "Unlocks SOURCE and removes SLOT, or else the slot that the given secret opens.\n"
               "The last slot cannot be removed.",
    .example = "measfs key remove /data 1 --passfile ~/passphrase",
    .flags = TAKES_SOURCE_FLAGS,
    .run = run_remove,
};

const struct command key_list_command = {
    .name = "key list",
    .operands = "SOURCE",
    .summary = "list the key slots",
    .details = "Lists the slots that open SOURCE. This needs no key.",
    .example = "measfs key list /data",
    .flags = TAKES_SOURCE_FLAGS | TAKES(FLAG_JSON),
    .run = run_list,
};
