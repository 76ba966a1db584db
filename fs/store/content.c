#include "fs/store/content.h"

#include "crypto/secret.h"
#include "fs/backing/calls.h"
#include "fs/store/blocks.h"
#include "prof/span.h"

#include <errno.h>

static bool is_plain(const struct content *content)
{
    return content->header.format == FORMAT_PLAIN;
}

int head_read(struct head *head, const struct source *source, int open_fd)
{
    struct backing_file file = buffered_file(open_fd);
    ssize_t size;

    *head = (struct head){.header.format = FORMAT_PLAIN};
    if (!source->keyed)
        return 0;
    size = backing_read(&file, head->bytes, HEADER_BYTES, 0);
    if (size < 0)
        return (int)size;
    head->header = header_parse(head->bytes, (size_t)size, &source->id);
    return 0;
}

int content_attach(struct content *content, const struct source *source,
                   const struct backing_file *file, const struct head *head)
{
    struct backing_stat attr;
    uint64_t started;
    int err;

    *content = (struct content){.file = file, .header = head->header};
    if (is_plain(content))
        return 0;
    if (head->header.format >= FORMAT_CONVERTING)
        return -EBADMSG;
    err = backing_stat(file->fd, "", &attr);
    if (err)
        return err;
    if (!layout_is_possible(head->header.format, (uint64_t)attr.st.st_size))
        return -EBADMSG;
    content->size = layout_content_size(head->header.format, (uint64_t)attr.st.st_size);
    if (!format_is_encrypted(head->header.format))
        return 0;
    if (!source->master)
        return -ENOKEY;

    started = prof_enter();
    err = header_unlock(head->bytes, source->master, &content->key);
    prof_leave(PROF_CRYPTO, started);
    return err;
}

int content_create(struct content *content, const struct source *source,
                   const struct backing_file *file, enum format format)
{
    uint8_t stored[BLOCK_BYTES] = {0};
    uint64_t started = prof_enter();
    int err;

    *content = (struct content){.file = file, .header.format = format};
    if (is_plain(content))
        return 0;
    err = random_bytes(&content->header.file, ID_BYTES);
    if (!err)
        err = header_build(stored, &content->header, &source->id, source->master, &content->key);
    if (format_is_encrypted(format))
        prof_leave(PROF_CRYPTO, started);
    return err ? err : backing_write(file, stored, layout_stored_size(format, 0), 0, NULL);
}

void content_release(struct content *content)
{
    if (content->redo && content->header.format == FORMAT_GCM)
        redo_forget(content->redo, &content->header.file);
    file_key_free(content->key);
    content->key = NULL;
}

int64_t content_size(const struct content *content)
{
    struct backing_stat attr;
    int err;

    if (!is_plain(content))
        return (int64_t)content->size;
    err = backing_stat(content->file->fd, "", &attr);
    return err ? err : attr.st.st_size;
}

ssize_t content_read(const struct content *content, void *into, size_t length, uint64_t offset)
{
    if (is_plain(content))
        return backing_read(content->file, into, length, offset);
    return blocks_read(content, into, length, offset);
}

ssize_t content_write(struct content *content, const void *from, size_t length, uint64_t offset)
{
    size_t written = length;
    int err;

    if (length == 0)
        return 0;
    if (!is_plain(content)) {
        err = blocks_write(content, from, length, offset);
        return err ? err : (ssize_t)length;
    }
    /* What did reach a plain file is reported as a short write, or the kernel's size would lag. */
    err = backing_write(content->file, from, length, offset, &written);
    return err && (written == 0 || written == length) ? err : (ssize_t)written;
}

int content_resize(struct content *content, uint64_t size)
{
    if (is_plain(content))
        return backing_truncate(content->file->fd, size);
    return blocks_resize(content, size);
}

int content_allocate(struct content *content, int mode, uint64_t offset, uint64_t length)
{
    if (mode & ~(FALLOC_FL_KEEP_SIZE | FALLOC_FL_PUNCH_HOLE | FALLOC_FL_ZERO_RANGE))
        return -EOPNOTSUPP;
    if (is_plain(content))
        return backing_fallocate(content->file->fd, mode, offset, length);
    return holes_allocate(content, mode, offset, length);
}

int64_t content_seek(const struct content *content, uint64_t offset, int whence)
{
    if (is_plain(content))
        return backing_seek(content->file->fd, (int64_t)offset, whence);
    return holes_seek(content, offset, whence);
}
