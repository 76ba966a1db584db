/* Open files in every format, with no mount: their content, their locks and what they report. */
#include "crypto/secret.h"
#include "fs/keys/unlock.h"
#include "fs/request/helpers.h"
#include "tests/scratch_store.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#define MODEL_BYTES (6 * BLOCK_BYTES)

static const struct format *const formats[] = {&plain_format, &gcm_format, &xts_format,
                                               &verbatim_format};

static struct scratch_store lab;
static struct request *const req = &lab.request;
static struct file *file;
static uint8_t buffer[MAX_IO_BYTES];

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

/* Replaces the file "f". */
static void start_with(const struct format *format, size_t size)
{
    file_close(req, file);
    backing_unlink(req, lab.root_fd, "f", 0);
    file = scratch_file_create(&lab, "f", format, size);
}

static void sizes_are_those_of_the_format_page(void **state)
{
    static const struct format *const columns[] = {
        &plain_format, &gcm_format, &xts_format, &gcm_v1_format, &xts_v1_format, &verbatim_format};
    static const uint64_t table[][7] = {
        /* content, and then in the order of `columns` */
        {0, 0, 128, 4096, 128, 4096, 4096},
        {1, 1, 4097, 8193, 157, 4113, 4097},
        {4096, 4096, 8352, 12288, 4252, 8208, 8192},
        {4097, 4097, 8353, 12289, 4281, 8209, 8193},
        {1048576, 1048576, 1082368, 1056768, 1055872, 1052688, 1052672}};

    for (size_t i = 0; i < COUNT_OF(columns); i++) {
        const struct format *format = columns[i];

        for (size_t row = 0; row < COUNT_OF(table); row++) {
            assert_int_equal(format->stored_size(format, table[row][0]), table[row][1 + i]);
            if (format_is_outdated(format))
                continue;
            start_with(format, table[row][0]);
            assert_int_equal(scratch_stored_size(&lab, "f"), table[row][1 + i]);
        }
        for (uint64_t size = 0; size < 300000; size++) {
            assert_int_equal(format->content_size(format, format->stored_size(format, size)), size);
            assert_true(format->content_size(format, size + 1) >=
                        format->content_size(format, size));
        }
        assert_true(format->stored_size(format, MAX_FILE_SIZE) <= INT64_MAX);
    }
}

struct expected {
    uint8_t bytes[MODEL_BYTES];
    size_t size;
    unsigned short random[3];
};

/* Half of all places are on a block's edge or next to one. */
static size_t random_place(struct expected *expected)
{
    const size_t place = (size_t)nrand48(expected->random) % (MODEL_BYTES - BLOCK_BYTES);

    return place % 2 ? place : roundup(place + 1, (size_t)BLOCK_BYTES) - 1 + place / 2 % 3;
}

static void change_at_random(struct expected *expected)
{
    const size_t a = random_place(expected), b = random_place(expected);
    const size_t from = MIN(a, b), length = MAX(a, b) - from + 1;
    const long choice = nrand48(expected->random) % 10;

    if (choice < 5) {
        for (size_t i = from; i < from + length; i++)
            expected->bytes[i] = (uint8_t)nrand48(expected->random);
        expected->size = MAX(expected->size, from + length);
        assert_int_equal(file_write(req, file, expected->bytes + from, length, from), length);
    } else if (choice < 7) {
        memset(expected->bytes + a, 0, MODEL_BYTES - a);
        expected->size = a;
        assert_ok(file_resize(req, file, a));
    } else if (choice < 9) {
        memset(expected->bytes + from, 0, length);
        assert_ok(
            file_allocate(req, file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, from, length));
    } else {
        file_close(req, file);
        assert_ok(scratch_file_open(&lab, "f", &file));
    }
}

static void every_format_behaves_like_an_array(void **state)
{
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        struct expected expected = {.random = {1, 2, 3}};

        start_with(formats[i], 0);
        for (int step = 0; step < 1000; step++) {
            change_at_random(&expected);
            assert_int_equal(file_read(req, file, buffer, MODEL_BYTES, 0), expected.size);
            assert_memory_equal(buffer, expected.bytes, expected.size);
        }
        assert_ptr_equal(file_format(file), formats[i]);
    }
}

static void every_format_finds_its_holes(void **state)
{
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        start_with(formats[i], 1);
        assert_int_equal(file_write(req, file, "x", 1, 100 * BLOCK_BYTES), 1);
        assert_in_range(file_seek(req, file, 0, SEEK_HOLE), BLOCK_BYTES, 2 * BLOCK_BYTES);
        assert_int_equal(file_seek(req, file, 50 * BLOCK_BYTES, SEEK_DATA), 100 * BLOCK_BYTES);
    }
}

