/* The stored form of the key store. See docs/format.md. */
#include "crypto/bytes.h"
#include "crypto/keystore.h"

#include <errno.h>
#include <jansson.h>

#define KEYSTORE_VERSION 1
#define SCRYPT_MAX_R     32
#define SCRYPT_MAX_P     16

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

char *keystore_to_json(const struct keystore *store)
{
    json_t *slots = json_array();
    json_t *root;
    char *text;

    for (size_t i = 0; i < store->slot_count; i++) {
        if (json_array_append_new(slots, slot_json(&store->slots[i])) != 0) {
            json_decref(slots);
            return NULL;
        }
    }
    root = json_pack("{si so si so}", "version", KEYSTORE_VERSION, "source",
                     hex_json(store->source.bytes, ID_BYTES), "next_slot", (int)store->next_slot_id,
                     "slots", slots);
    text = json_dumps(root, JSON_INDENT(2));
    json_decref(root);
    return text;
}

/* The parsers return what is wrong, or NULL. The text may be that of `error`. */

static const char *parse_cost(struct scrypt_cost *cost, json_t *object)
{
    json_int_t n, r, p;

    if (json_unpack(object, "{sI sI sI}", "n", &n, "r", &r, "p", &p) != 0)
        return "a passphrase slot needs \"scrypt\" with n, r and p";
    if (n < 2 || r < 1 || r > SCRYPT_MAX_R || p < 1 || p > SCRYPT_MAX_P)
        return "\"scrypt\" needs n of 2 or more, r from 1 to 32 and p from 1 to 16";
    *cost = (struct scrypt_cost){(uint64_t)n, (uint64_t)r, (uint64_t)p};
    if ((cost->n & (cost->n - 1)) != 0 || cost->n > SCRYPT_MAX_MEMORY / 128 / cost->r)
        return "\"scrypt\" needs n to be a power of two, and at most 1 GiB of memory";
    return NULL;
}

static const char *parse_slot(struct key_slot *slot, json_t *object, json_int_t next_id,
                              json_error_t *error)
{
    const char *kind, *salt, *wrapped;
    json_int_t id;

    if (json_unpack_ex(object, error, 0, "{sI ss ss ss}", "id", &id, "kind", &kind, "salt", &salt,
                       "wrapped", &wrapped) != 0)
        return error->text;
    if (id < 0 || id >= next_id)
        return "a slot's \"id\" is out of range";
    slot->id = (unsigned)id;
    if (!hex_decode(slot->salt, SLOT_SALT_BYTES, salt))
        return "a slot's \"salt\" is not 32 bytes in hexadecimal";
    if (!hex_decode(slot->wrapped, SLOT_WRAPPED_BYTES, wrapped))
        return "a slot's \"wrapped\" is not 40 bytes in hexadecimal";

    for (slot->kind = 0; strcmp(kind, slot_kind_name(slot->kind)) != 0;)
        if (++slot->kind == SLOT_KINDS)
            return "a slot's \"kind\" is unknown";
    if (slot->kind == SLOT_PASSPHRASE)
        return parse_cost(&slot->cost, json_object_get(object, "scrypt"));
    return NULL;
}

static const char *parse_store(struct keystore *store, json_t *root, json_error_t *error)
{
    json_int_t version, next_id;
    const char *source;
    json_t *slots;

    if (json_unpack_ex(root, error, 0, "{sI}", "version", &version) != 0)
        return error->text;
    if (version != KEYSTORE_VERSION)
        return "its \"version\" needs a later measfs";
    if (json_unpack_ex(root, error, 0, "{ss sI so}", "source", &source, "next_slot", &next_id,
                       "slots", &slots) != 0)
        return error->text;
    if (!hex_decode(store->source.bytes, ID_BYTES, source))
        return "\"source\" is not 16 bytes in hexadecimal";
    if (memchr(store->source.bytes, 0, ID_BYTES))
        return "\"source\" holds a zero byte";
    if (next_id < 1 || next_id > KEYSTORE_MAX_SLOT_ID)
        return "\"next_slot\" is out of range";
    if (json_array_size(slots) < 1 || json_array_size(slots) > KEYSTORE_MAX_SLOTS)
        return "\"slots\" must list 1 to 32 slots";

    store->next_slot_id = (unsigned)next_id;
    store->slot_count = json_array_size(slots);
    for (size_t i = 0; i < store->slot_count; i++) {
        const char *fault = parse_slot(&store->slots[i], json_array_get(slots, i), next_id, error);

        if (fault)
            return fault;
        if (i > 0 && store->slots[i].id <= store->slots[i - 1].id)
            return "the slots' ids do not increase";
    }
    return NULL;
}

int keystore_from_json(struct keystore *store, const char *text, size_t size, char *why,
                       size_t why_size)
{
    json_error_t error;
    json_t *root = json_loadb(text, size, JSON_REJECT_DUPLICATES, &error);
    const char *fault;

    if (!root) {
        snprintf(why, why_size, "line %d: %s", error.line, error.text);
        return -EINVAL;
    }
    *store = (struct keystore){0};
    fault = parse_store(store, root, &error);
    if (fault)
        snprintf(why, why_size, "%s", fault);
    json_decref(root);
    return fault ? -EINVAL : 0;
}
