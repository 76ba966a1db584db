#include "fs/format/seal.h"

#include "crypto/bytes.h"
#include "crypto/secret.h"
#include "fs/backing/pieces.h"
#include "fs/request/helpers.h"

#include <assert.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

static_assert(SCRATCH_BYTES / BLOCK_BYTES / CHUNK_BLOCKS < MAX_CHUNKS, "each chunk has a bit");

/* One write of adjacent pages. */
struct sealing {
    struct content *content;
    const uint8_t *data;
    uint64_t offset;
    uint64_t end;
    uint64_t old_size;
    uint64_t first;
    uint64_t last;
    size_t tail;
    uint8_t *stored;               /* the pages, and then the tail */
    uint8_t (*edges)[BLOCK_BYTES]; /* the new content of the first page and of the last */
    bool is_at_hand[2];            /* their old content was found among the recent pages */
};

static size_t capacity_of(const struct format *format, uint64_t page)
{
    return layout_block_start(format, page + 1) - layout_block_start(format, page);
}

/* The bytes of a page that come before its sealed part. */
static size_t header_share_of(const struct format *format, uint64_t page)
{
    return page ? 0 : format->layout->header_share;
}

static bool is_last_page(const struct format *format, uint64_t size, uint64_t page)
{
    return layout_blocks_spanning(format, size) == page + 1;
}

static int read_pages(struct request *req, const struct content *content, uint64_t first,
                      size_t count, uint8_t *stored)
{
    /* Where a page holds just a page of content, O_DIRECT would have had to read it anyway. */
    const bool is_page = content->file->direct_fd >= 0 && !content->format->layout->block_overhead;
    const struct account_scope scope =
        account_enter(&req->span, is_page ? FOR_PAGE_REST : FOR_BLOCK_REST);
    const ssize_t got = backing_read(req, content->file, stored, count * BLOCK_BYTES,
                                     page_offset(content->format, first));

    account_leave(&req->span, scope);
    return got == (ssize_t)(count * BLOCK_BYTES) ? 0 : got < 0 ? (int)got : -EBADMSG;
}

static int decode_page(struct request *req, const struct content *content, uint64_t page,
                       const uint8_t *stored, uint8_t *into)
{
    const struct format *format = content->format;
    int err;

    account_start(&req->span);
    err = layout_decode(&req->ciphers, content, page, stored + header_share_of(format, page),
                        capacity_of(format, page), into);
    account_cipher(&req->span, format->cipher, 0);
    return err;
}

void forget_last_page(struct content *content)
{
    free_wiped(content->last_page, BLOCK_BYTES);
    content->last_page = NULL;
}

int load_last_page(struct request *req, struct content *content)
{
    const uint64_t page = layout_block_of(content->format, content->size - 1);
    uint8_t *stored = scratch(req, SCRATCH_STORED);
    int err;

    if (content->last_page)
        return 0;
    content->last_page = malloc(BLOCK_BYTES);
    err = stored && content->last_page ? read_pages(req, content, page, 1, stored) : -ENOMEM;
    if (!err)
        err = decode_page(req, content, page, stored, content->last_page);
    if (err)
        forget_last_page(content);
    return err;
}

/* Whether the data has the first `length` bytes of a page. */
static bool data_covers(const struct sealing *sealing, uint64_t page, size_t length)
{
    const uint64_t start = layout_block_start(sealing->content->format, page);

    return sealing->offset <= start && start + length <= sealing->end;
}

/* How many bytes of a page's old content are needed: none if the data replaces them all. */
static size_t kept_length(const struct sealing *sealing, uint64_t page)
{
    const struct format *format = sealing->content->format;
    const uint64_t start = layout_block_start(format, page);
    const size_t length =
        MIN(sealing->old_size - MIN(sealing->old_size, start), capacity_of(format, page));

    return data_covers(sealing, page, length) ? 0 : length;
}

