#include "fs/ops/control.h"

#include "fs/control/files.h"
#include "fs/ops/caller.h"
#include "fs/util/scratch.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#define FIRST_FILE_ID (CONTROL_DIRECTORY_ID + 1)

/* In the one range of inode numbers that is never given to the source. */
#define INODE_NUMBER_BASE (UINT64_C(0xffff) << 48)

/* An open file: what it said when it was opened. */
struct control_handle {
    const struct control_file *file; /* NULL for the unlisted ones */
    bool is_tracing;
    char *text;
    size_t size;
};

static const struct control_file *file_with_id(fuse_ino_t ino)
{
    return ino - FIRST_FILE_ID < control_file_count ? &control_files[ino - FIRST_FILE_ID] : NULL;
}

static mode_t mode_of(const struct mount *mount, fuse_ino_t ino)
{
    const struct control_file *file = file_with_id(ino);
    const bool is_public = mount->options.stats_public;

    if (ino == CONTROL_DIRECTORY_ID)
        return S_IFDIR | (is_public ? 0555U : 0500U);
    if (file && file->obey)
        return S_IFREG | 0600U;
    return S_IFREG | (file && file->can_be_public && is_public ? 0444U : 0400U);
}

/* Files have no size, as in /proc: their text is made when they are opened. */
void control_stat(const struct mount *mount, fuse_ino_t ino, struct stat *attr)
{
    *attr = (struct stat){
        .st_ino = INODE_NUMBER_BASE + ino,
        .st_mode = mode_of(mount, ino),
        .st_nlink = ino == CONTROL_DIRECTORY_ID ? 2 : 1,
        .st_uid = mount_owner(),
        .st_gid = getegid(),
        .st_atim = mount->started,
        .st_mtim = mount->started,
        .st_ctim = mount->started,
    };
}

static fuse_ino_t id_of(const char *name)
{
    for (size_t i = 0; i < control_file_count; i++)
        if (strcmp(name, control_files[i].name) == 0)
            return FIRST_FILE_ID + i;
    if (strcmp(name, CONTROL_TRACE_NAME) == 0)
        return CONTROL_TRACE_ID;
    return strcmp(name, CONTROL_ECHO_NAME) == 0 ? CONTROL_ECHO_ID : 0;
}

int control_look_up(const struct mount *mount, fuse_ino_t parent, const char *name,
                    struct fuse_entry_param *entry)
{
    *entry = (struct fuse_entry_param){
        .ino = parent == FUSE_ROOT_ID ? CONTROL_DIRECTORY_ID : id_of(name),
        .attr_timeout = CACHE_SECONDS,
        .entry_timeout = CACHE_SECONDS,
    };
    if (!entry->ino)
        return -ENOENT;
    control_stat(mount, entry->ino, &entry->attr);
    return 0;
}

const char *control_list(const struct mount *mount, off_t position, struct stat *attr)
{
    const fuse_ino_t ino = FIRST_FILE_ID + (fuse_ino_t)position - 2;

    if (position == 0 || position == 1) {
        control_stat(mount, CONTROL_DIRECTORY_ID, attr);
        if (position == 1)
            attr->st_ino = mount->nodes.root->ino;
        return position == 0 ? "." : "..";
    }
    if (!file_with_id(ino))
        return NULL;
    control_stat(mount, ino, attr);
    return file_with_id(ino)->name;
}

static int render(struct mount *mount, struct control_handle *handle)
{
    FILE *out = open_memstream(&handle->text, &handle->size);
    int err = out ? control_render(mount, handle->file, out) : -ENOMEM;

    if (out && fclose(out) != 0 && !err)
        err = -ENOMEM;
    return err;
}

static int fill_handle(struct mount *mount, struct control_handle *handle, int access)
{
    if (access != O_RDONLY && !(handle->file && handle->file->obey))
        return -EACCES;
    return handle->file && access != O_WRONLY ? render(mount, handle) : 0;
}

void control_open(fuse_req_t req, fuse_ino_t ino, struct fuse_file_info *info)
{
    struct mount *mount = mount_of(req);
    struct control_handle *handle = calloc(1, sizeof(*handle));
    int err = -ENOMEM;

    if (handle) {
        handle->file = file_with_id(ino);
        err = fill_handle(mount, handle, info->flags & O_ACCMODE);
    }
    if (!err && ino == CONTROL_TRACE_ID) {
        err = tracer_start(&mount->tracer);
        handle->is_tracing = !err;
    }
    info->fh = (uintptr_t)handle;
    info->direct_io = true;
    info->noflush = true;
    if (err)
        reply_status(req, err);
    if (handle && (err || REPLY(fuse_reply_open(req, info)) != 0))
        control_release(mount, info);
}

void control_read(fuse_req_t req, size_t size, off_t offset, const struct fuse_file_info *info)
{
    const struct control_handle *handle = address_of(info->fh);
    uint8_t *buffer = scratch(SCRATCH_CONTENT);
    size_t start = MIN((size_t)offset, handle->size);

    size = MIN(MIN(size, MAX_IO_BYTES), handle->file ? handle->size - start : size);
    /* A copy, because another thread may release the handle before the reply has returned. */
    if (buffer && handle->file)
        memcpy(buffer, handle->text + start, size);
    else if (buffer && handle->is_tracing)
        size = tracer_take(&mount_of(req)->tracer, buffer, size);
    else if (buffer)
        memset(buffer, 0, size);
    reply_data(req, buffer, buffer ? (ssize_t)size : -ENOMEM);
}

ssize_t control_write(struct mount *mount, const char *data, size_t size,
                      const struct fuse_file_info *info)
{
    const struct control_handle *handle = address_of(info->fh);
    int err = handle->file->obey(mount, data, size);

    return err ? err : (ssize_t)size;
}

void control_release(struct mount *mount, const struct fuse_file_info *info)
{
    struct control_handle *handle = address_of(info->fh);

    if (handle->is_tracing)
        tracer_stop(&mount->tracer);
    free(handle->text);
    free(handle);
}
