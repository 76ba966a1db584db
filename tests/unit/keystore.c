#include "crypto/keystore.h"
#include "crypto/secret.h"
#include "tests/unit/unit.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static struct keystore keys;
static struct master_key master;

static struct byte_span secret(const char *text)
{
    return (struct byte_span){(const uint8_t *)text, strlen(text)};
}

static int make_store(void **state)
{
    return keystore_generate(&keys, &master) ||
           keystore_add_slot(&keys, SLOT_KEYFILE, secret("first"), &master);
}

static void each_slot_yields_the_master_key(void **state)
{
    struct master_key found;
    struct keystore loaded;
    struct error error;
    char *text;

    assert_int_equal(keystore_add_slot(&keys, SLOT_PASSPHRASE, secret("second"), &master), 1);
    text = keystore_to_json(&keys);
    assert_int_equal(keystore_from_json(&loaded, text, strlen(text), &error), 0);
    free(text);
    assert_int_equal(keystore_unlock(&loaded, SLOT_PASSPHRASE, secret("second"), &found), 1);
    assert_memory_equal(&found, &master, sizeof(master));
    assert_int_equal(keystore_unlock(&loaded, SLOT_KEYFILE, secret("first"), &found), 0);
    assert_int_equal(keystore_unlock(&loaded, SLOT_KEYFILE, secret("second"), &found),
                     -EKEYREJECTED);
}

static void the_last_slot_stays_and_ids_are_not_reused(void **state)
{
    assert_int_equal(keystore_remove_slot(&keys, 0), -EPERM);
    assert_int_equal(keystore_add_slot(&keys, SLOT_KEYFILE, secret("b"), &master), 1);
    assert_int_equal(keystore_remove_slot(&keys, 1), 0);
    assert_int_equal(keystore_remove_slot(&keys, 1), -ENOENT);
    assert_int_equal(keystore_add_slot(&keys, SLOT_KEYFILE, secret("c"), &master), 2);
}

static void a_full_store_refuses_another_slot(void **state)
{
    for (int id = 1; id < KEYSTORE_MAX_SLOTS; id++)
        assert_int_equal(keystore_add_slot(&keys, SLOT_KEYFILE, secret("x"), &master), id);
    assert_int_equal(keystore_add_slot(&keys, SLOT_KEYFILE, secret("x"), &master), -ENOSPC);
}

static void a_changed_source_id_opens_nothing(void **state)
{
    struct master_key found;

    keys.source.bytes[3] ^= 1;
    assert_int_equal(keystore_unlock(&keys, SLOT_KEYFILE, secret("first"), &found), -EKEYREJECTED);
}

static void a_cut_store_is_refused_with_a_reason(void **state)
{
    char *text = keystore_to_json(&keys);

    for (size_t size = 0; size < (size_t)(strrchr(text, '}') - text); size++) {
        struct error error = {""};

        assert_int_equal(keystore_from_json(&keys, text, size, &error), -EINVAL);
        assert_true(error.text[0]);
    }
    free(text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(each_slot_yields_the_master_key, make_store),
        cmocka_unit_test_setup(the_last_slot_stays_and_ids_are_not_reused, make_store),
        cmocka_unit_test_setup(a_full_store_refuses_another_slot, make_store),
        cmocka_unit_test_setup(a_changed_source_id_opens_nothing, make_store),
        cmocka_unit_test_setup(a_cut_store_is_refused_with_a_reason, make_store),
    };

    return secret_init() || cmocka_run_group_tests(tests, NULL, NULL);
}
