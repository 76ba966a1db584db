/* Requests on open files. */
#include "fs/control/control.h"
#include "fs/mount/loop.h"
#include "fs/ops/ops.h"
#include "fs/util/scratch.h"

#include <errno.h>
#include <sys/param.h>

static struct file *file_of(const struct fuse_file_info *info)
{
    return address_of(info->fh);
}

static bool is_writable(const struct fuse_file_info *info)
{
    return (info->flags & O_ACCMODE) != O_RDONLY;
}

void prepare_handle(const struct mount *mount, struct file *file, struct fuse_file_info *info)
{
    info->fh = (uintptr_t)file;
    info->direct_io = mount->options.cache == CACHE_NONE;
    /* The kernel drops its pages by itself when it sees a new size or modification time. */
    info->keep_cache = !info->direct_io;
    info->noflush = !is_writable(info);
}

void op_open(fuse_req_t req, fuse_ino_t ino, struct fuse_file_info *info)
{
    struct mount *mount = mount_of(req);
    struct node *node = node_of(mount, ino);
    struct file *file;
    int err;

    if (!node) {
        control_open(req, ino, info);
        return;
    }
    err = node_open(&mount->nodes, node, is_writable(info), &file);
    if (err) {
        reply_status(req, err);
        return;
    }
    prepare_handle(mount, file, info);
    if (REPLY(fuse_reply_open(req, info)) != 0)
        node_close(&mount->nodes, node);
}

void op_release(fuse_req_t req, fuse_ino_t ino, struct fuse_file_info *info)
{
    struct mount *mount = mount_of(req);

    if (is_control(ino))
        control_release(info);
    else
        node_close(&mount->nodes, node_of(mount, ino));
    reply_status(req, 0);
}

void op_read(fuse_req_t req, fuse_ino_t ino, size_t size, off_t offset, struct fuse_file_info *info)
{
    uint8_t *buffer = scratch(SCRATCH_CONTENT);
    ssize_t got = buffer ? -EINVAL : -ENOMEM;

    if (is_control(ino)) {
        control_read(req, size, offset, info);
        return;
    }
    if (buffer && size <= MAX_IO_BYTES)
        got = file_read(file_of(info), buffer, size, (uint64_t)offset);
    prof_span.bytes = (uint64_t)MAX(got, 0);
    reply_data(req, buffer, got);
}

/* With cache=none the kernel leaves this to us, and the source would spare a root daemon's writes.
 */
static int drop_set_id(struct mount *mount, fuse_ino_t ino)
{
    struct backing_stat attr;
    struct held target;
    int err = hold(mount, ino, &target);

    if (!err)
        err = backing_stat(target.fd, "", &attr);
    if (!err) {
        mode_t dropped = S_ISUID | (attr.st.st_mode & S_IXGRP ? S_ISGID : 0);

        if (attr.st.st_mode & dropped)
            err = backing_chmod(target.fd, attr.st.st_mode & ~dropped);
        fuse_lowlevel_notify_inval_inode(mount->session, ino, -1, 0);
    }
    release(mount, &target);
    /* A daemon that may not change the mode has no privilege for the source to spare. */
    return err == -EPERM ? 0 : err;
}

/*
 * The kernel appends at the size that it has cached. If a plain file has grown below us since,
 * that would overwrite the new bytes.
 */
static int64_t write_offset(const struct mount *mount, const struct node *node, off_t offset,
                            const struct fuse_file_info *info)
{
    struct backing_stat attr;
    int err;

    if (!(info->flags & O_APPEND) || info->writepage || mount->options.cache == CACHE_WRITEBACK ||
        (uint64_t)offset != node->reported_size || file_format(file_of(info)) != FORMAT_PLAIN)
        return offset;
    err = file_stat(file_of(info), &attr);
    return err ? err : MAX(offset, attr.st.st_size);
}

static ssize_t write_data(struct mount *mount, fuse_ino_t ino, const char *data, size_t size,
                          off_t offset, const struct fuse_file_info *info)
{
    struct node *node = node_of(mount, ino);
    int64_t at = write_offset(mount, node, offset, info);
    int err = (int)MIN(at, 0);
    ssize_t written;

    if (!err && node->has_set_id && loop_write_drops_set_id())
        err = drop_set_id(mount, ino);
    written = err ? err : file_write(file_of(info), data, size, (uint64_t)at);
    if (written < 0)
        return written;
    if ((uint64_t)(offset + written) > node->reported_size)
        node->reported_size = (uint64_t)(offset + written);
    /* In the other modes the kernel follows such a write with a request to sync. */
    if (mount->options.cache == CACHE_NONE && (info->flags & O_DSYNC))
        err = file_sync(file_of(info), (info->flags & O_SYNC) != O_SYNC);
    return err ? err : written;
}

static void reply_written(fuse_req_t req, ssize_t written)
{
    prof_span.bytes = (uint64_t)MAX(written, 0);
    if (written < 0)
        reply_status(req, (int)written);
    else
        REPLY(fuse_reply_write(req, (size_t)written));
}

void op_write(fuse_req_t req, fuse_ino_t ino, const char *data, size_t size, off_t offset,
              struct fuse_file_info *info)
{
    struct mount *mount = mount_of(req);

    reply_written(req, is_control(ino) ? control_write(mount, data, size, info)
                                       : write_data(mount, ino, data, size, offset, info));
}

void op_flush(fuse_req_t req, fuse_ino_t ino, struct fuse_file_info *info)
{
    reply_status(req, is_control(ino) ? 0 : file_flush(file_of(info)));
}

void op_fsync(fuse_req_t req, fuse_ino_t ino, int data_only, struct fuse_file_info *info)
{
    reply_status(req, is_control(ino) ? 0 : file_sync(file_of(info), data_only));
}

void op_fallocate(fuse_req_t req, fuse_ino_t ino, int mode, off_t offset, off_t length,
                  struct fuse_file_info *info)
{
    reply_status(req, is_control(ino)
                          ? -EOPNOTSUPP
                          : file_allocate(file_of(info), mode, (uint64_t)offset, (uint64_t)length));
}

void op_lseek(fuse_req_t req, fuse_ino_t ino, off_t offset, int whence, struct fuse_file_info *info)
{
    int64_t found =
        is_control(ino) || offset < 0 ? -ENXIO : file_seek(file_of(info), (uint64_t)offset, whence);

    if (found < 0)
        reply_status(req, (int)found);
    else
        REPLY(fuse_reply_lseek(req, found));
}

void op_copy_file_range(fuse_req_t req, fuse_ino_t from_ino, off_t from_offset,
                        struct fuse_file_info *from, fuse_ino_t to_ino, off_t to_offset,
                        struct fuse_file_info *to, size_t length, int flags)
{
    reply_written(req, is_control(from_ino) || is_control(to_ino)
                           ? -EOPNOTSUPP
                           : file_copy(file_of(from), (uint64_t)from_offset, file_of(to),
                                       (uint64_t)to_offset, length));
}
