/* measfs key add, remove and list. They touch only the key store, so the source may be mounted. */
#include "base/text.h"
#include "cli/common/output.h"
#include "crypto/bytes.h"
#include "crypto/secret.h"
#include "fs/client/offline.h"
#include "fs/keys/default_key.h"
#include "fs/keys/unlock.h"

#include <errno.h>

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

static int unlock(struct source *source, struct credential_spec spec, struct error *error)
{
    int err = source_unlock(source, &spec, error);

    return err ? err : require_unlocked(source, error);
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
        return credential_load(&added, new, error);
    if (credential_can_prompt())
        return credential_prompt("New passphrase: ", true, new, error);
    return fail(error, -EINVAL, "give --new-passfile, --new-keyfile or --new-passcmd");
}

static int add_slot(struct source *source, const struct credential *new, struct error *error)
{
    struct master_key *unused = secret_alloc(sizeof(*unused));
    int slot = unused ? keystore_unlock(&source->keystore, new->kind, credential_bytes(new), unused)
                      : -ENOMEM;

    secret_free(unused);
    /* A twin would keep the secret working after its slot is removed. */
    if (slot >= 0)
        return fail(error, -EEXIST, "that %s already opens slot %d",
                    new->kind == SLOT_PASSPHRASE ? "passphrase" : "key file", slot);
    if (slot == -EKEYREJECTED)
        slot =
            keystore_add_slot(&source->keystore, new->kind, credential_bytes(new), source->master);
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
    slot = new ? add_slot(source, new, error) : err;
    credential_free(new);
    if (slot < 0)
        return slot;
    if (arguments->flags[FLAG_REPLACE]) {
        replaced = kind_of(&source->keystore, source->unlocked_slot);
        keystore_remove_slot(&source->keystore, source->unlocked_slot);
    }
    err = source_save_keystore(arguments->req, source, error);
    if (err)
        return err;
    print_line("added slot %d (%s)", slot,
               slot_kind_name(kind_of(&source->keystore, (unsigned)slot)));
    if (arguments->flags[FLAG_REPLACE])
        report_removal(source, source->unlocked_slot, replaced);
    return 0;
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
    err = source_save_keystore(arguments->req, source, error);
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
    if (as_json && print_json(json_pack("{si ss so}", "schema", 1, "source_id", id, "slots",
                                        slots)) != STATUS_OK)
        return fail(error, -ENOMEM, "cannot list the key slots");
    return 0;
}

static int run_add(const struct arguments *arguments)
{
    return with_keys(arguments, add);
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
    .details = "Adds a slot that opens SOURCE; no file is encrypted anew. The --new options\n"
               "give what to add, and the others unlock; what is missing is asked for. Where\n"
               "the default key unlocks, --passfile, --keyfile or --passcmd alone gives what to\n"
               "add.",
    .example = "measfs key add /data --replace    # from the default key to a passphrase",
    .flags = TAKES_SOURCE_FLAGS | TAKES(FLAG_NEW_KEYFILE) | TAKES(FLAG_NEW_PASSFILE) |
             TAKES(FLAG_NEW_PASSCMD) | TAKES(FLAG_REPLACE),
    .run = run_add,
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
