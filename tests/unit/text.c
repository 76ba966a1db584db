#include "fs/util/text.h"
#include "tests/unit/unit.h"

#include <stdlib.h>

static void only_printable_utf8_comes_through(void **state)
{
    static const char *const cases[][2] = {
        {"caf\xc3\xa9", "caf\xc3\xa9"},      {"a\x1b[2J\n", "a\\x1b[2J\\x0a"},
        {"\xc2\x9b", "\\xc2\\x9b"},          {"\xff", "\\xff"},
        {"\xed\xa0\x80", "\\xed\\xa0\\x80"}, {"\xc0\xaf", "\\xc0\\xaf"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char *printable = text_printable(cases[i][0]);

        assert_string_equal(printable, cases[i][1]);
        free(printable);
    }
}

static void numbers_are_digits_within_bounds(void **state)
{
    static const char *const bad[] = {"",   "-1",   "+1", " 1",
                                      "1x", "0x10", "11", "18446744073709551617"};
    uint64_t number;

    assert_true(text_to_number("10", 1, 10, &number));
    assert_int_equal(number, 10);
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_false(text_to_number(bad[i], 1, 10, &number));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_printable_utf8_comes_through),
        cmocka_unit_test(numbers_are_digits_within_bounds),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