static void flip_stored_bit(off_t offset)
{
    const int fd = openat(lab.root_fd, "f", O_RDWR | O_CLOEXEC);
    uint8_t byte;

    assert_int_equal(pread(fd, &byte, 1, offset), 1);
    byte ^= 1;
    assert_int_equal(pwrite(fd, &byte, 1, offset), 1);
    close(fd);
}

static int keep_damage(void *damage, const struct piece *piece)
{
    if (piece->error)
        *(struct piece *)damage = *piece;
    return 0;
}

static void damage_stays_in_its_block_and_a_check_names_it(void **state)
{
    struct piece damage = {0};

    start_with(&gcm_format, 4 * BLOCK_BYTES);
    flip_stored_bit(2 * BLOCK_BYTES - 1);
    assert_int_equal(file_read(req, file, buffer, 1, BLOCK_BYTES), -EBADMSG);
    assert_int_equal(file_write(req, file, "y", 1, BLOCK_BYTES), -EBADMSG);
    assert_int_equal(file_read(req, file, buffer, BLOCK_BYTES, 2 * BLOCK_BYTES), BLOCK_BYTES);
    assert_ok(file_scan(req, file, true, keep_damage, &damage));
    assert_int_equal(damage.error, -EBADMSG);
    assert_int_equal(damage.offset, 3936);
    assert_int_equal(damage.length, 4064);
}

static void a_forged_header_is_refused(void **state)
{
    start_with(&gcm_format, 1);
    file_close(req, file);
    flip_stored_bit(HEADER_COPY_BYTES - 1);
    flip_stored_bit(HEADER_BYTES - 1);
    assert_int_equal(scratch_file_open(&lab, "f", &file), -EBADMSG);
}

/* What another thread would find while the file is in the middle of a call on the source. */
struct openings {
    bool was_probed;
    bool reads[3]; /* of the first three blocks */
    bool writes[3];
    bool change;
    bool conversion;
    bool new_descriptors;
};

static struct openings found;

static bool is_free(struct range_lock *lock, struct range range)
{
    const bool is_granted = range_claim(lock, &range);

    range_unlock(lock, &range);
    return is_granted;
}

static void probe_locks(void)
{
    found = (struct openings){.was_probed = true,
                              .change = is_free(&file->gate, whole_range(false)),
                              .conversion = is_free(&file->gate, whole_range(true)),
                              .new_descriptors = is_free(&file->descriptors, whole_range(true))};
    for (uint64_t block = 0; block < 3; block++) {
        const uint64_t byte = block * BLOCK_BYTES + BLOCK_BYTES / 2;

        found.reads[block] = is_free(&file->bytes, (struct range){.first = byte, .last = byte});
        found.writes[block] = is_free(&file->bytes, blocks_touched(byte, 1, BLOCK_BYTES));
    }
}

static void probe_during(const char *call)
{
    found = (struct openings){0};
    call_log_probe(call, probe_locks);
}

static void assert_open(const bool *blocks, bool first, bool second, bool third)
{
    assert_true(found.was_probed);
    assert_memory_equal(blocks, ((bool[]){first, second, third}), 3 * sizeof(bool));
}

static void a_write_has_its_whole_block_to_itself(void **state)
{
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        start_with(formats[i], 3 * BLOCK_BYTES);
        probe_during("pwrite source/f");
        assert_int_equal(file_write(req, file, "y", 1, BLOCK_BYTES), 1);
        assert_open(found.reads, true, false, true);
        assert_true(found.change && !found.conversion);
    }
}

static void a_change_of_size_has_all_that_it_moves(void **state)
{
    start_with(&xts_format, BLOCK_BYTES + 1);
    probe_during("pwrite source/f");
    assert_int_equal(file_write(req, file, "y", 1, 9 * BLOCK_BYTES), 1);
    assert_open(found.reads, true, false, false);
    probe_during("truncate source/f");
    assert_ok(file_resize(req, file, 2 * BLOCK_BYTES));
    assert_open(found.reads, false, false, false);
}

static void a_read_keeps_out_only_the_writers_of_its_block(void **state)
{
    start_with(&gcm_format, 3 * BLOCK_BYTES);
    probe_during("pread source/f");
    assert_int_equal(file_read(req, file, buffer, 1, BLOCK_BYTES), 1);
    assert_open(found.reads, true, true, true);
    assert_open(found.writes, true, false, true);
}

