/* Reading and writing a plain file while a trial rehearses an encrypted format beside it. */
#include "fs/store/file.h"

#include "fs/format/rehearsal.h"

#include <sys/param.h>

ssize_t file_read_rehearsing(struct request *req, struct file *file, uint8_t *into, size_t length,
                             uint64_t offset)
{
    const bool is_plain = file_format(file)->is_bare;
    const size_t surplus = is_plain ? rehearsal_read_surplus(req->rehearsal, length, offset) : 0;
    ssize_t got = file_read(req, file, into, length + surplus, offset);

    /* The caller must not get the error of a page that it did not ask for. */
    if (got < 0 && surplus)
        got = file_read(req, file, into, length, offset);
    got = MIN(got, (ssize_t)length);
    if (is_plain && got > 0)
        rehearse_decryption(req, &file->rehearsed_pages, into, (size_t)got, offset);
    return got;
}

/* A descriptor of its own, through which nothing can be written and no access time moves. */
static int rehearsal_reader(struct request *req, struct file *file)
{
    int fd;

    pthread_mutex_lock(&file->attr_lock);
    if (file->rehearsal_fd < 0)
        file->rehearsal_fd = backing_peek(req, file->target.fd, file->store->direct ? O_DIRECT : 0);
    fd = file->rehearsal_fd;
    pthread_mutex_unlock(&file->attr_lock);
    return fd;
}

ssize_t file_write_rehearsing(struct request *req, struct file *file, const void *from,
                              size_t length, uint64_t offset)
{
    struct rehearsed_write write = {
        .recent = &file->rehearsed_pages, .data = from, .length = length, .offset = offset};
    struct backing_file reader = NO_BACKING_FILE;
    struct backing_stat attr;
    ssize_t written;

    if (!file_format(file)->is_bare || file_stat(req, file, &attr) != 0)
        return file_write(req, file, from, length, offset);
    write.file_size = (uint64_t)attr.st.st_size;
    if (rehearsal_reads_to_write(req->rehearsal, &write))
        reader.fd = rehearsal_reader(req, file);
    reader.direct_fd = file->store->direct ? reader.fd : -1;
    rehearse_write_begin(req, &write, reader.fd >= 0 ? &reader : NULL, file->store->direct);
    written = file_write(req, file, from, length, offset);
    rehearse_write_end(req, &write);
    return written;
}
