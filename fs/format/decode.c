/* Reads content that is stored in blocks, of either format version. */
#include "fs/backing/pieces.h"
#include "fs/format/blocks.h"
#include "fs/request/helpers.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>

/* One read, which is decoded in chunks of CHUNK_BLOCKS. */
struct decoding {
    const struct content *content;
    uint64_t size; /* of the content, when the read began */
    uint8_t *into;
    uint64_t offset;
    uint64_t end;
    uint64_t first; /* block */
    uint64_t last;
    uint8_t *stored;
    uint64_t stored_offset;
    size_t stored_length;
};

/* `start` is the block's. Where only a part is wanted, a write to that part is likely to follow. */
static int decode_block(const struct decoding *decoding, struct cipher_state *ciphers,
                        uint64_t block, uint64_t start, size_t length)
{
    const struct content *content = decoding->content;
    const uint8_t *stored =
        decoding->stored + (layout_block_offset(content->format, block) - decoding->stored_offset);
    const uint64_t from = MAX(start, decoding->offset), to = MIN(start + length, decoding->end);
    uint8_t *into = decoding->into + (from - decoding->offset);
    uint8_t whole[BLOCK_BYTES];
    int err;

    if (to - from == length)
        return layout_decode(ciphers, content, block, stored, length, into);
    err = layout_decode(ciphers, content, block, stored, length, whole);
    if (err)
        return err;
    memcpy(into, whole + (from - start), to - from);
    if (start + length < decoding->size)
        recent_pages_keep_read(&content->recent, block, whole);
    return 0;
}

/* Runs on any thread. */
static int decode_chunk(const void *context, struct cipher_state *ciphers, size_t chunk)
{
    const struct decoding *decoding = context;
    const struct format *format = decoding->content->format;
    const uint64_t first = decoding->first + chunk * CHUNK_BLOCKS;
    uint64_t start = layout_block_start(format, first);
    int err = 0;

    for (uint64_t block = first; !err && block < MIN(first + CHUNK_BLOCKS, decoding->last + 1);
         block++) {
        const size_t length = layout_encoded_length(format, decoding->size, block);

        err = decode_block(decoding, ciphers, block, start, length);
        start += length;
    }
    return err;
}

static size_t chunks_of(const struct decoding *decoding)
{
    return (decoding->last - decoding->first) / CHUNK_BLOCKS + 1;
}

/* The last chunk accounts for all of the content. */
static int decode_chunks(struct request *req, const struct decoding *decoding, size_t from,
                         size_t to)
{
    struct parallel_job job = {.req = req,
                               .pool = req->pool,
                               .work = decode_chunk,
                               .context = decoding,
                               .chunks = to,
                               .claimed = from,
                               .finished = (1U << from) - 1};
    int finished;

    account_start(&req->span);
    job_begin(&job);
    finished = job_await(&job, to);
    job_end(&job);
    account_cipher(&req->span, decoding->content->format->cipher,
                   to == chunks_of(decoding) ? decoding->end - decoding->offset : 0);
    return MIN(finished, 0);
}

/* Each piece is decrypted while the device reads the next. The blocks are pages. */
static int read_in_pieces(struct request *req, const struct decoding *decoding)
{
    const size_t chunks = chunks_of(decoding);
    struct pieces pieces = {.file = decoding->content->file,
                            .buffer = decoding->stored,
                            .offset = decoding->stored_offset};
    int err = 0;

    for (size_t piece = 1; piece <= MAX_PIECES; piece++)
        pieces_start(
            req, &pieces, TRANSFER_READ,
            MIN(chunks * piece / MAX_PIECES * CHUNK_BLOCKS * BLOCK_BYTES, decoding->stored_length));
    for (size_t piece = 0; piece < MAX_PIECES; piece++) {
        size_t end;
        const int result = pieces_finish(req, &pieces, &end);

        if (!err)
            err = result ? result
                         : decode_chunks(req, decoding, chunks * piece / MAX_PIECES,
                                         chunks * (piece + 1) / MAX_PIECES);
    }
    return err;
}

static int read_at_once(struct request *req, const struct decoding *decoding)
{
    const ssize_t got = backing_read(req, decoding->content->file, decoding->stored,
                                     decoding->stored_length, decoding->stored_offset);

    if (got != (ssize_t)decoding->stored_length)
        return got < 0 ? (int)got : -EBADMSG;
    return decode_chunks(req, decoding, 0, chunks_of(decoding));
}

/* The range is not empty, and ends within the content. */
static struct decoding plan(const struct content *content, uint64_t size, uint64_t offset,
                            uint64_t end)
{
    const struct format *format = content->format;
    const uint64_t first = layout_block_of(format, offset), last = layout_block_of(format, end - 1);
    const uint64_t first_offset = layout_block_offset(format, first);
    /* With the header that shares page 0, whole pages are read, and O_DIRECT needs no copy. */
    const size_t lead = format->layout->is_paged ? first_offset % BLOCK_BYTES : 0;

    return (struct decoding){.content = content,
                             .size = size,
                             .offset = offset,
                             .end = end,
                             .first = first,
                             .last = last,
                             .stored_offset = first_offset - lead,
                             .stored_length = lead + layout_span(format, size, first, last)};
}

ssize_t blocks_read(struct request *req, const struct content *content, void *into, size_t length,
                    uint64_t offset)
{
    const uint64_t size = content->size;
    struct decoding decoding;
    int err;

    if (offset >= size || length == 0)
        return 0;
    length = MIN(length, size - offset);
    decoding = plan(content, size, offset, offset + length);
    decoding.into = into;
    decoding.stored = scratch(req, SCRATCH_STORED);
    if (!decoding.stored)
        return -ENOMEM;
    err = content->format->layout->is_paged &&
                  pieces_pay(req, content->file, decoding.stored_length, decoding.stored_offset)
              ? read_in_pieces(req, &decoding)
              : read_at_once(req, &decoding);
    return err ? err : (ssize_t)length;
}
