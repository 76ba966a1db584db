#include "fs/format/rehearsal.h"

#include "fs/format/seal.h"

#include <sys/param.h>

static void charge(struct request *req, enum cost_part part, uint64_t since)
{
    req->rehearsal->ticks[part] += prof_ticks_since(since);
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
size_t rehearsal_read_surplus(const struct rehearsal *rehearsal, size_t length, uint64_t offset)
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

bool rehearsal_reads_to_write(const struct rehearsal *rehearsal,
                              const struct rehearsed_write *write)
{
    const struct edge_needs needs = needs_of(rehearsal->format, write);

    return write->length && (needs.reads_first || needs.reads_last);
}

/* Returns whether the page was at hand. Either way it is now. */
static bool touch_recent(const struct rehearsed_write *write, uint64_t page)
{
    const bool was_at_hand = recent_pages_take(write->recent, page, write->stored);

    recent_pages_keep_written(write->recent, page, write->stored);
    return was_at_hand;
}

/*
 * As many transfers as seal.c makes, and as large, but from where the plain file has the bytes.
 * Returns how many pages would have to be decrypted.
 */
static size_t read_edges(struct request *req, const struct rehearsed_write *write,
                         const struct backing_file *reader)
{
    const struct format *format = req->rehearsal->format;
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
        backing_read(req, reader, write->stored, runs[i].count * BLOCK_BYTES,
                     (write->offset / BLOCK_BYTES + runs[i].first - needs.first) * BLOCK_BYTES);
    charge(req, count ? PART_FORMAT : PART_CIPHER, started);
    return (size_t)needs.reads_first + needs.reads_last;
}

/* Runs on any thread. A page that the data does not fill is taken from zeros. */
static int encrypt_slice(const void *context, struct cipher_state *ciphers, size_t slice)
{
    static const uint8_t zeros[BLOCK_BYTES];
    const struct rehearsed_write *write = context;
    const struct rehearsal *rehearsal = write->job.req->rehearsal;
    const size_t capacity = rehearsal->format->layout->capacity;
    const size_t pages = pages_touched(rehearsal->format, write->length, write->offset);

    for (size_t page = slice * SLICE_BLOCKS; page < MIN((slice + 1) * SLICE_BLOCKS, pages); page++)
        run_cipher(rehearsal, ciphers,
                   (page + 1) * capacity <= write->length ? write->data + page * capacity : zeros,
                   write->stored + page * BLOCK_BYTES);
    return 0;
}

static void begin_cipher(struct request *req, struct rehearsed_write *write)
{
    const size_t pages = pages_touched(req->rehearsal->format, write->length, write->offset);

    write->job = (struct crew_job){.req = req,
                                   .crew = req->crew,
                                   .work = encrypt_slice,
                                   .context = write,
                                   .slices = howmany(pages, SLICE_BLOCKS)};
    crew_begin(&write->job);
}

void rehearse_decryption(struct request *req, const struct recent_pages *recent,
                         const uint8_t *data, size_t length, uint64_t offset)
{
    const struct format *format = req->rehearsal->format;
    const uint64_t started = prof_ticks();
    struct rehearsed_write same_work = {.data = data,
                                        .length = length,
                                        .offset = offset,
                                        .stored = scratch(req, SCRATCH_REHEARSAL)};

    if (!same_work.stored)
        return;
    begin_cipher(req, &same_work);
    crew_await(&same_work.job, same_work.job.slices);
    crew_end(&same_work.job);
    for (uint64_t at = offset; at <= offset + length; at += length)
        if (is_inside_page(format, at))
            recent_pages_keep_read(recent, layout_block_of(format, at), same_work.stored);
    charge(req, PART_CIPHER, started);
}

void rehearse_write_begin(struct request *req, struct rehearsed_write *write,
                          const struct backing_file *reader, bool is_direct)
{
    const struct format *format = req->rehearsal->format;
    const size_t pages = pages_touched(format, write->length, write->offset);
    uint64_t started;
    size_t edges;

    write->stored = pages ? scratch(req, SCRATCH_REHEARSAL) : NULL;
    if (!write->stored)
        return;
    /* Where a page holds a whole page of content, O_DIRECT makes the plain file read it too. */
    edges = read_edges(req, write, format->layout->block_overhead || !is_direct ? reader : NULL);
    started = prof_ticks();
    for (; edges > 0; edges--)
        run_cipher(req->rehearsal, &req->ciphers, write->stored, write->stored + BLOCK_BYTES);
    begin_cipher(req, write);
    /* A buffered write begins once its first slice is ready, and helpers go on meanwhile. */
    crew_await(&write->job, write->job.helpers && !is_direct ? 1 : write->job.slices);
    charge(req, PART_CIPHER, started);
}

void rehearse_write_end(struct request *req, struct rehearsed_write *write)
{
    const uint64_t started = prof_ticks();

    if (!write->stored)
        return;
    crew_await(&write->job, write->job.slices);
    crew_end(&write->job);
    charge(req, PART_CIPHER, started);
}

static void build_header(const struct rehearsal *rehearsal, uint8_t stored[HEADER_BYTES])
{
    const struct header header = {.kind = rehearsal->format->kind};
    struct file_key *key = NULL;

    header_build(stored, &header, &header.file, rehearsal->master, &key);
    file_key_free(key);
}

void rehearse_open(struct request *req)
{
    const uint64_t started = prof_ticks();
    uint8_t stored[HEADER_BYTES];

    build_header(req->rehearsal, stored);
    charge(req, PART_METADATA, started);
}

/* Removing the nameless file stands in for giving the real one its name. */
void rehearse_create(struct request *req, int dir_fd)
{
    const struct format *format = req->rehearsal->format;
    const uint64_t started = prof_ticks();
    const struct backing_file file =
        buffered_file(backing_open(req, dir_fd, ".", O_RDWR | O_TMPFILE, S_IRUSR | S_IWUSR));
    uint8_t stored[BLOCK_BYTES] = {0};

    build_header(req->rehearsal, stored);
    if (file.fd >= 0) {
        const struct account_scope scope = account_enter(&req->span, FOR_HEADER);

        backing_write(req, &file, stored, format->stored_size(format, 0), 0, NULL);
        account_leave(&req->span, scope);
        backing_close(req, backing_reopen(req, file.fd, O_RDWR));
        backing_close(req, file.fd);
    }
    charge(req, PART_METADATA, started);
}

void rehearse_inspection(struct request *req, int fd)
{
    const uint64_t started = prof_ticks();
    const struct backing_file file = buffered_file(backing_peek(req, fd, 0));
    uint8_t head[HEADER_BYTES];
    struct backing_stat attr;

    if (file.fd >= 0 && backing_read(req, &file, head, sizeof(head), 0) >= 0)
        backing_stat(req, fd, "", &attr);
    backing_close(req, file.fd);
    charge(req, PART_METADATA, started);
}
