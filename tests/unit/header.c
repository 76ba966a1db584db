#include "crypto/header.h"
#include "crypto/block.h"
#include "crypto/secret.h"
#include "tests/unit/unit.h"

#include <errno.h>
#include <string.h>

static struct id source;
static const struct master_key master = {{7}};

static void build(uint8_t *head, enum format format)
{
    struct file_key *key;

    assert_int_equal(header_build(head, &(struct header){.format = format, .file = {{9}}}, &source,
                                  &master, &key),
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

    for (enum format format = FORMAT_GCM; format <= FORMAT_VERBATIM; format++) {
        build(good, format);
        assert_int_equal(header_parse(good, HEADER_BYTES, &source).format, format);
        for (size_t bit = 0; bit < 8 * sizeof(head); bit++) {
            memcpy(head, good, sizeof(head));
            flip(head, bit);
            assert_int_equal(header_parse(head, HEADER_BYTES, &source).format, FORMAT_DAMAGED);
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
        enum format format;

        build(head, FORMAT_GCM);
        flip(head, bit);
        flip(head + HEADER_COPY_BYTES, bit);
        format = header_parse(head, HEADER_BYTES, &source).format;
        if (format_is_encrypted(format))
            assert_int_equal(header_unlock(head, &master, &key), -EBADMSG);
        else
            assert_int_equal(format, FORMAT_DAMAGED);
        assert_false(header_salvage(head, &source, &master));
    }
}

static void a_cut_header_is_damage(void **state)
{
    uint8_t head[HEADER_BYTES];

    build(head, FORMAT_GCM);
    for (size_t size = 8; size < HEADER_BYTES; size++)
        assert_int_equal(header_parse(head, size, &source).format, FORMAT_DAMAGED);
}

static void another_source_sees_a_plain_file(void **state)
{
    uint8_t head[HEADER_BYTES];
    struct id other;

    build(head, FORMAT_GCM);
    assert_int_equal(source_id_generate(&other), 0);
    assert_int_equal(header_parse(head, HEADER_BYTES, &other).format, FORMAT_PLAIN);
}

static void another_master_key_opens_nothing(void **state)
{
    uint8_t head[HEADER_BYTES];
    struct file_key *key;

    build(head, FORMAT_XTS);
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