static bool must_read(const struct sealing *sealing, uint64_t page)
{
    const struct content *content = sealing->content;

    return kept_length(sealing, page) && !sealing->is_at_hand[page != sealing->first] &&
           !(is_last_page(content->format, sealing->old_size, page) && content->last_page);
}

static uint8_t *stored_page(const struct sealing *sealing, uint64_t page)
{
    return sealing->stored + (page - sealing->first) * BLOCK_BYTES;
}

static void take_recent(struct sealing *sealing, uint64_t page)
{
    const size_t edge = page != sealing->first;

    sealing->is_at_hand[edge] =
        kept_length(sealing, page) &&
        recent_pages_take(&sealing->content->recent, page, sealing->edges[edge]);
}

size_t plan_edge_reads(const struct edge_needs *needs, struct page_run runs[2])
{
    const uint64_t count = needs->last - needs->first + 1;
    size_t planned = 0;

    if (needs->streams ? (needs->reads_first || needs->reads_last) && count <= DIRECT_READ_PAGES
                       : needs->reads_first && needs->reads_last && count <= SMALL_WRITE_PAGES) {
        runs[0] = (struct page_run){needs->first + needs->skips_first, count - needs->skips_first};
        return 1;
    }
    if (needs->reads_first)
        runs[planned++] = (struct page_run){needs->first, 1};
    if (needs->reads_last)
        runs[planned++] = (struct page_run){needs->last, 1};
    return planned;
}

static int read_edges(struct request *req, const struct sealing *sealing)
{
    const struct content *content = sealing->content;
    const uint64_t old_pages = layout_blocks_spanning(content->format, sealing->old_size);
    const struct edge_needs needs = {
        .first = sealing->first,
        .last = sealing->last,
        .reads_first = must_read(sealing, sealing->first),
        .reads_last = sealing->last > sealing->first && must_read(sealing, sealing->last),
        .skips_first = sealing->is_at_hand[0],
        /* Where a page holds a whole page of content, a plain file would read only the ends too. */
        .streams = content->file->direct_fd >= 0 && content->format->layout->block_overhead,
    };
    struct page_run runs[2];
    const size_t count = plan_edge_reads(&needs, runs);
    int err = 0;

    for (const struct page_run *run = runs; !err && run < runs + count; run++)
        err = read_pages(req, content, run->first, MIN(run->count, old_pages - run->first),
                         stored_page(sealing, run->first));
    return err;
}

/* The new content of a page that the data covers only in part: old bytes, zeros, then the data. */
static int merge_edge(struct request *req, const struct sealing *sealing, uint64_t page)
{
    const struct content *content = sealing->content;
    const uint64_t start = layout_block_start(content->format, page);
    const size_t capacity = capacity_of(content->format, page), kept = kept_length(sealing, page);
    const uint64_t from = MAX(sealing->offset, start), to = MIN(sealing->end, start + capacity);
    uint8_t *merged = sealing->edges[page != sealing->first];
    int err = 0;

    if (data_covers(sealing, page, capacity))
        return 0;
    if (must_read(sealing, page))
        err = decode_page(req, content, page, stored_page(sealing, page), merged);
    else if (kept && !sealing->is_at_hand[page != sealing->first])
        memcpy(merged, content->last_page, kept);
    memset(merged + kept, 0, BLOCK_BYTES - kept);
    if (from < to)
        memcpy(merged + (from - start), sealing->data + (from - sealing->offset), to - from);
    return err;
}

