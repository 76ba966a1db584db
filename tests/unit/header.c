#include "crypto/header.h"
#include "crypto/secret.h"
#include "tests/unit/unit.h"

#include <errno.h>
#include <string.h>

static struct id source;
static const struct master_key master = {{7}};

static void build(uint8_t *head, enum header_kind kind)
{
    struct file_key *key;

    assert_int_equal(
        header_build(head, &(struct header){.kind = kind, .file = {{9}}}, &source, &master, &key),
        0);
    file_key_free(key);
}

static void flip(uint8_t *head, size_t bit)
{
    head[bit / 8] ^= (uint8_t)(1U << bit % 8);
}

static void a_flipped_bit_is_damage_that_the_other_copy_mends(void **state)
{
    uint8_t good[HEADER_BYTES], head[HEADER_BYTES];

    for (enum header_kind kind = HEADER_GCM; kind <= HEADER_VERBATIM; kind++) {
        build(good, kind);
        assert_int_equal(header_parse(good, HEADER_BYTES, &source).kind, kind);
        for (size_t bit = 0; bit < 8 * sizeof(head); bit++) {
            memcpy(head, good, sizeof(head));
            flip(head, bit);
            assert_int_equal(header_parse(head, HEADER_BYTES, &source).kind, HEADER_DAMAGED);
            assert_true(header_salvage(head, &source, &master));
            assert_memory_equal(head, good, sizeof(head));
        }
    }
}

static void the_same_flip_in_both_copies_is_refused(void **state)
{
    uint8_t head[HEADER_BYTES];
    struct file_key *key;

    for (size_t bit = 0; bit < 4 * sizeof(head); bit++) {
        enum header_kind kind;

        build(head, HEADER_GCM);
        flip(head, bit);
        flip(head + HEADER_COPY_BYTES, bit);
        kind = header_parse(head, HEADER_BYTES, &source).kind;
        if (kind >= HEADER_GCM && kind <= HEADER_XTS_V1)
            assert_int_equal(header_unlock(head, &master, &key), -EBADMSG);
        else
            assert_int_equal(kind, HEADER_DAMAGED);
        assert_false(header_salvage(head, &source, &master));
    }
}

static void a_cut_header_is_damage(void **state)
{
    uint8_t head[HEADER_BYTES];

    build(head, HEADER_GCM);
    for (size_t size = 8; size < HEADER_BYTES; size++)
        assert_int_equal(header_parse(head, size, &source).kind, HEADER_DAMAGED);
}

static void another_source_sees_a_plain_file(void **state)
{
    uint8_t head[HEADER_BYTES];
    struct id other;

    build(head, HEADER_GCM);
    assert_int_equal(source_id_generate(&other), 0);
    assert_int_equal(header_parse(head, HEADER_BYTES, &other).kind, HEADER_NONE);
}

static void another_master_key_opens_nothing(void **state)
{
    uint8_t head[HEADER_BYTES];
    struct file_key *key;

    build(head, HEADER_XTS);
    assert_int_equal(header_unlock(head, &(struct master_key){{8}}, &key), -EBADMSG);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_flipped_bit_is_damage_that_the_other_copy_mends),
        cmocka_unit_test(the_same_flip_in_both_copies_is_refused),
        cmocka_unit_test(a_cut_header_is_damage),
        cmocka_unit_test(another_source_sees_a_plain_file),
        cmocka_unit_test(another_master_key_opens_nothing),
    };

    return secret_init() || source_id_generate(&source) ||
           cmocka_run_group_tests(tests, NULL, NULL);
}
