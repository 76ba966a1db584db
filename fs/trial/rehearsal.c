#include "fs/trial/rehearsal.h"

#include "fs/format/seal.h"
#include "fs/inode/node.h"
#include "fs/request/helpers.h"

#include <sys/param.h>

struct rehearsed_write {
    struct rehearsal *rehearsal;
    const uint8_t *data;
    size_t length;
    uint64_t offset;
    uint64_t file_size;
    uint8_t *stored;
    struct parallel_job job;
};

static void charge(struct rehearsal *rehearsal, enum cost_part part, uint64_t since)
{
    rehearsal->ticks[part] += prof_ticks_since(since);
}

static size_t pages_touched(const struct format *format, size_t length, uint64_t offset)
{
    return length
               ? layout_block_of(format, offset + length - 1) - layout_block_of(format, offset) + 1
               : 0;
}

static bool is_inside_page(const struct format *format, uint64_t at)
{
    return at != layout_block_start(format, layout_block_of(format, at));
}

/* A large read has a few bytes more in every page. Those cannot be had from the plain file. */
static size_t read_surplus(const struct rehearsal *rehearsal, size_t length, uint64_t offset)
{
    const struct format *format = rehearsal->format;
    const size_t plain_pages = howmany(offset % BLOCK_BYTES + length, BLOCK_BYTES);

    return length < format->layout->group_bytes &&
                   pages_touched(format, length, offset) > plain_pages
               ? BLOCK_BYTES
               : 0;
}

/* Decrypting takes as long as encrypting, and would refuse bytes that are no ciphertext. */
static void run_cipher(const struct rehearsal *rehearsal, struct cipher_state *ciphers,
                       const uint8_t *page, uint8_t *into)
{
    const struct layout *layout = rehearsal->format->layout;

    layout->encode(ciphers, rehearsal->key, 1, page, layout->capacity, into);
}

/* Whether a page's old content goes on past `at`, on its other side. The last page is in memory. */
static bool splits_page(const struct format *format, uint64_t at, uint64_t file_size)
{
    return is_inside_page(format, at) &&
           layout_block_of(format, at) + 1 < layout_blocks_spanning(format, file_size);
}

/* As if no page were at hand. The write is not empty. */
static struct edge_needs needs_of(const struct format *format, const struct rehearsed_write *write)
{
    const uint64_t end = write->offset + write->length;
    const bool splits_last = splits_page(format, end, write->file_size);
    struct edge_needs needs = {.first = layout_block_of(format, write->offset),
                               .last = layout_block_of(format, end - 1)};

    needs.reads_first = splits_page(format, write->offset, write->file_size) ||
                        (splits_last && needs.last == needs.first);
    needs.reads_last = splits_last && needs.last > needs.first;
    return needs;
}

static bool may_read_to_write(const struct rehearsal *rehearsal,
                              const struct rehearsed_write *write)
{
    const struct edge_needs needs = needs_of(rehearsal->format, write);

    return write->length && (needs.reads_first || needs.reads_last);
}

/* Returns whether the page was at hand. Either way it is now. */
static bool touch_recent(const struct rehearsed_write *write, uint64_t page)
{
    const bool was_at_hand = recent_pages_take(write->rehearsal->recent, page, write->stored);

    recent_pages_keep_written(write->rehearsal->recent, page, write->stored);
    return was_at_hand;
}

/*
 * As many transfers as seal.c makes, and as large, but from where the plain file has the bytes.
 * Returns how many pages would have to be decrypted.
 */
static size_t read_edges(struct rehearsal *rehearsal, const struct rehearsed_write *write,
                         const struct backing_file *reader)
{
    const struct format *format = rehearsal->format;
    const uint64_t started = prof_ticks();
    struct edge_needs needs = needs_of(format, write);
    struct page_run runs[2];
    size_t count;

    needs.skips_first = needs.reads_first && touch_recent(write, needs.first);
    needs.reads_first &= !needs.skips_first;
    needs.reads_last = needs.reads_last && !touch_recent(write, needs.last);
    needs.streams = reader && reader->direct_fd >= 0;
    count = reader ? plan_edge_reads(&needs, runs) : 0;
    for (size_t i = 0; i < count; i++)
        backing_read(rehearsal->req, reader, write->stored, runs[i].count * BLOCK_BYTES,
                     (write->offset / BLOCK_BYTES + runs[i].first - needs.first) * BLOCK_BYTES);
    charge(rehearsal, count ? PART_FORMAT : PART_CIPHER, started);
    return (size_t)needs.reads_first + needs.reads_last;
}

