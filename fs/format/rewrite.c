#include "fs/format/rewrite.h"

#include "fs/format/edge.h"
#include "fs/format/redo.h"
#include "fs/request/crew.h"

#include <assert.h>
#include <errno.h>
#include <string.h>
#include <sys/param.h>

static_assert(MAX_IO_BYTES / BLOCK_BYTES / SLICE_BLOCKS < CREW_MAX_SLICES, "every slice has a bit");

/* A block whose old bytes a rewrite needs: to keep some of its content, or to undo a failure. */
struct edge {
    uint64_t block;
    size_t stored_length;
    uint8_t stored[MAX_STORED_BLOCK];
    uint8_t content[BLOCK_BYTES];
};

/* One backing write: adjacent blocks that get new bytes, a new length, or both. */
struct rewrite {
    struct content *content;
    const uint8_t *data;
    uint64_t offset;
    size_t length; /* 0 to change only the length of the block at `offset` */
    uint64_t old_size;
    uint64_t new_size;

    uint64_t first;
    uint64_t last;
    uint8_t *stored;
    uint64_t stored_offset;
    size_t stored_length;
    size_t edge_count;
    struct edge *edges; /* at most two: the first block, and the last one that existed */
};

static bool changes_size(const struct rewrite *rewrite)
{
    return rewrite->new_size != rewrite->old_size;
}

static bool data_covers(const struct rewrite *rewrite, uint64_t block, size_t length)
{
    uint64_t start = block * BLOCK_BYTES;

    return rewrite->data && rewrite->offset <= start &&
           start + length <= rewrite->offset + rewrite->length;
}

/* Reads and decrypts a block if the rewrite keeps some of it, or moves the end of file in it. */
static int load_edge(struct request *req, struct rewrite *rewrite, uint64_t block)
{
    const struct content *content = rewrite->content;
    const struct format *format = content->format;
    size_t old_length = block_length(rewrite->old_size, block);
    size_t kept = MIN(old_length, block_length(rewrite->new_size, block));
    bool keeps_content = kept && !data_covers(rewrite, block, kept);
    bool holds_the_end =
        changes_size(rewrite) && block == MIN(rewrite->old_size, rewrite->new_size) / BLOCK_BYTES;
    uint64_t offset = layout_block_offset(format, block);
    struct edge *edge = &rewrite->edges[rewrite->edge_count];
    struct account_scope scope;
    ssize_t got;
    int err;

    if (!keeps_content && !holds_the_end)
        return 0;
    rewrite->edge_count++;
    edge->block = block;
    edge->stored_length = layout_stored_block_size(format, old_length);
    if (holds_the_end)
        edge->stored_length =
            MIN(layout_stored_size(format, rewrite->old_size) - offset, (uint64_t)MAX_STORED_BLOCK);
    if (old_length == 0) {
        memset(edge->stored, 0, edge->stored_length);
        return 0;
    }

    scope = edge_enter_account(req, content);
    got = backing_read(req, content->file, edge->stored, edge->stored_length, offset);
    account_leave(&req->span, scope);
    if (got < 0 || (keeps_content && got != (ssize_t)edge->stored_length))
        return got < 0 ? (int)got : -EBADMSG;
    edge->stored_length = (size_t)got;
    if (!keeps_content)
        return 0;
    account_start(&req->span);
    err = layout_decode(&req->ciphers, content, block, edge->stored, old_length, edge->content);
    account_cipher(&req->span, format->cipher, 0);
    return err;
}

static const struct edge *find_edge(const struct rewrite *rewrite, uint64_t block)
{
    for (size_t i = 0; i < rewrite->edge_count; i++)
        if (rewrite->edges[i].block == block)
            return &rewrite->edges[i];
    return NULL;
}

/* The new content of a block that the data covers only in part: old bytes, zeros, then the data. */
static void merge_block(const struct rewrite *rewrite, uint64_t block, uint8_t *merged)
{
    const struct edge *edge = find_edge(rewrite, block);
    uint64_t start = block * BLOCK_BYTES;
    uint64_t from = MAX(rewrite->offset, start);
    uint64_t to = MIN(rewrite->offset + rewrite->length, start + BLOCK_BYTES);
    size_t kept = edge ? block_length(rewrite->old_size, block) : 0;

    if (kept)
        memcpy(merged, edge->content, kept);
    memset(merged + kept, 0, BLOCK_BYTES - kept);
    if (rewrite->data && from < to)
        memcpy(merged + (from - start), rewrite->data + (from - rewrite->offset), to - from);
}

