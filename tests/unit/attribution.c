/* The rankings, against exact sums. */
#include "tests/unit/unit.h"

#include "prof/attribution/attribution.h"
#include "workloads/load/pattern.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define FILES 2000

static void add(struct usage_cache *cache, uint64_t file, const char *process, uint64_t ns)
{
    const struct usage usage = {.count = 1, .layer_ns = {ns}};
    struct usage_key key = {.file = file + 1, .user = 7};
    struct usage_path path = {0};

    snprintf(key.process, sizeof(key.process), "%s", process);
    if (!usage_cache_has(cache, &key))
        snprintf(path.text, sizeof(path.text), "d/%ju", (uintmax_t)file);
    usage_cache_add(cache, &key, &path, &usage);
}

static const json_t *entry_of(const json_t *root, const char *subject, size_t index)
{
    return json_array_get(json_object_get(json_object_get(root, subject), "entries"), index);
}

/* The file that is made last is the heaviest, so it has to win its place in a full table. */
static void every_count_is_within_its_stated_error(void **state)
{
    struct attribution *attribution = attribution_new();
    struct usage_cache *caches[] = {usage_cache_new(attribution), usage_cache_new(attribution)};
    uint64_t exact[FILES] = {0}, random = 1, all_ns = 0, limit_ns;
    const json_t *entry;
    json_t *root;

    for (unsigned i = 0; i < 100000; i++) {
        const uint64_t among = 1 + random_next(&random) % (FILES - 1);
        const uint64_t file = i > 50000 && i % 4 == 0 ? FILES - 1 : random_next(&random) % among;
        const uint64_t ns = 1 + random_next(&random) % 1000;

        add(caches[i % 2], file, "a", ns);
        exact[file] += ns;
        all_ns += ns;
    }
    root = attribution_json(attribution, NULL);
    limit_ns = count_at(json_object_get(root, "file"), "error_ns");
    assert_in_range(limit_ns, 1, all_ns / RANKING_SIZE);
    assert_string_equal(string_at(entry_of(root, "file", 0), "name"), "d/1999");
    for (size_t i = 0; (entry = entry_of(root, "file", i)); i++) {
        const uint64_t file = strtoull(string_at(entry, "name") + strlen("d/"), NULL, 10);
        const uint64_t counted_ns = count_at(entry, "total_ns");

        assert_in_range(exact[file], counted_ns, counted_ns + count_at(entry, "error_ns"));
        assert_in_range(count_at(entry, "error_ns"), 0, limit_ns);
        exact[file] = 0;
    }
    for (size_t file = 0; file < FILES; file++)
        assert_in_range(exact[file], 0, limit_ns);
    assert_string_equal(string_at(entry_of(root, "dir", 0), "name"), "d");
    assert_int_equal(count_at(entry_of(root, "dir", 0), "total_ns"), all_ns);
    assert_int_equal(count_at(json_object_get(root, "dir"), "error_ns"), 0);
    json_decref(root);
    attribution_free(attribution);
}

static void two_processes_keep_their_shares_among_a_million_files(void **state)
{
    struct attribution *attribution = attribution_new();
    struct usage_cache *cache = usage_cache_new(attribution);
    json_t *root;

    for (uint64_t file = 2; file < 1000002; file++) {
        add(cache, file, "find", 1000);
        if (file % 100 == 0) {
            add(cache, 0, "heavy", 90000);
            add(cache, 1, "light", 10000);
        }
    }
    root = attribution_json(attribution, NULL);
    assert_string_equal(string_at(entry_of(root, "file", 0), "name"), "d/0");
    assert_string_equal(string_at(entry_of(root, "file", 1), "name"), "d/1");
    assert_in_range(count_at(entry_of(root, "file", 0), "total_ns"), 899000000, 900000000);
    assert_in_range(count_at(entry_of(root, "file", 1), "total_ns"), 99000000, 100000000);
    assert_string_equal(string_at(entry_of(root, "process", 1), "name"), "heavy");
    assert_int_equal(count_at(entry_of(root, "process", 2), "total_ns"), 100000000);
    json_decref(root);
    attribution_free(attribution);
}

static void a_window_has_only_its_own_time_and_outlasts_a_reset(void **state)
{
    struct attribution *attribution = attribution_new();
    struct usage_cache *cache = usage_cache_new(attribution);
    struct window *windows[MAX_WINDOWS + 1] = {0};
    json_t *in_window, *since_reset;

    add(cache, 1, "a", 100);
    for (size_t i = 0; i <= MAX_WINDOWS; i++)
        assert_int_equal(window_open(attribution, &windows[i]), i < MAX_WINDOWS ? 0 : -EBUSY);
    add(cache, 1, "a", 20);
    attribution_reset(attribution);
    add(cache, 1, "a", 3);
    in_window = attribution_json(attribution, windows[0]);
    since_reset = attribution_json(attribution, NULL);
    assert_int_equal(count_at(entry_of(in_window, "user", 0), "total_ns"), 23);
    assert_int_equal(count_at(entry_of(since_reset, "file", 0), "total_ns"), 3);
    json_decref(since_reset);
    json_decref(in_window);
    for (size_t i = 0; i <= MAX_WINDOWS; i++)
        window_close(attribution, windows[i]);
    attribution_free(attribution);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_count_is_within_its_stated_error),
        cmocka_unit_test(two_processes_keep_their_shares_among_a_million_files),
        cmocka_unit_test(a_window_has_only_its_own_time_and_outlasts_a_reset),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
