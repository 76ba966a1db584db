/* The rules by which purposes and intervals become layers and extra work. */
#include "prof/account.h"
#include "base/text.h"
#include "tests/unit/unit.h"

/* Without prof_clock_init(), a tick is a nanosecond. */
#define PAUSE_NS NS_PER_MS

static struct prof_span span;

static void transfer_for(enum purpose purpose)
{
    const struct account_scope scope = account_enter(&span, purpose);

    account_start(&span);
    sleep_for(PAUSE_NS);
    account_transfers(&span, &(struct transfer_report){.bytes = 7, .has_read = true, .busy_ns = 9});
    account_leave(&span, scope);
}

static void each_purpose_has_its_rule(void **state)
{
    static const struct {
        enum purpose purpose;
        uint32_t request_size;
        bool is_extra;
        bool is_counted;
    } rules[] = {
        {FOR_CONTENT, 4096, false, true},  {FOR_BLOCK_REST, 100, true, true},
        {FOR_PAGE_REST, 100, false, true}, {FOR_PAGE_REST, 4096, true, true},
        {FOR_HEADER, 0, true, true},       {FOR_CONVERSION, 0, false, true},
        {FOR_STATE, 0, false, false},
    };

    for (size_t i = 0; i < COUNT_OF(rules); i++) {
        const bool is_extra_io = rules[i].is_extra && rules[i].is_counted;

        span = (struct prof_span){.open = true, .request.size = rules[i].request_size};
        transfer_for(rules[i].purpose);
        assert_true(span.ticks[PROF_BACKING] >= PAUSE_NS);
        assert_int_equal(span.tallies[TALLY_EXTRA_NS] >= PAUSE_NS, rules[i].is_extra);
        assert_int_equal(span.backing_bytes, rules[i].is_counted ? 7 : 0);
        assert_int_equal(span.tallies[TALLY_EXTRA_READS], is_extra_io);
        assert_int_equal(span.tallies[TALLY_MODEL_EXTRA_BUSY_NS], is_extra_io ? 9 : 0);
    }
}

static void extra_work_counts_once_and_without_its_crypto(void **state)
{
    const uint64_t started = prof_ticks();
    struct account_scope scope;

    span = (struct prof_span){.open = true};
    scope = account_enter(&span, FOR_HEADER);
    transfer_for(FOR_BLOCK_REST);
    assert_int_equal(span.purpose, FOR_HEADER);
    account_start(&span);
    sleep_for(PAUSE_NS);
    account_cipher(&span, AES_XTS, 5);
    account_leave(&span, scope);
    assert_true(span.ticks[PROF_CRYPTO] >= PAUSE_NS);
    assert_int_equal(span.tallies[TALLY_XTS_BYTES], 5);
    assert_in_range(span.tallies[TALLY_EXTRA_NS], PAUSE_NS,
                    prof_ticks_since(started) - span.ticks[PROF_CRYPTO]);
}

static void help_during_a_transfer_is_crypto_and_is_charged_once(void **state)
{
    uint64_t ns[PROF_LAYERS], helper_started, before;

    span = (struct prof_span){.open = true, .started = prof_ticks(), .helped_ticks = NS_PER_S};
    before = span.helped_ticks;
    account_start(&span);
    helper_started = prof_ticks();
    sleep_for(PAUSE_NS);
    account_help(&span, helper_started);
    sleep_for(PAUSE_NS);
    account_backing(&span);
    account_layers(&span, ns);
    assert_true(ns[PROF_CRYPTO] >= PAUSE_NS && ns[PROF_BACKING] >= PAUSE_NS);
    assert_int_equal(ns[PROF_CRYPTO], span.helped_ticks - before);
    assert_int_equal(ns[PROF_CRYPTO], span.tallies[TALLY_OVERLAP_NS]);
    assert_true(ns[PROF_TOTAL] <= prof_ticks_since(span.started));
}

static void many_helpers_cannot_take_more_than_the_transfer_did(void **state)
{
    const uint64_t started = prof_ticks();

    span = (struct prof_span){.open = true};
    account_start(&span);
    account_help(&span, started - NS_PER_S);
    account_backing(&span);
    assert_int_equal(span.ticks[PROF_BACKING], 0);
    assert_true(span.ticks[PROF_CRYPTO] <= prof_ticks_since(started));
}

static void a_closed_span_takes_no_time_but_knows_its_purpose(void **state)
{
    span = (struct prof_span){0};
    transfer_for(FOR_HEADER);
    assert_int_equal(span.entered, 0);
    assert_int_equal(span.tallies[TALLY_EXTRA_NS], 0);
    account_enter(&span, FOR_STATE);
    assert_true(account_is_bookkeeping(&span));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_purpose_has_its_rule),
        cmocka_unit_test(extra_work_counts_once_and_without_its_crypto),
        cmocka_unit_test(help_during_a_transfer_is_crypto_and_is_charged_once),
        cmocka_unit_test(many_helpers_cannot_take_more_than_the_transfer_did),
        cmocka_unit_test(a_closed_span_takes_no_time_but_knows_its_purpose),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
