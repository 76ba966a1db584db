/* The plain format: the backing file is the content, with no header. */
#include "fs/format/format.h"

static uint64_t same_size(const struct format *format, uint64_t size)
{
    return size;
}

/* With O_DIRECT, a write reads and writes back the rest of its first and last page. */
static struct range reach(const struct content *content, uint64_t offset, uint64_t length,
                          bool is_direct)
{
    return blocks_touched(offset, length, IO_ALIGNMENT);
}

static ssize_t read_plain(struct request *req, const struct content *content, void *into,
                          size_t length, uint64_t offset)
{
    return backing_read(req, content->file, into, length, offset);
}

/* What did reach the file is reported as a short write, or the kernel's size would lag. */
static ssize_t write_plain(struct request *req, struct content *content, const void *from,
                           size_t length, uint64_t offset)
{
    size_t written;
    int err = backing_write(req, content->file, from, length, offset, &written);

    return err && (written == 0 || written == length) ? err : (ssize_t)written;
}

static int resize(struct request *req, struct content *content, uint64_t size)
{
    return backing_truncate(req, content->file->fd, size);
}

static int allocate(struct request *req, struct content *content, int mode, uint64_t offset,
                    uint64_t length)
{
    return backing_fallocate(req, content->file->fd, mode, offset, length);
}

static int64_t seek(struct request *req, const struct content *content, uint64_t offset, int whence)
{
    return backing_seek(req, content->file->fd, (int64_t)offset, whence);
}

const struct format plain_format = {
    .name = "none",
    .kind = HEADER_NONE,
    .is_plaintext = true,
    .is_bare = true,
    .stored_size = same_size,
    .content_size = same_size,
    .reach = reach,
    .read = read_plain,
    .write = write_plain,
    .resize = resize,
    .allocate = allocate,
    .seek = seek,
};