/* Runs on any thread. A page that the data does not fill is taken from zeros. */
static int encrypt_chunk(const void *context, struct cipher_state *ciphers, size_t chunk)
{
    static const uint8_t zeros[BLOCK_BYTES];
    const struct rehearsed_write *write = context;
    const struct rehearsal *rehearsal = write->rehearsal;
    const size_t capacity = rehearsal->format->layout->capacity;
    const size_t pages = pages_touched(rehearsal->format, write->length, write->offset);

    for (size_t page = chunk * CHUNK_BLOCKS; page < MIN((chunk + 1) * CHUNK_BLOCKS, pages); page++)
        run_cipher(rehearsal, ciphers,
                   (page + 1) * capacity <= write->length ? write->data + page * capacity : zeros,
                   write->stored + page * BLOCK_BYTES);
    return 0;
}

static void begin_cipher(struct rehearsal *rehearsal, struct rehearsed_write *write)
{
    const size_t pages = pages_touched(rehearsal->format, write->length, write->offset);

    write->job = (struct parallel_job){.req = rehearsal->req,
                                       .pool = rehearsal->req->pool,
                                       .work = encrypt_chunk,
                                       .context = write,
                                       .chunks = howmany(pages, CHUNK_BLOCKS)};
    job_begin(&write->job);
}

static void decrypt(struct rehearsal *rehearsal, const uint8_t *data, size_t length,
                    uint64_t offset)
{
    const struct format *format = rehearsal->format;
    const uint64_t started = prof_ticks();
    struct rehearsed_write same_work = {.rehearsal = rehearsal,
                                        .data = data,
                                        .length = length,
                                        .offset = offset,
                                        .stored = scratch(rehearsal->req, SCRATCH_REHEARSAL)};

    if (!same_work.stored)
        return;
    begin_cipher(rehearsal, &same_work);
    job_await(&same_work.job, same_work.job.chunks);
    job_end(&same_work.job);
    for (uint64_t at = offset; at <= offset + length; at += length)
        if (is_inside_page(format, at))
            recent_pages_keep_read(rehearsal->recent, layout_block_of(format, at),
                                   same_work.stored);
    charge(rehearsal, PART_CIPHER, started);
}

ssize_t rehearse_read(struct rehearsal *rehearsal, struct file *file, uint8_t *into, size_t length,
                      uint64_t offset)
{
    const bool is_plain = file_format(file)->is_bare;
    const size_t surplus = is_plain ? read_surplus(rehearsal, length, offset) : 0;
    ssize_t got = file_read(rehearsal->req, file, into, length + surplus, offset);

    /* The caller must not get the error of a page that it did not ask for. */
    if (got < 0 && surplus)
        got = file_read(rehearsal->req, file, into, length, offset);
    got = MIN(got, (ssize_t)length);
    if (is_plain && got > 0)
        decrypt(rehearsal, into, (size_t)got, offset);
    return got;
}

/* `reader` is the same file, or NULL to leave the reads out. */
static void begin_write(struct rehearsal *rehearsal, struct rehearsed_write *write,
                        const struct backing_file *reader, bool is_direct)
{
    const struct format *format = rehearsal->format;
    const size_t pages = pages_touched(format, write->length, write->offset);
    uint64_t started;
    size_t edges;

    write->stored = pages ? scratch(rehearsal->req, SCRATCH_REHEARSAL) : NULL;
    if (!write->stored)
        return;
    /* Where a page holds a whole page of content, O_DIRECT makes the plain file read it too. */
    edges =
        read_edges(rehearsal, write, format->layout->block_overhead || !is_direct ? reader : NULL);
    started = prof_ticks();
    for (; edges > 0; edges--)
        run_cipher(rehearsal, &rehearsal->req->ciphers, write->stored, write->stored + BLOCK_BYTES);
    begin_cipher(rehearsal, write);
    /* A buffered write begins once its first chunk is ready, and helpers go on meanwhile. */
    job_await(&write->job, write->job.helpers && !is_direct ? 1 : write->job.chunks);
    charge(rehearsal, PART_CIPHER, started);
}

