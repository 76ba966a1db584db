/* The order of writes and syncs, on which docs/format.md and docs/guarantees.md rest. */
#include "crypto/secret.h"
#include "fs/keys/unlock.h"
#include "fs/store/directory.h"
#include "tests/scratch_store.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#define STAGING "source/.measfs/convert"

/* Steps 1 and 2 of a conversion in docs/format.md, once the image is written. */
#define COMMIT_IMAGE                                                                               \
    "fsync " STAGING "/ID.partial\n"                                                               \
    "pwrite " STAGING "/ID.note@0\n"                                                               \
    "fsync " STAGING "/ID.note\n"                                                                  \
    "fsync " STAGING "\n"                                                                          \
    "rename " STAGING "/ID.partial to ID.image\n"                                                  \
    "fsync " STAGING "\n"

/* Step 5. */
#define DISCARD_IMAGE                                                                              \
    "utimens\n"                                                                                    \
    "fsync source/f\n"                                                                             \
    "unlink " STAGING "/ID.image\n"                                                                \
    "unlink " STAGING "/ID.partial\n"                                                              \
    "unlink " STAGING "/ID.note\n"                                                                 \
    "fsync " STAGING "\n"

static struct scratch_store lab;
static struct request *const req = &lab.request;
static struct file *file;

static int set_up(void **state)
{
    scratch_store_open(&lab, (struct store_config){0});
    file = NULL;
    return 0;
}

static int tear_down(void **state)
{
    file_close(req, file);
    scratch_store_close(&lab);
    return 0;
}

static void start_with(const struct format *format, size_t size)
{
    assert_ok(source_require_key(req, &lab.store.source));
    file = scratch_file_create(&lab, "f", format, size);
    call_log_start(lab.directory);
}

static void the_default_key_is_durable_before_the_key_store_that_needs_it(void **state)
{
    assert_ok(source_require_key(req, &lab.store.source));
    assert_string_equal(call_log_changes(), "mkdir data\n"
                                            "fsync .\n"
                                            "mkdir data/measfs\n"
                                            "fsync data\n"
                                            "mkdir data/measfs/keys\n"
                                            "fsync data/measfs\n"
                                            "unlink data/measfs/keys/ID.key.partial\n"
                                            "pwrite data/measfs/keys/ID.key.partial@0\n"
                                            "fsync data/measfs/keys/ID.key.partial\n"
                                            "rename data/measfs/keys/ID.key.partial to ID.key\n"
                                            "fsync data/measfs/keys\n"
                                            "mkdir source/.measfs\n"
                                            "fsync source\n"
                                            "unlink source/.measfs/keys.json.partial\n"
                                            "pwrite source/.measfs/keys.json.partial@0\n"
                                            "fsync source/.measfs/keys.json.partial\n"
                                            "rename source/.measfs/keys.json.partial to keys.json\n"
                                            "fsync source/.measfs\n");
}

static void nothing_is_encrypted_under_a_key_that_is_not_durable(void **state)
{
    file = scratch_file_create(&lab, "f", &plain_format, 5000);
    call_log_start(lab.directory);
    call_log_fail("fsync source/.measfs/keys.json", EIO);
    assert_int_equal(file_convert(req, file, &gcm_format, NULL), -EIO);
    assert_false(lab.store.source.keyed);
    assert_null(strstr(call_log_changes(), "source/f"));
    assert_null(strstr(call_log_changes(), STAGING));
}

static void a_new_file_has_its_header_before_its_name(void **state)
{
    assert_ok(source_require_key(req, &lab.store.source));
    call_log_start(lab.directory);
    file = scratch_file_create(&lab, "f", &gcm_format, 0);
    assert_string_equal(call_log_changes(), "pwrite source/#@0\n"
                                            "link source/f\n");
}

