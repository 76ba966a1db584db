#include "fs/options/options.h"
#include "base/text.h"
#include "tests/unit/unit.h"

#include <errno.h>
#include <string.h>

static struct options options;
static struct error error;

static int parse(const char *list)
{
    options_free(&options);
    return options_parse(&options, list, false, &error);
}

static void fstab_options_are_accepted(void **state)
{
    assert_int_equal(parse("rw,dev,suid,nofail,noatime,_netdev,x-systemd.automount,,user=me"), 0);
    assert_string_equal(options.for_fuse, "rw,dev,suid");
    assert_true(options.store.noatime);
}

static void the_last_word_counts(void **state)
{
    assert_int_equal(parse("ro,cache=none,rw,cache=writeback"), 0);
    assert_false(options.store.read_only);
    assert_int_equal(options.cache, CACHE_WRITEBACK);
}

static void values_can_hold_commas(void **state)
{
    assert_int_equal(parse("keyfile=/a\\,b=c,encrypt"), 0);
    assert_string_equal(options.store.credential.keyfile, "/a,b=c");
    assert_true(options.encrypt);
    assert_int_equal(parse("passcmd=\"cut -d, -f1\",encrypt"), 0);
    assert_string_equal(options.store.credential.passcmd, "cut -d, -f1");
    assert_int_equal(parse("passcmd=printf \"%s\\n\" x"), 0);
    assert_string_equal(options.store.credential.passcmd, "printf \"%s\\n\" x");
}

static void a_value_cannot_smuggle_in_an_option(void **state)
{
    assert_int_equal(parse("fsname=a\\,suid"), 0);
    assert_string_equal(options.for_fuse, "fsname=a\\,suid");
}

static void errors_name_the_option(void **state)
{
    static const char *const cases[][2] = {
        {"bogus", "bogus"},           {"cache=fast", "auto, none, writeback"},
        {"cache", "cache"},           {"threads=0", "1 to 1024"},
        {"threads=4x", "threads=4x"}, {"encrypt=0", "takes no value"},
        {"keyfile=", "keyfile"},      {"control=a/b", "control=a/b"},
        {"passcmd=\"a", "quote"},     {"remount=1", "no value"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(parse(cases[i][0]), -EINVAL);
        assert_non_null(strstr(error.text, cases[i][1]));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fstab_options_are_accepted),
        cmocka_unit_test(the_last_word_counts),
        cmocka_unit_test(values_can_hold_commas),
        cmocka_unit_test(a_value_cannot_smuggle_in_an_option),
        cmocka_unit_test(errors_name_the_option),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