/* Where a slice begins among the rewrite's stored bytes; their end for the one after the last. */
static size_t slice_start(const struct rewrite *rewrite, size_t slice)
{
    const uint64_t block = rewrite->first + slice * SLICE_BLOCKS;

    if (block > rewrite->last)
        return rewrite->stored_length;
    return layout_block_offset(rewrite->content->format, block) - rewrite->stored_offset;
}

/* Runs on any thread. */
static int encode_slice(const void *context, struct cipher_state *ciphers, size_t slice)
{
    const struct rewrite *rewrite = context;
    const struct content *content = rewrite->content;
    const uint64_t first = rewrite->first + slice * SLICE_BLOCKS;
    const uint64_t last = MIN(first + SLICE_BLOCKS - 1, rewrite->last);
    size_t done = slice_start(rewrite, slice);
    uint8_t merged[BLOCK_BYTES];
    int err = 0;

    for (uint64_t block = first; !err && block <= last; block++) {
        size_t length = block_length(rewrite->new_size, block);
        const uint8_t *from = merged;

        if (length == 0)
            break;
        if (data_covers(rewrite, block, length))
            from = rewrite->data + (block * BLOCK_BYTES - rewrite->offset);
        else
            merge_block(rewrite, block, merged);
        err = content->format->layout->encode(ciphers, content->key, block, from, length,
                                              rewrite->stored + done);
        done += layout_stored_block_size(content->format, length);
    }
    memset(rewrite->stored + done, 0, slice_start(rewrite, slice + 1) - done);
    return err;
}

/* Returns how many of the stored bytes are ready: at least `bytes`. */
static ssize_t await_encoded(struct request *req, const struct rewrite *rewrite,
                             struct crew_job *job, size_t bytes)
{
    size_t slices = 1;
    int ready;

    while (slice_start(rewrite, slices) < bytes)
        slices++;
    account_start(&req->span);
    ready = crew_await(job, slices);
    account_cipher(&req->span, rewrite->content->format->cipher, 0);
    return ready < 0 ? ready : (ssize_t)slice_start(rewrite, (size_t)ready);
}

/* Mends a block that a failed write left half old and half new, and whose old form is gone. */
static int mend_torn_block(struct request *req, const struct rewrite *rewrite, uint64_t block,
                           uint64_t torn_at)
{
    const struct content *content = rewrite->content;
    uint64_t start = layout_block_offset(content->format, block);
    size_t rest = start + layout_span(content->format, rewrite->old_size, block, block) - torn_at;

    return edge_mend(req, content, start, torn_at,
                     rewrite->stored + (torn_at - rewrite->stored_offset), rest);
}

/* After a failure: restores the size, and leaves each block wholly old or wholly new, if it can. */
static bool undo(struct request *req, const struct rewrite *rewrite, size_t written)
{
    const struct content *content = rewrite->content;
    const struct format *format = content->format;
    uint64_t stopped_at = rewrite->stored_offset + written;
    uint64_t torn = layout_block_at(format, stopped_at);
    int failed = 0;

    if (rewrite->new_size > rewrite->old_size)
        failed |=
            backing_truncate(req, content->file->fd, layout_stored_size(format, rewrite->old_size));
    for (size_t i = 0; i < rewrite->edge_count; i++) {
        const struct edge *edge = &rewrite->edges[i];
        uint64_t start = layout_block_offset(format, edge->block);

        if (start < stopped_at)
            failed |= backing_write(req, content->file, edge->stored,
                                    MIN(edge->stored_length, stopped_at - start), start, NULL);
    }
    if (written < rewrite->stored_length && stopped_at != layout_block_offset(format, torn) &&
        block_length(MIN(rewrite->old_size, rewrite->new_size), torn) && !find_edge(rewrite, torn))
        failed |= mend_torn_block(req, rewrite, torn, stopped_at);
    return !failed;
}

/* A write within one page happens whole or not at all. */
static bool could_tear(const struct rewrite *rewrite)
{
    if (!rewrite->content->format->can_tear || rewrite->stored_length == 0)
        return false;
    return rewrite->new_size < rewrite->old_size ||
           rewrite->stored_offset % BLOCK_BYTES + rewrite->stored_length > BLOCK_BYTES;
}

