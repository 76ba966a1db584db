#include "base/text.h"
#include "tests/unit/unit.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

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

static void saved_files_give_the_lines_of_clean_ones(void **state)
{
    static const char *const files[] = {"a\n\nb\n", "a\r\n\r\nb\r\n", "a\r\rb",
                                        "\357\273\277a\n\nb"};
    static const char *const lines[] = {"a", "", "b"};
    struct text rest, line;
    struct error error;

    for (size_t i = 0; i < COUNT_OF(files); i++) {
        assert_int_equal(text_from_bytes(&rest, files[i], strlen(files[i]), &error), 0);
        for (size_t n = 0; n < COUNT_OF(lines); n++)
            assert_true(text_next_line(&rest, &line) && text_is_word(line, lines[n]));
        assert_false(text_next_line(&rest, &line));
    }
}

static void utf16_is_refused_and_latin1_is_kept(void **state)
{
    struct error error;
    struct text text;

    assert_int_equal(text_from_bytes(&text, "a\0b", 4, &error), -EINVAL);
    assert_int_equal(text_from_bytes(&text, "\xff\xfe\x3f\x04", 4, &error), -EINVAL);
    assert_int_equal(fail_in(&error, -EINVAL, "pass.txt"), -EINVAL);
    assert_string_equal(error.text, "pass.txt: UTF-16 or binary data; save it as UTF-8");
    assert_int_equal(text_from_bytes(&text, "\xe9t\xe9", 3, &error), 0);
    assert_int_equal(text.size, 3);
}

static void no_character_is_cut(void **state)
{
    assert_int_equal(text_fitting("a\xe2\x80\xa6", 3), 1);
    assert_int_equal(text_fitting("a\xe2\x80\xa6", 4), 4);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_printable_utf8_comes_through),
        cmocka_unit_test(numbers_are_digits_within_bounds),
        cmocka_unit_test(saved_files_give_the_lines_of_clean_ones),
        cmocka_unit_test(utf16_is_refused_and_latin1_is_kept),
        cmocka_unit_test(no_character_is_cut),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
