/* What an operation of a trace waits for. */
#include "tests/unit/unit.h"

#include "base/text.h"
#include "workloads/trace/schedule.h"

#include <stdlib.h>
#include <string.h>

static int add_event(void *schedule, const struct trace_event *event, struct error *error)
{
    return !schedule_add(schedule, event);
}

/* The last step of a trace, without its paths. */
static struct step last_step(const char *lines, bool follows_causes)
{
    struct schedule *schedule = calloc(1, sizeof(*schedule));
    struct trace_reader reader = {.visit = add_event, .context = schedule};
    struct error error;
    struct step step;
    char text[1024];
    FILE *in =
        fmemopen(text, (size_t)snprintf(text, sizeof(text), "measfs trace 1\n%s", lines), "r");

    schedule->follows_causes = follows_causes;
    assert_int_equal(trace_read(&reader, in, &error), 0);
    step = *schedule_step(schedule, schedule->count - 1);
    fclose(in);
    schedule_release(schedule);
    free(schedule);
    return step;
}

static void only_real_dependencies_are_waited_for(void **state)
{
    static const struct {
        const char *earlier, *later;
        bool waits;
    } pairs[] = {
        {"create /f 420", "open /f", true},
        {"create /f 420", "open /f2", false},
        {"mkdir /d 493", "create /d/e/f 420", true},
        {"mkdir /d 493", "create /dd/f 420", false},
        {"create /d/a 420", "create /d/b 420", false},
        {"unlink /d/f", "rmdir /d", true},
        {"write /d/f 0 1", "rename /d /e 0", true},
        {"rename /d /e 0", "read /e/f 0 1", true},
        {"stat /old", "rename /new /old 0", true},
        {"link /a /b", "write /b 0 1", true},
        {"symlink /l f", "write /f 0 1", false},
        {"write /f 0 10", "fsync /f", true},
        {"write /f 0 10", "fsync /g", false},
        {"fdatasync /f", "write /f 0 10", true},
        {"write /f 0 10", "read /f 9 10", true},
        {"write /f 0 10", "read /f 10 10", false},
        {"read /f 5 10", "write /f 0 6", true},
        {"write /f 0 10", "write /f 10 10", false},
        {"read /f 0 10", "read /f 0 10", false},
        {"write /f 50 10", "truncate /f 0", true},
        {"chmod /f 420", "chmod /f 384", true},
        {"read /f 0 10", "close /f", true},
        {"close /f", "unlink /f", false},
    };

    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        char lines[256];

        snprintf(lines, sizeof(lines), "10 1 %s\n20 2 %s", pairs[i].earlier, pairs[i].later);
        assert_string_equal(last_step(lines, false).wait_count == pairs[i].waits ? "" : lines, "");
    }
}

static void a_write_that_overlapped_a_sync_does_not_wait_for_it(void **state)
{
    assert_int_equal(
        last_step("# took 50\n100 1 fsync /f\n# took 20\n110 2 write /f 0 1", false).wait_count, 0);
}

static void one_step_of_each_stream_is_enough(void **state)
{
    const struct step step = last_step(
        "1 1 write /f 0 1\n2 2 write /f 1 1\n3 1 write /f 2 1\n4 1 stat /g\n5 3 fsync /f", false);

    assert_int_equal(step.wait_count, 2);
    assert_int_equal(step.waits[0], 2);
    assert_int_equal(step.waits[1], 3);
}

static void a_pause_counts_from_what_ended_last(void **state)
{
    const struct step own =
        last_step("100 1 stat /a\n150 2 stat /b\n# took 30\n400 1 stat /a", true);
    const struct step other = last_step("100 1 stat /a\n300 2 write /f 0 1\n400 1 fsync /f", true);
    const struct step first = last_step("100 1 stat /a\n170 2 stat /b", true);

    assert_true(own.cause == 0 && own.pause_us == 270 && own.wait_count == 0);
    assert_true(other.cause == 1 && other.pause_us == 100);
    assert_true(first.cause == 1 && first.pause_us == 70 && first.wait_count == 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_real_dependencies_are_waited_for),
        cmocka_unit_test(a_write_that_overlapped_a_sync_does_not_wait_for_it),
        cmocka_unit_test(one_step_of_each_stream_is_enough),
        cmocka_unit_test(a_pause_counts_from_what_ended_last),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
