/* Reads a whole file and goes on past damage: for checking and for rescue. */
#include "fs/format/format.h"

#include <errno.h>
#include <sys/param.h>
#include <unistd.h>

struct scan {
    const struct content *content;
    uint8_t *buffer;
    piece_visitor *visit;
    void *context;
    struct piece failed; /* not yet reported, because it may go on */
};

static int report_failed(struct scan *scan)
{
    struct piece failed = scan->failed;

    scan->failed = (struct piece){0};
    return failed.length ? scan->visit(scan->context, &failed) : 0;
}

static int report(struct scan *scan, struct piece piece)
{
    int result = piece.error == scan->failed.error ? 0 : report_failed(scan);

    if (result || !piece.error)
        return result ? result : scan->visit(scan->context, &piece);
    if (scan->failed.length)
        scan->failed.length += piece.length;
    else
        scan->failed = piece;
    return 0;
}

static struct piece read_piece(struct request *req, const struct scan *scan, uint64_t offset,
                               uint64_t length)
{
    ssize_t got = scan->content->format->read(req, scan->content, scan->buffer, length, offset);

    if (got == (ssize_t)length)
        return (struct piece){offset, length, scan->buffer, 0};
    return (struct piece){offset, length, NULL, got < 0 ? (int)got : -EIO};
}

static int scan_data(struct request *req, struct scan *scan, uint64_t offset, uint64_t length)
{
    struct piece whole = read_piece(req, scan, offset, length);
    int result = 0;

    if (!whole.error)
        return report(scan, whole);
    /* The reach of a write of one byte is that byte's block. */
    for (uint64_t at = offset, end; !result && at < offset + length; at = end) {
        end = MIN(scan->content->format->reach(scan->content, at, 1).last, offset + length - 1) + 1;
        result = report(scan, read_piece(req, scan, at, end - at));
    }
    return result;
}

/* If the source cannot say where the next hole is, all the rest is read. */
static uint64_t end_of_data(struct request *req, const struct content *content, uint64_t offset,
                            uint64_t size)
{
    const int64_t hole = content->format->seek(req, content, offset, SEEK_HOLE);

    return hole > (int64_t)offset ? MIN((uint64_t)hole, size) : size;
}

int content_scan(struct request *req, const struct content *content, piece_visitor *visit,
                 void *context)
{
    const struct format *format = content->format;
    struct scan scan = {content, scratch(req, SCRATCH_CONTENT), visit, context, {0}};
    struct backing_stat attr;
    int result = scan.buffer ? backing_stat(req, content->file->fd, "", &attr) : -ENOMEM;
    const uint64_t size = result ? 0 : format->content_size(format, (uint64_t)attr.st.st_size);

    for (uint64_t at = 0, data_end = 0, length; !result && at < size; at += length) {
        const int64_t data =
            at < data_end ? (int64_t)at : format->seek(req, content, at, SEEK_DATA);

        if (data == -ENXIO || data > (int64_t)at) {
            length = (data < 0 ? size : MIN((uint64_t)data, size)) - at;
            result = report(&scan, (struct piece){.offset = at, .length = length});
        } else {
            if (at >= data_end)
                data_end = end_of_data(req, content, at, size);
            length = MIN(data_end - at, MAX_IO_BYTES);
            result = scan_data(req, &scan, at, length);
        }
    }
    return result ? result : report_failed(&scan);
}
