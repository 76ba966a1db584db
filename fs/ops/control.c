#include "fs/ops/control.h"

#include "base/text.h"
#include "fs/control/files.h"
#include "fs/interface.h"
#include "fs/mount/tracer.h"
#include "fs/ops/caller.h"
#include "prof/report/report.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#define FIRST_FILE_ID (CONTROL_DIRECTORY_ID + 1)

/* In the one range of inode numbers that is never given to the source. */
#define INODE_NUMBER_BASE (UINT64_C(0xffff) << 48)

/* Each holds a whole report. Other users have as many again, so they cannot lock the owner out. */
#define MAX_OPEN_FILES 1024

/* An open file: what it said when it was opened. */
struct control_handle {
    const struct control_file *file; /* NULL for the unlisted ones */
    struct outbox *outbox;           /* that it has opened, or NULL */
    atomic_uint *open_count;         /* that it is in */
    bool is_for_trial;
    bool is_for_window;
    LIST_ENTRY(control_handle) link;

    /* A window's text is made by its first read, which has the lock for that. */
    pthread_mutex_t lock;
    struct window *window;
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
    static const struct {
        const char *name;
        fuse_ino_t id;
    } unlisted[] = {{CONTROL_ECHO_NAME, CONTROL_ECHO_ID},
                    {CONTROL_TRACE_NAME, CONTROL_TRACE_ID},
                    {CONTROL_TRIAL_NAME, CONTROL_TRIAL_ID},
                    {CONTROL_TIMES_NAME, CONTROL_TIMES_ID},
                    {CONTROL_WINDOW_NAME, CONTROL_WINDOW_ID}};

    for (size_t i = 0; i < control_file_count; i++)
        if (strcmp(name, control_files[i].name) == 0)
            return FIRST_FILE_ID + i;
    for (size_t i = 0; i < COUNT_OF(unlisted); i++)
        if (strcmp(name, unlisted[i].name) == 0)
            return unlisted[i].id;
    return 0;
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
    int err = -ENOMEM;

    if (out && handle->file)
        err = control_render(req, handle->file, out);
    else if (out)
        err = write_json(attribution_json(req->mount->profiler.attribution, handle->window), out);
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

/* Opening an unlisted file begins to collect what it will hold. */
static int begin_collecting(struct mount *mount, fuse_ino_t ino, struct control_handle *handle)
{
    struct outbox *outbox = ino == CONTROL_TRACE_ID ? &mount->trace : &mount->times;
    int err;

    if (ino == CONTROL_WINDOW_ID) {
        prof_await_replies(mount->profiler.recorder);
        return window_open(mount->profiler.attribution, &handle->window);
    }
    if (ino != CONTROL_TRACE_ID && ino != CONTROL_TIMES_ID)
        return 0;
    if (ino == CONTROL_TIMES_ID && !prof_is_enabled(mount->profiler.recorder))
        return -ENODATA;
    err = outbox_open(outbox, ino == CONTROL_TRACE_ID ? TRACE_HEADING : "");
    handle->outbox = err ? NULL : outbox;
    return err;
}

static int end_window(struct request *req, struct control_handle *handle)
{
    int err = 0;

    pthread_mutex_lock(&handle->lock);
    if (handle->window) {
        prof_await_replies(req->mount->profiler.recorder);
        err = render(req, handle);
        window_close(req->mount->profiler.attribution, handle->window);
        handle->window = NULL;
    }
    pthread_mutex_unlock(&handle->lock);
    return err;
}

static size_t take_collected(struct mount *mount, struct outbox *outbox, void *into, size_t size)
{
    if (outbox == &mount->trace)
        outbox_report_drops(outbox);
    else
        prof_await_replies(mount->profiler.recorder);
    return outbox_take(outbox, into, size);
}

void control_open(struct request *req, fuse_ino_t ino, struct fuse_file_info *info)
{
    struct control_handle *handle = calloc(1, sizeof(*handle));
    int err = -ENOMEM;

    if (handle) {
        handle->file = file_with_id(ino);
        handle->is_for_trial = ino == CONTROL_TRIAL_ID;
        handle->is_for_window = ino == CONTROL_WINDOW_ID;
        pthread_mutex_init(&handle->lock, NULL);
        pthread_mutex_lock(&req->mount->handles_lock);
        LIST_INSERT_HEAD(&req->mount->control_handles, handle, link);
        pthread_mutex_unlock(&req->mount->handles_lock);
        handle->open_count = &req->mount->open_control_files[caller_is(req, req->mount->uid)];
        err = ++*handle->open_count > MAX_OPEN_FILES
                  ? -ENFILE
                  : fill_handle(req, handle, info->flags & O_ACCMODE);
    }
    if (!err)
        err = begin_collecting(req->mount, ino, handle);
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
    struct control_handle *handle = address_of(info->fh);
    const bool has_text = handle->file || handle->is_for_window;
    uint8_t *buffer = scratch(req, SCRATCH_CONTENT);
    const int err = buffer ? end_window(req, handle) : -ENOMEM;
    const size_t start = err ? 0 : MIN((size_t)offset, handle->size);

    if (err) {
        reply_status(req, err);
        return;
    }
    size = MIN(MIN(size, MAX_IO_BYTES), has_text ? handle->size - start : size);
    /* A copy, because another thread may release the handle before the reply has returned. */
    if (has_text && size)
        memcpy(buffer, handle->text + start, size);
    else if (handle->outbox)
        size = take_collected(req->mount, handle->outbox, buffer, size);
    else if (handle->is_for_trial)
        size = trial_read(&req->mount->trial, handle, buffer, size, (uint64_t)offset);
    else
        memset(buffer, 0, size);
    reply_data(req, buffer, (ssize_t)size);
}

ssize_t control_write(struct request *req, const char *data, size_t size,
                      const struct fuse_file_info *info)
{
    const struct control_handle *handle = address_of(info->fh);
    int err;

    if (!handle->is_for_trial)
        err = handle->file->obey(req, data, size);
    else if (size == sizeof(struct trial_outcome))
        err = profiler_keep_trial(&req->mount->profiler, data);
    else
        err = trial_start(&req->mount->trial, handle, data, size);
    return err ? err : (ssize_t)size;
}

static void free_handle(struct mount *mount, struct control_handle *handle)
{
    window_close(mount->profiler.attribution, handle->window);
    pthread_mutex_destroy(&handle->lock);
    free(handle->text);
    free(handle);
}

void control_release(struct request *req, const struct fuse_file_info *info)
{
    struct control_handle *handle = address_of(info->fh);

    if (handle->outbox)
        outbox_close(handle->outbox);
    if (handle->is_for_trial)
        trial_stop(&req->mount->trial, handle);
    --*handle->open_count;
    pthread_mutex_lock(&req->mount->handles_lock);
    LIST_REMOVE(handle, link);
    pthread_mutex_unlock(&req->mount->handles_lock);
    free_handle(req->mount, handle);
}

void control_free_unreleased(struct mount *mount)
{
    for (struct control_handle *handle = LIST_FIRST(&mount->control_handles), *next; handle;
         handle = next) {
        next = LIST_NEXT(handle, link);
        free_handle(mount, handle);
    }
}