static void a_sync_keeps_its_descriptor_and_holds_up_no_writer(void **state)
{
    start_with(&gcm_format, 3 * BLOCK_BYTES);
    probe_during("fsync source/f");
    assert_ok(file_sync(req, file, false));
    assert_open(found.writes, true, true, true);
    assert_true(found.change && !found.conversion && !found.new_descriptors);
}

static void a_conversion_keeps_out_changes_but_not_readers(void **state)
{
    start_with(&plain_format, 3 * BLOCK_BYTES);
    probe_during("pwrite source/f@128");
    assert_ok(file_convert(req, file, &xts_format, NULL));
    assert_open(found.reads, true, true, true);
    assert_false(found.change);
}

static void open_span(struct request *request)
{
    request->span = (struct prof_span){.open = true};
}

static bool has_entered(enum prof_layer layer)
{
    return req->span.entered & 1U << layer;
}

static void the_account_hears_of_each_transfer_and_cipher(void **state)
{
    struct backing_stat attr;

    start_with(&gcm_format, 3 * BLOCK_BYTES);
    open_span(req);
    assert_int_equal(file_read(req, file, buffer, BLOCK_BYTES, 0), BLOCK_BYTES);
    assert_true(has_entered(PROF_CRYPTO) && has_entered(PROF_BACKING));
    assert_int_equal(req->span.backing_bytes, 2 * BLOCK_BYTES);
    assert_int_equal(req->span.tallies[TALLY_GCM_BYTES], BLOCK_BYTES);
    assert_int_equal(req->span.tallies[TALLY_EXTRA_NS], 0);

    /* The page is read, which is extra work, and written. */
    open_span(req);
    assert_int_equal(file_write(req, file, "y", 1, 0), 1);
    assert_int_equal(req->span.backing_bytes, 2 * BLOCK_BYTES);
    assert_int_equal(req->span.tallies[TALLY_EXTRA_READS], 1);
    assert_true(req->span.purpose == FOR_CONTENT && !req->span.in_extra);

    open_span(req);
    assert_ok(file_stat(req, file, &attr));
    assert_true(has_entered(PROF_BACKING) && !has_entered(PROF_CRYPTO));

    file_close(req, file);
    open_span(req);
    assert_ok(scratch_file_open(&lab, "f", &file));
    assert_true(has_entered(PROF_CRYPTO) && !req->span.in_extra);
    assert_int_equal(req->span.tallies[TALLY_EXTRA_READS], 1);
}

static void appends_and_whole_groups_read_nothing(void **state)
{
    const size_t group = 128 << 10;

    start_with(&gcm_format, 3 * group + 1);
    call_log_start(lab.directory);
    assert_int_equal(file_write(req, file, buffer, group, group), group);
    for (size_t at = 3 * group + 1; at < 5 * group; at += 3001)
        assert_int_equal(file_write(req, file, buffer, 3001, at), 3001);
    assert_int_equal(call_log_reads(), 0);

    /* The two pages under any other 4 KiB are read in one go. */
    assert_int_equal(file_write(req, file, buffer, BLOCK_BYTES, BLOCK_BYTES), BLOCK_BYTES);
    assert_int_equal(call_log_reads(), 1);
}

static void a_page_that_was_just_in_hand_is_not_read_again(void **state)
{
    const uint64_t written = 5 * BLOCK_BYTES, read = 50 * BLOCK_BYTES + 2000;

    start_with(&gcm_format, 100 * BLOCK_BYTES);
    assert_int_equal(file_write(req, file, "a", 1, written), 1);
    assert_int_equal(file_read(req, file, buffer, 10, read), 10);
    call_log_start(lab.directory);
    assert_int_equal(file_write(req, file, "b", 1, written + 1), 1);
    assert_int_equal(file_write(req, file, "c", 1, read), 1);
    assert_int_equal(call_log_reads(), 0);
    assert_int_equal(file_read(req, file, buffer, 2, written), 2);
    assert_memory_equal(buffer, "ab", 2);
}

/* Each change goes over a page that is in hand, and the next write merges with what is left. */
static void a_page_in_hand_does_not_outlive_its_content(void **state)
{
    const uint64_t at = 40 * BLOCK_BYTES + 2000, size = 100 * BLOCK_BYTES;
    static const uint8_t zeros[60 * BLOCK_BYTES];

    for (int change = 0; change < 3; change++) {
        start_with(&gcm_format, size);
        assert_int_equal(file_write(req, file, "a", 1, at), 1);
        if (change == 0) {
            assert_int_equal(file_write(req, file, zeros, sizeof(zeros), 0), sizeof(zeros));
        } else if (change == 1) {
            assert_ok(file_allocate(req, file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0,
                                    sizeof(zeros)));
        } else {
            assert_ok(file_resize(req, file, BLOCK_BYTES));
            assert_ok(file_resize(req, file, size));
        }
        assert_int_equal(file_write(req, file, "b", 1, at + 1), 1);
        assert_int_equal(file_read(req, file, buffer, 3, at), 3);
        assert_memory_equal(buffer, "\0b\0", 3);
    }
}