/* How many of the stored bytes a redo record has to hold. */
static size_t endangered_bytes(const struct rewrite *rewrite)
{
    uint64_t old_blocks = layout_blocks_spanning(rewrite->content->format, rewrite->old_size);
    uint64_t existing = MIN(old_blocks, rewrite->last + 1) - MIN(old_blocks, rewrite->first);

    return could_tear(rewrite) ? MIN(existing * MAX_STORED_BLOCK, rewrite->stored_length) : 0;
}

static struct redo_record *protect(struct request *req, const struct rewrite *rewrite)
{
    const struct redo_write write = {
        .first_block = rewrite->first,
        .stored = rewrite->stored,
        .length = rewrite->stored_length,
        .replacing = endangered_bytes(rewrite),
    };

    return could_tear(rewrite) ? redo_begin(req, rewrite->content, &write) : NULL;
}

/* Writes the first `ready` bytes, and the others as they become so. */
static int write_slices(struct request *req, const struct rewrite *rewrite, struct crew_job *job,
                        ssize_t ready, size_t *written)
{
    for (*written = 0; ready >= 0; ready = await_encoded(req, rewrite, job, *written + 1)) {
        size_t piece;
        int err =
            backing_write(req, rewrite->content->file, rewrite->stored + *written,
                          (size_t)ready - *written, rewrite->stored_offset + *written, &piece);

        *written += piece;
        if (err || *written == rewrite->stored_length)
            return err;
    }
    return (int)ready;
}

static int write_protected(struct request *req, const struct rewrite *rewrite, struct crew_job *job)
{
    struct content *content = rewrite->content;
    /* With O_DIRECT each piece would be a transfer of its own, and wait for the device. */
    const bool is_piecewise = job->helpers && content->file->direct_fd < 0;
    const ssize_t ready = await_encoded(
        req, rewrite, job, is_piecewise ? endangered_bytes(rewrite) : rewrite->stored_length);
    struct redo_record *record;
    size_t written;
    int err;

    if (ready < 0)
        return (int)ready;
    record = protect(req, rewrite);
    err = write_slices(req, rewrite, job, ready, &written);
    if (!err && rewrite->new_size < rewrite->old_size)
        err = backing_truncate(req, content->file->fd,
                               rewrite->stored_offset + rewrite->stored_length);
    if (!err && changes_size(rewrite))
        content->size = rewrite->new_size;
    if (err && !undo(req, rewrite, written))
        redo_keep(req, content->redo, record);
    else
        redo_end(content->redo, record);
    return err;
}

static int encode_and_write(struct request *req, const struct rewrite *rewrite)
{
    const struct format *format = rewrite->content->format;
    struct crew_job job = {.req = req,
                           .crew = format_is_encrypted(format) ? req->crew : NULL,
                           .work = encode_slice,
                           .context = rewrite,
                           .slices = (rewrite->last - rewrite->first) / SLICE_BLOCKS + 1};
    int err;

    account_start(&req->span);
    crew_begin(&job);
    account_cipher(&req->span, format->cipher, rewrite->length);
    err = write_protected(req, rewrite, &job);
    crew_end(&job);
    return err;
}

int rewrite_blocks(struct request *req, struct content *content, const uint8_t *data, size_t length,
                   uint64_t offset, uint64_t old_size, uint64_t new_size)
{
    const struct format *format = content->format;
    uint8_t *buffer = scratch(req, SCRATCH_STORED);
    struct edge edges[2];
    struct rewrite rewrite = {
        .content = content,
        .data = data,
        .offset = offset,
        .length = length,
        .old_size = old_size,
        .new_size = new_size,
        .first = offset / BLOCK_BYTES,
        .last = (offset + MAX(length, 1U) - 1) / BLOCK_BYTES,
        .edges = edges,
    };
    uint64_t last_existing = MIN(rewrite.last, old_size / BLOCK_BYTES);
    int err;

    if (!buffer)
        return -ENOMEM;
    /* A whole page is skipped for the redo header, to keep the blocks aligned for O_DIRECT. */
    rewrite.stored = buffer + IO_ALIGNMENT;
    rewrite.stored_offset = layout_block_offset(format, rewrite.first);
    rewrite.stored_length = changes_size(&rewrite)
                                ? layout_stored_size(format, new_size) - rewrite.stored_offset
                                : layout_span(format, new_size, rewrite.first, rewrite.last);

    err = load_edge(req, &rewrite, rewrite.first);
    if (!err && last_existing > rewrite.first)
        err = load_edge(req, &rewrite, last_existing);
    return err ? err : encode_and_write(req, &rewrite);
}
