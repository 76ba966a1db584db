#include "fs/store/scan.h"

#include "fs/util/scratch.h"

#include <errno.h>
#include <sys/param.h>
#include <unistd.h>

struct scan {
    struct file *file;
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

static struct piece read_piece(const struct scan *scan, uint64_t offset, uint64_t length)
{
    ssize_t got = file_read(scan->file, scan->buffer, length, offset);

    if (got == (ssize_t)length)
        return (struct piece){offset, length, scan->buffer, 0};
    return (struct piece){offset, length, NULL, got < 0 ? (int)got : -EIO};
}

static int scan_data(struct scan *scan, uint64_t offset, uint64_t length)
{
    struct piece whole = read_piece(scan, offset, length);
    int result = 0;

    if (!whole.error)
        return report(scan, whole);
    for (uint64_t at = 0; !result && at < length; at += BLOCK_BYTES)
        result =
            report(scan, read_piece(scan, offset + at, MIN(length - at, (uint64_t)BLOCK_BYTES)));
    return result;
}

int file_scan(struct file *file, piece_visitor *visit, void *context)
{
    struct scan scan = {file, scratch(SCRATCH_CONTENT), visit, context, {0}};
    struct backing_stat attr;
    int result = scan.buffer ? file_stat(file, &attr) : -ENOMEM;
    const uint64_t size = result ? 0 : (uint64_t)attr.st.st_size;

    /* The visitor is told of damage, so the log need not be. */
    file->damage_logged = true;
    for (uint64_t at = 0, length; !result && at < size; at += length) {
        int64_t data = file_seek(file, at, SEEK_DATA);

        if (data == -ENXIO || data > (int64_t)at) {
            length = (data < 0 ? size : MIN((uint64_t)data, size)) - at;
            result = report(&scan, (struct piece){.offset = at, .length = length});
        } else {
            length = MIN(size - at, MAX_IO_BYTES);
            result = scan_data(&scan, at, length);
        }
    }
    return result ? result : report_failed(&scan);
}
