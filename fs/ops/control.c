#include "fs/ops/control.h"

#include "base/text.h"
#include "crypto/secret.h"
#include "fs/control/files.h"
#include "fs/interface.h"
#include "fs/observe/tracer.h"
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
    struct spool *spool;             /* that it has opened, or NULL */
    atomic_uint *open_count;         /* that it is in */
    bool is_for_trial;
    bool is_for_window;
    LIST_ENTRY(control_handle) link;

    /* A window's text is made by its first read, which has the lock for that. */
    pthread_mutex_t lock;
    struct window *window;
    char *text; /* NULL once locking has wiped it. Its size stays */
    size_t size;
};

static const struct control_file *file_with_id(uint64_t ino)
{
    return ino - FIRST_FILE_ID < control_file_count ? &control_files[ino - FIRST_FILE_ID] : NULL;
}

static mode_t mode_of(struct operation *op, uint64_t ino)
{
    const struct control_file *file = file_with_id(ino);
    const bool is_public = op->mount->options.stats_public;

    if (ino == CONTROL_DIRECTORY_ID)
        return S_IFDIR | (is_public ? 0555U : 0500U);
    if ((file && file->obey) || ino == CONTROL_TRIAL_ID)
        return S_IFREG | 0600U;
    return S_IFREG | (file && file->can_be_public && is_public ? 0444U : 0400U);
}

/* Files have no size, as in /proc: their text is made when they are opened. */
void control_stat(struct operation *op, uint64_t ino, struct stat *attr)
{
    *attr = (struct stat){
        .st_ino = INODE_NUMBER_BASE + ino,
        .st_mode = mode_of(op, ino),
        .st_nlink = ino == CONTROL_DIRECTORY_ID ? 2 : 1,
        .st_uid = op->mount->uid,
        .st_gid = op->mount->gid,
        .st_atim = op->mount->started,
        .st_mtim = op->mount->started,
        .st_ctim = op->mount->started,
    };
}

