#include "fs/store/settle.h"

#include "base/clock.h"
#include "crypto/bytes.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

/* Where the next data is from `offset` on, or else the end. */
static int64_t next_data(struct request *req, int open_fd, int64_t offset)
{
    const int64_t data = backing_seek(req, open_fd, offset, SEEK_DATA);

    return data == -ENXIO ? backing_seek(req, open_fd, 0, SEEK_END) : data;
}

/* 1 if the file has just the bytes of the image, 0 if not, or an errno. */
static int equals_image(struct request *req, const struct staged *staged,
                        const struct backing_file *target)
{
    uint8_t *found = scratch(req, SCRATCH_STORED), *wanted = scratch(req, SCRATCH_STAGING);

    for (int64_t at = 0; found && wanted;) {
        const ssize_t got = backing_read(req, target, found, MAX_IO_BYTES, (uint64_t)at);
        const ssize_t size = backing_read(req, &staged->image, wanted, MAX_IO_BYTES, (uint64_t)at);
        int64_t in_image;

        if (got < 0 || size < 0)
            return (int)MIN(got, size);
        if (got != size || memcmp(found, wanted, (size_t)size) != 0)
            return 0;
        if (size < (ssize_t)MAX_IO_BYTES)
            return 1;
        in_image = next_data(req, staged->image.fd, at + size);
        at = next_data(req, target->fd, at + size);
        at = MIN(at, in_image);
        if (at < 0)
            return (int)at;
    }
    return -ENOMEM;
}

/*
 * For a file without a marker. Its attributes are still to be put back only if the last thing that
 * happened to it was the conversion's own write. A note that outlived that must undo nothing.
 */
static int restore_if_untouched(struct request *req, const struct staged *staged,
                                const struct backing_file *target, const struct stat *attr)
{
    const int is_untouched = timespec_ns(attr->st_mtim) == timespec_ns(attr->st_ctim)
                                 ? equals_image(req, staged, target)
                                 : 0;

    return is_untouched > 0 ? note_restore(req, &staged->note, target->fd) : is_untouched;
}

/*
 * A file that is shorter than the marker, before or after, changes its length along with its first
 * bytes. Whether `found` is what a power cut leaves if it keeps just one of the two changes.
 */
static bool is_half_marked(struct request *req, const struct staged *staged, const uint8_t *found,
                           size_t size, const uint8_t *marker)
{
    const int64_t new_length = backing_seek(req, staged->image.fd, 0, SEEK_END);
    const uint64_t shorter = MIN(staged->note.length, (uint64_t)new_length);

    if (size == HEADER_BYTES && shorter < size && is_all_zero(found + shorter, size - shorter))
        return true;
    return size > 0 && size <= HEADER_BYTES && memcmp(found, marker, size) == 0;
}

static int settle(struct request *req, struct staged *staged, const struct backing_file *target,
                  const struct stat *attr)
{
    uint8_t found[HEADER_BYTES + 1], marker[HEADER_BYTES];
    const ssize_t size = backing_read(req, target, found, sizeof(found), 0);
    int err = size < 0 ? (int)size : staging_build_marker(staged, marker);
    struct header header;

    if (err)
        return err;
    header = header_parse(found, (size_t)MIN(size, HEADER_BYTES), &staged->source->id);
    if ((header.kind == HEADER_CONVERTING && memcmp(&header.file, &staged->id, ID_BYTES) == 0) ||
        is_half_marked(req, staged, found, (size_t)size, marker))
        return staging_install(req, staged, target);
    /* A header too damaged to tell may be the marker, and the image the only copy. */
    if (header.kind == HEADER_DAMAGED)
        return -EBADMSG;
    staging_pick_unseen_mtime(req, staged, target->fd);
    err = restore_if_untouched(req, staged, target, attr);
    /* After a kill, the marker may be gone from the page cache only, and still need its image. */
    return err ? err : backing_sync(req, target->fd, false);
}

int settle_conversion(struct request *req, struct staged *staged, int fd)
{
    struct backing_file target;
    struct backing_stat attr;
    int err = backing_stat(req, fd, "", &attr);

    if (err)
        return err;
    /* Nobody's note may lead us to a file that they could not have changed themselves. */
    if (!staged->note.is_trusted && !staging_is_written_by(req, staged, attr.st.st_uid))
        return -EPERM;
    target = buffered_file(backing_reopen(req, fd, O_RDWR));
    err = target.fd < 0 ? target.fd : settle(req, staged, &target, &attr.st);
    backing_file_close(req, &target);
    return err;
}