static void end_write(struct rehearsal *rehearsal, struct rehearsed_write *write)
{
    const uint64_t started = prof_ticks();

    if (!write->stored)
        return;
    job_await(&write->job, write->job.chunks);
    job_end(&write->job);
    charge(rehearsal, PART_CIPHER, started);
}

/* A descriptor of its own, through which nothing can be written and no access time moves. */
static int open_reader(struct request *req, struct file *file, atomic_int *reader, bool is_direct)
{
    int known = *reader;
    const int path_fd = known < 0 ? file_path_fd(req, file) : -1;
    const int fd = path_fd < 0 ? -1 : backing_peek(req, path_fd, is_direct ? O_DIRECT : 0);

    backing_close(req, path_fd);
    if (fd >= 0 && !atomic_compare_exchange_strong(reader, &known, fd))
        backing_close(req, fd);
    return *reader;
}

ssize_t rehearse_write(struct rehearsal *rehearsal, struct file *file, atomic_int *reader,
                       const void *from, size_t length, uint64_t offset)
{
    struct request *req = rehearsal->req;
    const bool is_direct = req->nodes->store->direct;
    struct rehearsed_write write = {
        .rehearsal = rehearsal, .data = from, .length = length, .offset = offset};
    struct backing_file same_file = NO_BACKING_FILE;
    struct backing_stat attr;
    ssize_t written;

    if (!file_format(file)->is_bare || file_stat(req, file, &attr) != 0)
        return file_write(req, file, from, length, offset);
    write.file_size = (uint64_t)attr.st.st_size;
    if (may_read_to_write(rehearsal, &write))
        same_file.fd = open_reader(req, file, reader, is_direct);
    same_file.direct_fd = is_direct ? same_file.fd : -1;
    begin_write(rehearsal, &write, same_file.fd >= 0 ? &same_file : NULL, is_direct);
    written = file_write(req, file, from, length, offset);
    end_write(rehearsal, &write);
    return written;
}

static void build_header(const struct rehearsal *rehearsal, uint8_t stored[HEADER_BYTES])
{
    const struct header header = {.kind = rehearsal->format->kind};
    struct file_key *key = NULL;

    header_build(stored, &header, &header.file, rehearsal->master, &key);
    file_key_free(key);
}

void rehearse_open(struct rehearsal *rehearsal)
{
    const uint64_t started = prof_ticks();
    uint8_t stored[HEADER_BYTES];

    build_header(rehearsal, stored);
    charge(rehearsal, PART_METADATA, started);
}

/* Removing the nameless file stands in for giving the real one its name. */
void rehearse_create(struct rehearsal *rehearsal, int dir_fd)
{
    const struct format *format = rehearsal->format;
    const uint64_t started = prof_ticks();
    const struct backing_file file = buffered_file(
        backing_open(rehearsal->req, dir_fd, ".", O_RDWR | O_TMPFILE, S_IRUSR | S_IWUSR));
    uint8_t stored[BLOCK_BYTES] = {0};

    build_header(rehearsal, stored);
    if (file.fd >= 0) {
        const struct account_scope scope = account_enter(&rehearsal->req->span, FOR_HEADER);

        backing_write(rehearsal->req, &file, stored, format->stored_size(format, 0), 0, NULL);
        account_leave(&rehearsal->req->span, scope);
        backing_close(rehearsal->req, backing_reopen(rehearsal->req, file.fd, O_RDWR));
        backing_close(rehearsal->req, file.fd);
    }
    charge(rehearsal, PART_METADATA, started);
}