static uint64_t id_of(const char *name)
{
    static const struct {
        const char *name;
        uint64_t id;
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

int control_look_up(struct operation *op, struct entry *entry)
{
    entry->node = op->in.node == FUSE_ROOT_ID ? CONTROL_DIRECTORY_ID : id_of(op->in.name);
    entry->valid_s = CACHE_SECONDS;
    control_stat(op, entry->node, &entry->attr);
    return entry->node ? 0 : -ENOENT;
}

const char *control_list(struct operation *op, off_t position, struct stat *attr)
{
    const uint64_t ino = FIRST_FILE_ID + (uint64_t)position - 2;

    if (position == 0 || position == 1) {
        control_stat(op, CONTROL_DIRECTORY_ID, attr);
        if (position == 1)
            attr->st_ino = op->req->nodes->root->ino;
        return position == 0 ? "." : "..";
    }
    if (!file_with_id(ino))
        return NULL;
    control_stat(op, ino, attr);
    return file_with_id(ino)->name;
}

static int render(struct operation *op, struct control_handle *handle)
{
    FILE *out = open_memstream(&handle->text, &handle->size);
    int err = -ENOMEM;

    if (out && handle->file)
        err = control_render(op->mount, caller_is(op, op->mount->uid), handle->file, out);
    else if (out)
        err = write_json(
            attribution_json(op->mount->observers.profiler.attribution, handle->window), out);
    if (out && fclose(out) != 0 && !err)
        err = -ENOMEM;
    return err;
}

static int fill_handle(struct operation *op, struct control_handle *handle, int access)
{
    if (access != O_RDONLY && !handle->is_for_trial && !(handle->file && handle->file->obey))
        return -EACCES;
    return handle->file && access != O_WRONLY ? render(op, handle) : 0;
}

/* Opening an unlisted file begins to collect what it will hold. */
static int begin_collecting(struct mount *mount, uint64_t ino, struct control_handle *handle)
{
    struct spool *spool =
        ino == CONTROL_TRACE_ID ? &mount->observers.trace : &mount->observers.times;
    int err;

    if (ino == CONTROL_WINDOW_ID) {
        prof_await_replies(mount->observers.profiler.recorder);
        return window_open(mount->observers.profiler.attribution, &handle->window);
    }
    if (ino != CONTROL_TRACE_ID && ino != CONTROL_TIMES_ID)
        return 0;
    if (ino == CONTROL_TIMES_ID && !prof_is_enabled(mount->observers.profiler.recorder))
        return -ENODATA;
    err = spool_open(spool, ino == CONTROL_TRACE_ID ? TRACE_HEADING : "");
    handle->spool = err ? NULL : spool;
    return err;
}

static int end_window(struct operation *op, struct control_handle *handle)
{
    int err = 0;

    pthread_mutex_lock(&handle->lock);
    if (handle->window) {
        prof_await_replies(op->mount->observers.profiler.recorder);
        err = render(op, handle);
        window_close(op->mount->observers.profiler.attribution, handle->window);
        handle->window = NULL;
    }
    pthread_mutex_unlock(&handle->lock);
    return err;
}

static size_t take_collected(struct mount *mount, struct spool *spool, void *into, size_t size)
{
    if (spool == &mount->observers.trace)
        spool_report_drops(spool);
    else
        prof_await_replies(mount->observers.profiler.recorder);
    return spool_take(spool, into, size);
}

static void free_handle(struct mount *mount, struct control_handle *handle)
{
    window_close(mount->observers.profiler.attribution, handle->window);
    pthread_mutex_destroy(&handle->lock);
    free(handle->text);
    free(handle);
}

static void close_handle(struct mount *mount, struct control_handle *handle)
{
    if (handle->spool)
        spool_close(handle->spool);
    if (handle->is_for_trial)
        trial_stop(&mount->observers.trial, handle);
    --*handle->open_count;
    pthread_mutex_lock(&mount->handles_lock);
    LIST_REMOVE(handle, link);
    pthread_mutex_unlock(&mount->handles_lock);
    free_handle(mount, handle);
}

int control_open(struct operation *op)
{
    const uint64_t ino = op->in.node;
    struct control_handle *handle = calloc(1, sizeof(*handle));
    int err = -ENOMEM;

    if (handle) {
        handle->file = file_with_id(ino);
        handle->is_for_trial = ino == CONTROL_TRIAL_ID;
        handle->is_for_window = ino == CONTROL_WINDOW_ID;
        pthread_mutex_init(&handle->lock, NULL);
        pthread_mutex_lock(&op->mount->handles_lock);
        LIST_INSERT_HEAD(&op->mount->control_handles, handle, link);
        pthread_mutex_unlock(&op->mount->handles_lock);
        handle->open_count = &op->mount->open_control_files[caller_is(op, op->mount->uid)];
        err = ++*handle->open_count > MAX_OPEN_FILES
                  ? -ENFILE
                  : fill_handle(op, handle, op->in.flags & O_ACCMODE);
    }
    if (!err)
        err = begin_collecting(op->mount, ino, handle);
    if (err && handle)
        close_handle(op->mount, handle);
    if (!err)
        reply_append(&op->out,
                     &(struct open_answer){(uintptr_t)handle, FOPEN_DIRECT_IO | OPEN_NO_FLUSH, 0},
                     sizeof(struct open_answer));
    return err;
}

int control_read(struct operation *op)
{
    struct control_handle *handle = address_of(op->in.handle);
    const bool has_text = handle->file || handle->is_for_window;
    uint8_t *buffer = op->buffer;
    const int err = end_window(op, handle);
    const size_t start = MIN(op->in.offset, handle->size);
    size_t size = has_text ? MIN(op->in.size, handle->size - start) : op->in.size;

    if (err)
        return err;
    if (has_text && size && !handle->text)
        return -ENOKEY;
    /* A copy, because another thread may release the handle before the reply has returned. */
    if (has_text && size)
        memcpy(buffer, handle->text + start, size);
    else if (handle->spool)
        size = take_collected(op->mount, handle->spool, buffer, size);
    else if (handle->is_for_trial)
        size = trial_read(&op->mount->observers.trial, handle, buffer, size, op->in.offset);
    else
        memset(buffer, 0, size);
    return reply_data(&op->out, buffer, (ssize_t)size);
}

ssize_t control_write(struct operation *op)
{
    const struct control_handle *handle = address_of(op->in.handle);
    const size_t size = op->in.size;
    const char *data = op->in.data;
    int err;

    if (!handle->is_for_trial)
        err = handle->file->obey(op->req, op->mount, data, size);
    else if (size == sizeof(struct trial_outcome))
        err = profiler_keep_trial(&op->mount->observers.profiler, data);
    else
        err = trial_start(&op->mount->observers.trial, handle, data, size);
    return err ? err : (ssize_t)size;
}

int control_release(struct operation *op)
{
    close_handle(op->mount, address_of(op->in.handle));
    return 0;
}

void control_free_unreleased(struct mount *mount)
{
    for (struct control_handle *handle = LIST_FIRST(&mount->control_handles), *next; handle;
         handle = next) {
        next = LIST_NEXT(handle, link);
        free_handle(mount, handle);
    }
}

void control_wipe_names(struct mount *mount)
{
    pthread_mutex_lock(&mount->handles_lock);
    for (struct control_handle *handle = LIST_FIRST(&mount->control_handles); handle;
         handle = LIST_NEXT(handle, link)) {
        if (handle->is_for_window || (handle->file && handle->file->has_paths)) {
            free_wiped(handle->text, handle->size);
            handle->text = NULL;
        }
    }
    pthread_mutex_unlock(&mount->handles_lock);
}