static void a_plain_file_has_no_crypto_and_nothing_extra(void **state)
{
    start_with(&plain_format, 3 * BLOCK_BYTES);
    open_span(req);
    assert_int_equal(file_write(req, file, "y", 1, 5), 1);
    assert_false(has_entered(PROF_CRYPTO));
    assert_int_equal(req->span.backing_bytes, 1);
    assert_int_equal(req->span.tallies[TALLY_EXTRA_NS], 0);
}

static atomic_bool was_helped;

/* The owner's chunk lasts until a helper has done one, so the test does not depend on timing. */
static int await_help(const void *owners_ciphers, struct cipher_state *ciphers, size_t chunk)
{
    if (ciphers != owners_ciphers)
        was_helped = true;
    while (!was_helped)
        sleep_for(NS_PER_MS);
    return 0;
}

static void a_helper_reports_to_the_owners_account(void **state)
{
    struct parallel_job job = {.req = req,
                               .pool = helper_pool_new(2),
                               .work = await_help,
                               .context = &req->ciphers,
                               .chunks = 4};

    open_span(req);
    job_begin(&job);
    assert_int_equal(job_await(&job, 4), 4);
    job_end(&job);
    helper_pool_free(job.pool);
    assert_true(req->span.helped_ticks > 0);
}

static void two_stores_share_nothing(void **state)
{
    static struct scratch_store other;
    struct device_profile nvme;
    struct file *foreign;
    struct error error;
    ssize_t size;

    start_with(&gcm_format, 10);
    scratch_store_open(&other, (struct store_config){.control_name = ".other"});
    assert_ok(device_profile_load(&nvme, "nvme", &error));
    delay_set_device(&other.backing.delay, &nvme);
    assert_ok(source_require_key(&other.request, &other.store.source));
    foreign = scratch_file_create(&other, "f", &plain_format, 0);

    /* One's ciphertext is a plain file to the other, and only the other has a modelled device. */
    open_span(req);
    open_span(&other.request);
    size = backing_read(req, &file->target, buffer, sizeof(buffer), 0);
    assert_int_equal(file_write(&other.request, foreign, buffer, (size_t)size, 0), size);
    assert_ok(file_sync(&other.request, foreign, false));
    assert_ok(file_sync(req, file, false));
    assert_ptr_equal(file_format(foreign), &plain_format);
    assert_true(other.request.span.tallies[TALLY_MODEL_BUSY_NS] > 0);
    assert_int_equal(req->span.tallies[TALLY_MODEL_BUSY_NS], 0);
    assert_int_equal(req->span.backing_bytes, size);
    assert_ok(faccessat(other.root_fd, ".other/" KEYSTORE_NAME, F_OK, 0));
    file_close(&other.request, foreign);
    scratch_store_close(&other);

    /* To its own store, the same bytes are a header, and so get another before them. */
    start_with(&plain_format, 0);
    assert_int_equal(file_write(req, file, buffer, (size_t)size, 0), size);
    assert_ptr_equal(file_format(file), &verbatim_format);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(sizes_are_those_of_the_format_page),
        TEST(every_format_behaves_like_an_array),
        TEST(every_format_finds_its_holes),
        TEST(damage_stays_in_its_block_and_a_check_names_it),
        TEST(a_forged_header_is_refused),
        TEST(a_write_has_its_whole_block_to_itself),
        TEST(a_change_of_size_has_all_that_it_moves),
        TEST(a_read_keeps_out_only_the_writers_of_its_block),
        TEST(a_sync_keeps_its_descriptor_and_holds_up_no_writer),
        TEST(a_conversion_keeps_out_changes_but_not_readers),
        TEST(the_account_hears_of_each_transfer_and_cipher),
        TEST(appends_and_whole_groups_read_nothing),
        TEST(a_page_that_was_just_in_hand_is_not_read_again),
        TEST(a_page_in_hand_does_not_outlive_its_content),
        TEST(a_plain_file_has_no_crypto_and_nothing_extra),
        TEST(a_helper_reports_to_the_owners_account),
        TEST(two_stores_share_nothing),
    };

    return secret_init() || cmocka_run_group_tests(tests, NULL, NULL);
}
