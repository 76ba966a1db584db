/* The stored form of the key store. See docs/format.md. */
#include "base/json.h"
#include "crypto/bytes.h"
#include "crypto/keystore.h"

#include <errno.h>

#define KEYSTORE_VERSION 5

#define SCRYPT_MAX_R 32
#define SCRYPT_MAX_P 16

static json_t *hex_json(const uint8_t *bytes, size_t size)
{
    char text[HEX_SIZE(SLOT_WRAPPED_BYTES)];

    hex_encode(text, bytes, size);
    return json_string(text);
}

static json_t *slot_json(const struct key_slot *slot)
{
    json_t *cost = NULL;

    if (slot->kind == SLOT_PASSPHRASE) {
        cost = json_pack("{sI sI sI}", "n", (json_int_t)slot->cost.n, "r", (json_int_t)slot->cost.r,
                         "p", (json_int_t)slot->cost.p);
        if (!cost)
            return NULL;
    }
    return json_pack("{si ss so* so so}", "id", (int)slot->id, "kind", slot_kind_name(slot->kind),
                     "scrypt", cost, "salt", hex_json(slot->salt, SLOT_SALT_BYTES), "wrapped",
                     hex_json(slot->wrapped, SLOT_WRAPPED_BYTES));
}

/* The lowest that has all that is in use. A reader that lacks any of it must refuse the store. */
static int version_for(const struct keystore *keys)
{
    if (keys->retired_key_count)
        return 5;
    if (keys->rules.hides_names || keys->old_key_count)
        return 4;
    return keys->rules.is_default ? 3 : keys->rules.is_required ? 2 : 1;
}

static json_t *earlier_keys_json(const struct keystore *keys, size_t first, size_t count)
{
    json_t *list = json_array();

    for (size_t i = first; i < first + count; i++)
        list = json_with_item(list, hex_json(keys->earlier_keys[i], SLOT_WRAPPED_BYTES));
    return list;
}

char *keystore_to_json(const struct keystore *keys)
{
    json_t *slots = json_array();
    json_t *root;
    char *text;

    for (size_t i = 0; i < keys->slot_count; i++)
        slots = json_with_item(slots, slot_json(&keys->slots[i]));
    /* clang-format off */
    root = json_pack("{si so* so* so* so si so so so}",
        "version", version_for(keys),
        "encrypt_by_default", keys->rules.is_default ? json_true() : NULL,
        "require_encryption", keys->rules.is_required ? json_true() : NULL,
        "hide_names", keys->rules.hides_names ? json_true() : NULL,
        "source", hex_json(keys->source.bytes, ID_BYTES),
        "next_slot", (int)keys->next_slot_id,
        "slots", slots,
        "old_keys", earlier_keys_json(keys, 0, keys->old_key_count),
        "retired_keys", earlier_keys_json(keys, keys->old_key_count, keys->retired_key_count));
    /* clang-format on */
    if (!keys->old_key_count)
        json_object_del(root, "old_keys");
    if (!keys->retired_key_count)
        json_object_del(root, "retired_keys");
    text = json_dumps(root, JSON_INDENT(2));
    json_decref(root);
    return text;
}

static int refuse(struct error *error, const char *cause)
{
    return fail(error, -EINVAL, "%s", cause);
}

static int parse_cost(struct scrypt_cost *cost, json_t *object, struct error *error)
{
    json_int_t n, r, p;

    if (json_unpack(object, "{sI sI sI}", "n", &n, "r", &r, "p", &p) != 0)
        return refuse(error, "a passphrase slot needs \"scrypt\" with n, r and p");
    if (n < 2 || r < 1 || r > SCRYPT_MAX_R || p < 1 || p > SCRYPT_MAX_P)
        return refuse(error, "\"scrypt\" needs n of 2 or more, r from 1 to 32 and p from 1 to 16");
    *cost = (struct scrypt_cost){(uint64_t)n, (uint64_t)r, (uint64_t)p};
    if ((cost->n & (cost->n - 1)) != 0 || cost->n > SCRYPT_MAX_MEMORY / 128 / cost->r)
        return refuse(error,
                      "\"scrypt\" needs n to be a power of two, and at most 1 GiB of memory");
    return 0;
}

static int parse_slot(struct key_slot *slot, json_t *object, json_int_t next_id,
                      struct error *error)
{
    const char *kind, *salt, *wrapped;
    json_error_t fault;
    json_int_t id;

