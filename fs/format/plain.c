/*
 * The two formats of plaintext. In the plain one, the backing file is the content. The verbatim one
 * is for content that would pass for a header, and puts a page with a real header before it.
 */
#include "fs/format/format.h"

#include <sys/param.h>

static uint64_t stored_size(const struct format *format, uint64_t size)
{
    return size + (format->is_bare ? 0 : BLOCK_BYTES);
}

static uint64_t content_size(const struct format *format, uint64_t size)
{
    return size - MIN(size, stored_size(format, 0));
}

/* Where a byte of the content lies in the backing file. */
static uint64_t stored_at(const struct content *content, uint64_t offset)
{
    return stored_size(content->format, offset);
}

/* With O_DIRECT, a write reads and writes back the rest of its first and last page. */
static struct range reach(const struct content *content, uint64_t offset, uint64_t length)
{
    return blocks_touched(offset, length, IO_ALIGNMENT);
}

static ssize_t read_plain(struct request *req, const struct content *content, void *into,
                          size_t length, uint64_t offset)
{
    return backing_read(req, content->file, into, length, stored_at(content, offset));
}

/* What did reach the file is reported as a short write, or the kernel's size would lag. */
static ssize_t write_plain(struct request *req, struct content *content, const void *from,
                           size_t length, uint64_t offset)
{
    size_t written;
    int err = backing_write(req, content->file, from, length, stored_at(content, offset), &written);

    return err && (written == 0 || written == length) ? err : (ssize_t)written;
}

static int resize(struct request *req, struct content *content, uint64_t size)
{
    return backing_truncate(req, content->file->fd, stored_at(content, size));
}

static int allocate(struct request *req, struct content *content, int mode, uint64_t offset,
                    uint64_t length)
{
    return backing_fallocate(req, content->file->fd, mode, stored_at(content, offset), length);
}

static int64_t seek(struct request *req, const struct content *content, uint64_t offset, int whence)
{
    const int64_t found =
        backing_seek(req, content->file->fd, (int64_t)stored_at(content, offset), whence);

    return found < 0 ? found : (int64_t)content_size(content->format, (uint64_t)found);
}

#define PLAINTEXT_MEMBERS                                                                          \
    .name = "none", .is_plaintext = true, .stored_size = stored_size,                              \
    .content_size = content_size, .reach = reach, .read = read_plain, .write = write_plain,        \
    .resize = resize, .allocate = allocate, .seek = seek

const struct format plain_format = {.kind = HEADER_NONE, .is_bare = true, PLAINTEXT_MEMBERS};
const struct format verbatim_format = {.kind = HEADER_VERBATIM, PLAINTEXT_MEMBERS};