/* Runs on any thread. */
static int encode_chunk(const void *context, struct cipher_state *ciphers, size_t chunk)
{
    const struct sealing *sealing = context;
    const struct content *content = sealing->content;
    const struct format *format = content->format;
    const uint64_t first = sealing->first + chunk * CHUNK_BLOCKS;
    uint64_t start = layout_block_start(format, first), end;
    int err = 0;

    for (uint64_t page = first; !err && page < MIN(first + CHUNK_BLOCKS, sealing->last + 1);
         page++, start = end) {
        const size_t header = header_share_of(format, page);
        const uint8_t *from = sealing->edges[page != sealing->first];

        end = layout_block_start(format, page + 1);
        if (sealing->offset <= start && end <= sealing->end)
            from = sealing->data + (start - sealing->offset);
        /* The header is written again, unchanged, so that O_DIRECT need not read it. */
        memcpy(stored_page(sealing, page), content->header, header);
        err = format->layout->encode(ciphers, content->key, page, from, end - start,
                                     stored_page(sealing, page) + header);
    }
    return err;
}

/* A source with blocks of less than a page can fail inside one. Its old form is then gone. */
static void mend_torn_page(struct request *req, const struct sealing *sealing, size_t written)
{
    const struct content *content = sealing->content;
    const uint64_t page = sealing->first + written / BLOCK_BYTES;
    const uint64_t start = layout_block_offset(content->format, page);
    const uint64_t torn_at = page_offset(content->format, sealing->first) + written;
    const size_t rest = BLOCK_BYTES - written % BLOCK_BYTES;
    uint8_t found[BLOCK_BYTES];

    if (torn_at <= start || page > sealing->last ||
        layout_block_start(content->format, page) >= sealing->old_size)
        return;
    /* If it was a hole, a full disk is the likely cause, and only going back can succeed. */
    if (backing_read(req, content->file, found, rest, torn_at) == (ssize_t)rest &&
        is_all_zero(found, rest))
        backing_zero(req, content->file, start, torn_at - start);
    else
        backing_write(req, content->file, sealing->stored + written, rest, torn_at, NULL);
}

/* Returns how many chunks are ready, which is at least `chunks`, or an error. */
static int await_chunks(struct request *req, const struct sealing *sealing,
                        struct parallel_job *job, size_t chunks)
{
    int finished;

    account_start(&req->span);
    finished = job_await(job, chunks);
    account_cipher(&req->span, sealing->content->format->cipher, 0);
    return finished;
}

static size_t stored_bytes(const struct sealing *sealing, size_t chunks)
{
    return MIN(chunks * CHUNK_BLOCKS, sealing->last - sealing->first + 1) * BLOCK_BYTES;
}

/* Pieces reach the device in any order, which only pages that are there already can bear. */
static bool goes_in_pieces(struct request *req, const struct sealing *sealing, size_t chunks)
{
    const struct content *content = sealing->content;

    return sealing->end <= sealing->old_size &&
           pieces_pay(req, content->file, stored_bytes(sealing, chunks),
                      page_offset(content->format, sealing->first));
}

/* The device writes each piece while the next is being encrypted. */
static int write_in_pieces(struct request *req, const struct sealing *sealing,
                           struct parallel_job *job)
{
    struct pieces pieces = {.file = sealing->content->file,
                            .buffer = sealing->stored,
                            .offset = page_offset(sealing->content->format, sealing->first)};
    int err = 0;

    for (size_t piece = 1; !err && piece <= MAX_PIECES; piece++) {
        const size_t chunks = job->chunks * piece / MAX_PIECES;
        const int finished = await_chunks(req, sealing, job, chunks);

        err = MIN(finished, 0);
        if (!err)
            pieces_start(req, &pieces, TRANSFER_WRITE, stored_bytes(sealing, chunks));
    }
    while (pieces.finished < pieces.started) {
        size_t written;
        const int result = pieces_finish(req, &pieces, &written);

        if (result)
            mend_torn_page(req, sealing, written);
        err = err ? err : result;
    }
    return err;
}

/* Writes the chunks as they become ready, and the tail with the last. */
static int write_chunks(struct request *req, const struct sealing *sealing,
                        struct parallel_job *job)
{
    const struct content *content = sealing->content;
    /* With O_DIRECT each chunk would be a transfer of its own, and wait for the device. */
    const bool is_piecewise = job->helpers && content->file->direct_fd < 0;
    size_t written = 0;
    int err = 0;