static void a_sync_follows_the_writes_in_every_format(void **state)
{
    static const struct {
        const struct format *format;
        const char *calls;
    } cases[] = {
        {&plain_format, "pwrite source/f@0\nfdatasync source/f\nfsync source/f\n"},
        {&gcm_format, "pwrite source/f@0\nfdatasync source/f\nfsync source/f\n"},
        {&xts_format, "pwrite source/f@4096\nfdatasync source/f\nfsync source/f\n"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        start_with(cases[i].format, 0);
        assert_int_equal(file_write(req, file, "abc", 3, 0), 3);
        assert_ok(file_sync(req, file, true));
        assert_ok(file_sync(req, file, false));
        assert_string_equal(call_log_changes(), cases[i].calls);
        call_log_fail("fsync", ENOSPC);
        assert_int_equal(file_sync(req, file, false), -ENOSPC);
        file_close(req, file);
        assert_ok(backing_unlink(req, lab.root_fd, "f", 0));
    }
    file = NULL;
}

static void a_page_is_zeroed_whole_before_a_length_cuts_it(void **state)
{
    start_with(&gcm_format, 5 * BLOCK_BYTES);
    assert_ok(file_resize(req, file, 5000));
    assert_string_equal(call_log_changes(), "truncate source/f to 12288\n"
                                            "fallocate source/f\n"
                                            "truncate source/f to 9256\n"
                                            "pwrite source/f@4096\n");
}

/* Leaves the pages of 10,000 bytes with the length of 5,000, as a cut during an append can. */
static void start_after_a_cut(void)
{
    int fd;

    start_with(&gcm_format, 10000);
    file_close(req, file);
    fd = openat(lab.root_fd, "f", O_WRONLY | O_CLOEXEC);
    assert_ok(ftruncate(fd, (off_t)gcm_format.stored_size(&gcm_format, 5000)));
    close(fd);
    assert_ok(scratch_file_open(&lab, "f", &file));
    call_log_start(lab.directory);
}

#define CLEAR_END                                                                                  \
    "pwrite source/f@4096\n"                                                                       \
    "fallocate source/f\n"                                                                         \
    "fdatasync source/f\n"

static void what_a_cut_left_past_the_end_is_gone_for_good_before_the_file_grows(void **state)
{
    start_after_a_cut();
    assert_ok(file_resize(req, file, 9000));
    assert_int_equal(file_write(req, file, "y", 1, 9000), 1);
    assert_string_equal(call_log_changes(), CLEAR_END "truncate source/f to 13288\n"
                                                      "pwrite source/f@8192\n");
}

static void a_write_to_the_last_page_does_not_hide_what_a_cut_left(void **state)
{
    start_after_a_cut();
    assert_int_equal(file_write(req, file, "y", 1, 4500), 1);
    assert_string_equal(call_log_changes(), CLEAR_END "pwrite source/f@4096\n");
}

static void an_encrypting_directory_has_its_policy_before_its_name(void **state)
{
    assert_ok(directory_create(req, &lab.store.source, lab.root_fd, "d", 0700, POLICY_ENCRYPT));
    assert_int_equal(
        directory_create(req, &lab.store.source, lab.root_fd, "d", 0700, POLICY_ENCRYPT), -EEXIST);
    assert_string_equal(call_log_changes(), "mkdir source/.measfs.half-made-directory\n"
                                            "rename source/.measfs.half-made-directory to d\n"
                                            "mkdir source/.measfs.half-made-directory\n"
                                            "rename source/.measfs.half-made-directory to d\n"
                                            "unlink source/.measfs.half-made-directory\n");
}

static void a_conversion_syncs_after_each_step(void **state)
{
    start_with(&plain_format, 5000);
    assert_ok(file_convert(req, file, &gcm_format, NULL));
    assert_string_equal(call_log_changes(), "mkdir " STAGING "\n"
                                            "fsync source/.measfs\n"
                                            "pwrite " STAGING "/ID.partial@0\n"
                                            "pwrite " STAGING "/ID.partial@0\n"
                                            "truncate " STAGING "/ID.partial to 9256\n" COMMIT_IMAGE
                                            /* Step 3: the marker. */
                                            "pwrite source/f@0\n"
                                            "fdatasync source/f\n"
                                            /* Step 4: the rest, then the length, then the head. */
                                            "truncate source/f to 9256\n"
                                            "pwrite source/f@128\n"
                                            "fdatasync source/f\n"
                                            "truncate source/f to 9256\n"
                                            "fdatasync source/f\n"
                                            "pwrite source/f@0\n" DISCARD_IMAGE);
}

static void a_tiny_file_loses_its_marker_by_truncation(void **state)
{
    start_with(&xts_format, 10);
    assert_ok(file_convert(req, file, &plain_format, NULL));
    assert_string_equal(strstr(call_log_changes(), "fsync " STAGING "/ID.partial"),
                        COMMIT_IMAGE "pwrite source/f@0\n"
                                     "fdatasync source/f\n"
                                     "truncate source/f to 128\n"
                                     "fdatasync source/f\n"
                                     "pwrite source/f@0\n"
                                     "fdatasync source/f\n"
                                     "truncate source/f to 10\n" DISCARD_IMAGE);
}

static void a_file_is_untouched_until_its_image_is_durable(void **state)
{
    start_with(&plain_format, 5000);
    call_log_fail("fsync " STAGING "/ID.partial", EIO);
    assert_int_equal(file_convert(req, file, &gcm_format, NULL), -EIO);
    assert_null(strstr(call_log_changes(), "source/f"));
    assert_ptr_equal(file_format(file), &plain_format);
}

static void a_sync_first_completes_a_conversion_that_failed(void **state)
{
    start_with(&plain_format, 5000);
    call_log_fail("pwrite source/f@128", ENOSPC);
    assert_int_equal(file_convert(req, file, &gcm_format, NULL), -ENOSPC);
    assert_null(strstr(call_log_changes(), "unlink " STAGING "/ID.image"));
    assert_true(file_is_converting(file));
    call_log_start(lab.directory);
    assert_ok(file_sync(req, file, true));
    assert_string_equal(strstr(call_log_changes(), "utimens"),
                        DISCARD_IMAGE "fdatasync source/f\n");
    assert_false(file_is_converting(file));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(the_default_key_is_durable_before_the_key_store_that_needs_it),
        TEST(nothing_is_encrypted_under_a_key_that_is_not_durable),
        TEST(a_new_file_has_its_header_before_its_name),
        TEST(a_sync_follows_the_writes_in_every_format),
        TEST(a_page_is_zeroed_whole_before_a_length_cuts_it),
        TEST(what_a_cut_left_past_the_end_is_gone_for_good_before_the_file_grows),
        TEST(a_write_to_the_last_page_does_not_hide_what_a_cut_left),
        TEST(an_encrypting_directory_has_its_policy_before_its_name),
        TEST(a_conversion_syncs_after_each_step),
        TEST(a_tiny_file_loses_its_marker_by_truncation),
        TEST(a_file_is_untouched_until_its_image_is_durable),
        TEST(a_sync_first_completes_a_conversion_that_failed),
    };

    return secret_init() || cmocka_run_group_tests(tests, NULL, NULL);
}
