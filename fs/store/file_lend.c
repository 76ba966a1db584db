/* Lending a plain file to someone who reads and writes it without our locks. */
#include "fs/store/file.h"

#include "base/log.h"

#include <errno.h>
#include <string.h>

int file_lend(struct file *file)
{
    int fd = -EBUSY;

    pthread_mutex_lock(&file->attr_lock);
    if (file->content.header.format == FORMAT_PLAIN && !file->staged && !file->conversions)
        fd = backing_reopen(file->target.fd, file->access);
    file->is_lent = fd >= 0;
    pthread_mutex_unlock(&file->attr_lock);
    return fd;
}

void file_take_back(struct file *file)
{
    const struct source *source = &file->store->source;
    uint8_t head[HEADER_BYTES];
    char path[PATH_MAX];
    ssize_t size;
    int err;

    file->is_lent = false;
    if (!source->keyed || file->access != O_RDWR)
        return;
    size = file_read(file, head, sizeof(head), 0);
    err = size < 0 ? (int)size : 0;
    if (!err && header_is_claimed(head, (size_t)size, &source->id))
        err = file_wrap(file);
    if (err) {
        backing_path(file->target.fd, path);
        log_line(LOG_ERR, "%s: may be taken for an encrypted file: %s", path, strerror(-err));
    }
}