    if (json_unpack_ex(object, &fault, 0, "{sI ss ss ss}", "id", &id, "kind", &kind, "salt", &salt,
                       "wrapped", &wrapped) != 0)
        return refuse(error, fault.text);
    if (id < 0 || id >= next_id)
        return refuse(error, "a slot's \"id\" is out of range");
    slot->id = (unsigned)id;
    if (!hex_decode(slot->salt, SLOT_SALT_BYTES, salt))
        return refuse(error, "a slot's \"salt\" is not 32 bytes in hexadecimal");
    if (!hex_decode(slot->wrapped, SLOT_WRAPPED_BYTES, wrapped))
        return refuse(error, "a slot's \"wrapped\" is not 40 bytes in hexadecimal");

    for (slot->kind = 0; strcmp(kind, slot_kind_name(slot->kind)) != 0;)
        if (++slot->kind == SLOT_KINDS)
            return refuse(error, "a slot's \"kind\" is unknown");
    if (slot->kind == SLOT_PASSPHRASE)
        return parse_cost(&slot->cost, json_object_get(object, "scrypt"), error);
    return 0;
}

static int parse_earlier_keys(struct keystore *keys, const json_t *old, const json_t *retired,
                              struct error *error)
{
    keys->old_key_count = json_array_size(old);
    keys->retired_key_count = json_array_size(retired);
    if ((old && !json_is_array(old)) || keys->old_key_count > MAX_OLD_KEYS)
        return refuse(error, "\"old_keys\" must list up to 15 keys");
    if ((retired && !json_is_array(retired)) ||
        keys->old_key_count + keys->retired_key_count > MAX_EARLIER_KEYS)
        return refuse(error, "\"retired_keys\" must list up to 128 keys, less the old ones");
    for (size_t i = 0; i < keys->old_key_count + keys->retired_key_count; i++) {
        const char *text = json_string_value(
            i < keys->old_key_count ? json_array_get(old, i)
                                    : json_array_get(retired, i - keys->old_key_count));

        if (!text || !hex_decode(keys->earlier_keys[i], SLOT_WRAPPED_BYTES, text))
            return refuse(error, "an old or retired key is not 40 bytes in hexadecimal");
    }
    return 0;
}

static int parse_keystore(struct keystore *keys, json_t *root, struct error *error)
{
    json_int_t version, next_id;
    json_error_t fault;
    const char *source;
    json_t *slots;
    int is_default = 0, is_required = 0, hides_names = 0, err = 0;

    if (json_unpack_ex(root, &fault, 0, "{sI}", "version", &version) != 0)
        return refuse(error, fault.text);
    if (version < 1 || version > KEYSTORE_VERSION)
        return refuse(error, "its \"version\" needs a later measfs");
    if (json_unpack_ex(root, &fault, 0, "{ss sI so s?b s?b s?b}", "source", &source, "next_slot",
                       &next_id, "slots", &slots, "encrypt_by_default", &is_default,
                       "require_encryption", &is_required, "hide_names", &hides_names) != 0)
        return refuse(error, fault.text);
    if (!hex_decode(keys->source.bytes, ID_BYTES, source))
        return refuse(error, "\"source\" is not 16 bytes in hexadecimal");
    if (memchr(keys->source.bytes, 0, ID_BYTES))
        return refuse(error, "\"source\" holds a zero byte");
    if (next_id < 1 || next_id > KEYSTORE_MAX_SLOT_ID)
        return refuse(error, "\"next_slot\" is out of range");
    if (json_array_size(slots) < 1 || json_array_size(slots) > KEYSTORE_MAX_SLOTS)
        return refuse(error, "\"slots\" must list 1 to 32 slots");

    keys->rules = (struct encryption_rules){is_default || hides_names, is_required || hides_names,
                                            hides_names};
    keys->next_slot_id = (unsigned)next_id;
    keys->slot_count = json_array_size(slots);
    for (size_t i = 0; !err && i < keys->slot_count; i++) {
        err = parse_slot(&keys->slots[i], json_array_get(slots, i), next_id, error);
        if (!err && i > 0 && keys->slots[i].id <= keys->slots[i - 1].id)
            err = refuse(error, "the slots' ids do not increase");
    }
    return err ? err
               : parse_earlier_keys(keys, json_object_get(root, "old_keys"),
                                    json_object_get(root, "retired_keys"), error);
}

int keystore_from_json(struct keystore *keys, const char *text, size_t size, struct error *error)
{
    json_error_t fault;
    json_t *root = json_loadb(text, size, JSON_REJECT_DUPLICATES, &fault);
    int err;

    if (!root)
        return fail(error, -EINVAL, "line %d: %s", fault.line, fault.text);
    *keys = (struct keystore){0};
    err = parse_keystore(keys, root, error);
    json_decref(root);
    return err;
}
