#include "fs/ops/control.h"

#include "fs/control/files.h"
#include "fs/ops/caller.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#define FIRST_FILE_ID (CONTROL_DIRECTORY_ID + 1)

/* In the one range of inode numbers that is never given to the source. */
#define INODE_NUMBER_BASE (UINT64_C(0xffff) << 48)

/* An open file: what it said when it was opened. */
struct control_handle {
    const struct control_file *file; /* NULL for the unlisted ones */
    bool is_tracing;
    bool is_for_trial;
    char *text;
    size_t size;
};

static const struct control_file *file_with_id(fuse_ino_t ino)
{
    return ino - FIRST_FILE_ID < control_file_count ? &control_files[ino - FIRST_FILE_ID] : NULL;
}

static mode_t mode_of(struct request *req, fuse_ino_t ino)
{
    const struct control_file *file = file_with_id(ino);
    const bool is_public = req->mount->options.stats_public;

    if (ino == CONTROL_DIRECTORY_ID)
        return S_IFDIR | (is_public ? 0555U : 0500U);
    if ((file && file->obey) || ino == CONTROL_TRIAL_ID)
        return S_IFREG | 0600U;
    return S_IFREG | (file && file->can_be_public && is_public ? 0444U : 0400U);
}

/* Files have no size, as in /proc: their text is made when they are opened. */
void control_stat(struct request *req, fuse_ino_t ino, struct stat *attr)
{
    *attr = (struct stat){
        .st_ino = INODE_NUMBER_BASE + ino,
        .st_mode = mode_of(req, ino),
        .st_nlink = ino == CONTROL_DIRECTORY_ID ? 2 : 1,
        .st_uid = req->mount->uid,
        .st_gid = req->mount->gid,
        .st_atim = req->mount->started,
        .st_mtim = req->mount->started,
        .st_ctim = req->mount->started,
    };
}

static fuse_ino_t id_of(const char *name)
{
    for (size_t i = 0; i < control_file_count; i++)
        if (strcmp(name, control_files[i].name) == 0)
            return FIRST_FILE_ID + i;
    if (strcmp(name, CONTROL_TRACE_NAME) == 0)
        return CONTROL_TRACE_ID;
    if (strcmp(name, CONTROL_TRIAL_NAME) == 0)
        return CONTROL_TRIAL_ID;
    return strcmp(name, CONTROL_ECHO_NAME) == 0 ? CONTROL_ECHO_ID : 0;
}

int control_look_up(struct request *req, fuse_ino_t parent, const char *name,
                    struct fuse_entry_param *entry)
{
    *entry = (struct fuse_entry_param){
        .ino = parent == FUSE_ROOT_ID ? CONTROL_DIRECTORY_ID : id_of(name),
        .attr_timeout = CACHE_SECONDS,
        .entry_timeout = CACHE_SECONDS,
    };
    if (!entry->ino)
        return -ENOENT;
    control_stat(req, entry->ino, &entry->attr);
    return 0;
}

const char *control_list(struct request *req, off_t position, struct stat *attr)
{
    const fuse_ino_t ino = FIRST_FILE_ID + (fuse_ino_t)position - 2;

    if (position == 0 || position == 1) {
        control_stat(req, CONTROL_DIRECTORY_ID, attr);
        if (position == 1)
            attr->st_ino = req->nodes->root->ino;
        return position == 0 ? "." : "..";
    }
    if (!file_with_id(ino))
        return NULL;
    control_stat(req, ino, attr);
    return file_with_id(ino)->name;
}

static int render(struct request *req, struct control_handle *handle)
{
    FILE *out = open_memstream(&handle->text, &handle->size);
    int err = out ? control_render(req, handle->file, out) : -ENOMEM;

    if (out && fclose(out) != 0 && !err)
        err = -ENOMEM;
    return err;
}

static int fill_handle(struct request *req, struct control_handle *handle, int access)
{
    if (access != O_RDONLY && !handle->is_for_trial && !(handle->file && handle->file->obey))
        return -EACCES;
    return handle->file && access != O_WRONLY ? render(req, handle) : 0;
}

void control_open(struct request *req, fuse_ino_t ino, struct fuse_file_info *info)
{
    struct control_handle *handle = calloc(1, sizeof(*handle));
    int err = -ENOMEM;

    if (handle) {
        handle->file = file_with_id(ino);
        handle->is_for_trial = ino == CONTROL_TRIAL_ID;
        err = fill_handle(req, handle, info->flags & O_ACCMODE);
    }
    if (!err && ino == CONTROL_TRACE_ID) {
        err = tracer_start(&req->mount->tracer);
        handle->is_tracing = !err;
    }
    info->fh = (uintptr_t)handle;
    info->direct_io = true;
    info->noflush = true;
    if (err)
        reply_status(req, err);
    if (handle && (err || REPLY(req, fuse_reply_open, info) != 0))
        control_release(req, info);
}

void control_read(struct request *req, size_t size, off_t offset, const struct fuse_file_info *info)
{
    const struct control_handle *handle = address_of(info->fh);
    uint8_t *buffer = scratch(req, SCRATCH_CONTENT);
    size_t start = MIN((size_t)offset, handle->size);

    size = MIN(MIN(size, MAX_IO_BYTES), handle->file ? handle->size - start : size);
    /* A copy, because another thread may release the handle before the reply has returned. */
    if (buffer && handle->file)
        memcpy(buffer, handle->text + start, size);
    else if (buffer && handle->is_tracing)
        size = tracer_take(&req->mount->tracer, buffer, size);
    else if (buffer && handle->is_for_trial)
        size = trial_read(&req->mount->trial, handle, buffer, size, (uint64_t)offset);
    else if (buffer)
        memset(buffer, 0, size);
    reply_data(req, buffer, buffer ? (ssize_t)size : -ENOMEM);
}

ssize_t control_write(struct request *req, const char *data, size_t size,
                      const struct fuse_file_info *info)
{
    const struct control_handle *handle = address_of(info->fh);
    const int err = handle->is_for_trial ? trial_start(&req->mount->trial, handle, data, size)
                                         : handle->file->obey(req->mount, data, size);

    return err ? err : (ssize_t)size;
}

void control_release(struct request *req, const struct fuse_file_info *info)
{
    struct control_handle *handle = address_of(info->fh);

    if (handle->is_tracing)
        tracer_stop(&req->mount->tracer);
    if (handle->is_for_trial)
        trial_stop(&req->mount->trial, handle);
    free(handle->text);
    free(handle);
}