    memset(sealing->stored + stored_bytes(sealing, job->chunks), 0, sealing->tail);
    for (size_t chunks = 0; !err && chunks < job->chunks;) {
        const int finished =
            await_chunks(req, sealing, job, is_piecewise ? chunks + 1 : job->chunks);
        size_t ready, piece;

        if (finished < 0)
            return finished;
        chunks = (size_t)finished;
        ready = stored_bytes(sealing, chunks) + (chunks < job->chunks ? 0 : sealing->tail);
        err = backing_write(req, content->file, sealing->stored + written, ready - written,
                            page_offset(content->format, sealing->first) + written, &piece);
        written += piece;
    }
    if (err)
        mend_torn_page(req, sealing, written);
    return err;
}

/* The next append will need the last page, and O_DIRECT would have to fetch it from the device. */
static void keep_last_page(const struct sealing *sealing, bool has_failed)
{
    struct content *content = sealing->content;
    const struct format *format = content->format;

    if (sealing->last + 1 < layout_blocks_spanning(format, sealing->old_size))
        return;
    if (has_failed || data_covers(sealing, sealing->last, capacity_of(format, sealing->last))) {
        forget_last_page(content);
        return;
    }
    if (!content->last_page)
        content->last_page = malloc(BLOCK_BYTES);
    if (content->last_page)
        memcpy(content->last_page, sealing->edges[sealing->last != sealing->first], BLOCK_BYTES);
}

/* A page that was last is left out, so that appending takes no more memory than that one page. */
static void keep_recent(const struct sealing *sealing, uint64_t page)
{
    struct content *content = sealing->content;

    if (page + 1 < layout_blocks_spanning(content->format, sealing->old_size) &&
        !data_covers(sealing, page, capacity_of(content->format, page)))
        recent_pages_keep_written(&content->recent, page, sealing->edges[page != sealing->first]);
}

static int encode_and_write(struct request *req, const struct sealing *sealing)
{
    struct parallel_job job = {.req = req,
                               .pool = req->pool,
                               .work = encode_chunk,
                               .context = sealing,
                               .chunks = (sealing->last - sealing->first) / CHUNK_BLOCKS + 1};
    int err;

    account_start(&req->span);
    job_begin(&job);
    account_cipher(&req->span, sealing->content->format->cipher, sealing->end - sealing->offset);
    err = goes_in_pieces(req, sealing, job.chunks) ? write_in_pieces(req, sealing, &job)
                                                   : write_chunks(req, sealing, &job);
    job_end(&job);
    keep_last_page(sealing, err != 0);
    recent_pages_forget(&sealing->content->recent, sealing->first, sealing->last);
    if (!err)
        keep_recent(sealing, sealing->first);
    if (!err && sealing->last > sealing->first)
        keep_recent(sealing, sealing->last);
    return err;
}

int seal_pages(struct request *req, struct content *content, const uint8_t *data, size_t length,
               uint64_t offset, size_t tail)
{
    uint8_t edges[2][BLOCK_BYTES];
    struct sealing sealing = {
        .content = content,
        .data = data,
        .offset = offset,
        .end = offset + length,
        .old_size = content->size,
        .first = layout_block_of(content->format, offset),
        .last = layout_block_of(content->format, offset + MAX(length, 1U) - 1),
        .tail = tail,
        .stored = scratch(req, SCRATCH_STORED),
        .edges = edges,
    };
    int err;

    take_recent(&sealing, sealing.first);
    if (sealing.last > sealing.first)
        take_recent(&sealing, sealing.last);
    err = sealing.stored ? read_edges(req, &sealing) : -ENOMEM;
    if (!err)
        err = merge_edge(req, &sealing, sealing.first);
    if (!err && sealing.last > sealing.first)
        err = merge_edge(req, &sealing, sealing.last);
    return err ? err : encode_and_write(req, &sealing);
}
