/* The life of a struct file, and the questions about a file that need none of its data. */
#include "fs/store/file.h"

#include "base/log.h"
#include "prof/span.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

static struct file *file_new(struct store *store)
{
    struct file *file = calloc(1, sizeof(*file));

    if (file) {
        file->store = store;
        file->target = NO_BACKING_FILE;
        range_lock_init(&file->gate, true);
        range_lock_init(&file->blocks, false);
        pthread_mutex_init(&file->attr_lock, NULL);
    }
    return file;
}

void file_close(struct file *file)
{
    if (!file)
        return;
    content_release(&file->content);
    staging_close(file->staged, false);
    backing_file_close(&file->target);
    pthread_mutex_destroy(&file->attr_lock);
    range_lock_destroy(&file->blocks);
    range_lock_destroy(&file->gate);
    free(file);
}

static int hand_over(struct file *file, int err, struct file **out)
{
    if (err)
        file_close(file);
    else
        file->content.redo = &file->store->redo;
    *out = err ? NULL : file;
    return err;
}

static int add_direct_fd(const struct store *store, struct backing_file *target, int access)
{
    if (!store->direct || access == O_WRONLY)
        return 0;
    target->direct_fd =
        backing_reopen(target->fd, access | O_DIRECT | (store->noatime ? O_NOATIME : 0));
    return MIN(target->direct_fd, 0);
}

/* A writer reads too, where it may: to update part of a block, or to fill the kernel's cache. */
static int open_target(const struct store *store, int fd, bool writable,
                       struct backing_file *target, int *access)
{
    const int flags = store->noatime ? O_NOATIME : 0;
    int err;

    if (writable && store->read_only)
        return -EROFS;
    *access = writable ? O_RDWR : O_RDONLY;
    *target = buffered_file(backing_reopen(fd, *access | flags));
    if (target->fd == -EACCES && writable && !store->source.keyed) {
        *access = O_WRONLY;
        target->fd = backing_reopen(fd, *access | flags);
    }
    err = target->fd < 0 ? target->fd : add_direct_fd(store, target, *access);
    if (err)
        backing_file_close(target);
    return err;
}

int file_widen_access(struct file *file, bool writable)
{
    struct range all = whole_range(true);
    struct backing_file wider, narrower;
    int access, err;

    if (file->access == O_RDWR || file->access == (writable ? O_WRONLY : O_RDONLY))
        return 0;
    err = open_target(file->store, file->target.fd, true, &wider, &access);
    if (err || access != O_RDWR) {
        if (!err)
            backing_file_close(&wider);
        return err ? err : -EACCES;
    }

    range_lock(&file->blocks, &all);
    pthread_mutex_lock(&file->attr_lock);
    narrower = file->target;
    file->target = wider;
    file->access = access;
    pthread_mutex_unlock(&file->attr_lock);
    range_unlock(&file->blocks, &all);
    backing_file_close(&narrower);
    return 0;
}

/* Reads the head of a file, or that of its image if it bears a marker. */
static int read_effective_head(const struct source *source, int open_fd, struct head *head,
                               struct staged **staged)
{
    int err = head_read(head, source, open_fd);

    *staged = NULL;
    if (err || head->header.format != FORMAT_CONVERTING)
        return err;
    err = staging_load(source, &head->header.file, staged);
    if (err == -EBADMSG) {
        head->header.format = FORMAT_DAMAGED;
        head->header.damage = "its conversion was interrupted, and the staged image is missing";
        return 0;
    }
    return err ? err : head_read(head, source, (*staged)->image.fd);
}

static void log_about(int priority, int fd, const char *what)
{
    char path[PATH_MAX];

    backing_path(fd, path);
    log_line(priority, "%s: %s", path, what);
}

static bool needs_mending(struct store *store, const struct header *header)
{
    return header->format == FORMAT_GCM && store->source.master &&
           redo_is_needed(&store->redo, &header->file);
}

static int mend(struct file *file)
{
    struct content *content = &file->content;
    struct backing_stat attr;
    int result = file_widen_access(file, true);

    if (!result)
        result =
            redo_replay(&file->store->redo, &content->header.file, &file->target, content->key);
    if (result <= 0)
        return result;
    log_about(LOG_NOTICE, file->target.fd, "mended a write that a crash had interrupted");
    result = backing_stat(file->target.fd, "", &attr);
    if (!result)
        content->size = layout_content_size(FORMAT_GCM, (uint64_t)attr.st.st_size);
    return result;
}

static int attach(struct file *file)
{
    const struct source *source = &file->store->source;
    struct head head;
    int err = read_effective_head(source, file->target.fd, &head, &file->staged);

    if (err)
        return err;
    err = content_attach(&file->content, source,
                         file->staged ? &file->staged->image : &file->target, &head);
    if (err == -EBADMSG)
        log_about(LOG_ERR, file->target.fd,
                  head.header.damage ? head.header.damage
                                     : "the header is not authentic, or cut short");
    if (!err && !file->staged && needs_mending(file->store, &head.header))
        err = mend(file);
    return err;
}

int file_open(struct store *store, int fd, bool writable, struct file **out)
{
    struct file *file = file_new(store);
    int err = file ? open_target(store, fd, writable, &file->target, &file->access) : -ENOMEM;
    uint64_t extra = store->source.keyed ? prof_begin_extra() : 0;

    if (!err)
        err = attach(file);
    prof_end_extra(extra);
    return hand_over(file, err, out);
}

static int read_salvaged_head(const struct source *source, int open_fd, struct head *head)
{
    int err = head_read(head, source, open_fd);

    if (err)
        return err;
    if (!header_salvage(head->bytes, &source->id, source->master))
        return -EBADMSG;
    head->header = header_parse(head->bytes, HEADER_BYTES, &source->id);
    return 0;
}

int file_open_salvaged(struct store *store, int fd, struct file **out)
{
    struct file *file = file_new(store);
    struct head head;
    int err = file ? open_target(store, fd, false, &file->target, &file->access) : -ENOMEM;

    if (!err)
        err = read_salvaged_head(&store->source, file->target.fd, &head);
    if (!err)
        err = content_attach(&file->content, &store->source, &file->target, &head);
    return hand_over(file, err, out);
}

int file_repair_header(struct store *store, int fd)
{
    struct backing_file target = NO_BACKING_FILE;
    struct head head;
    int access;
    int err = open_target(store, fd, true, &target, &access);

    if (!err)
        err = read_salvaged_head(&store->source, target.fd, &head);
    if (!err)
        err = backing_write(&target, head.bytes, HEADER_BYTES, 0, NULL);
    if (!err)
        err = backing_sync(target.fd, true);
    backing_file_close(&target);
    return err;
}

/* The header is written through the page cache: it need not be on the device before the data. */
static int fill_new_file(struct file *file, int fd, mode_t mode, enum format format)
{
    struct backing_stat attr;
    bool has_set_id = format != FORMAT_PLAIN && (mode & (S_ISUID | S_ISGID));
    int err = MIN(fd, 0);

    file->target = buffered_file(fd);
    file->access = O_RDWR;
    /* Without privilege, writing the header drops set-id bits. */
    if (!err && has_set_id)
        err = backing_stat(fd, "", &attr);
    if (!err)
        err = content_create(&file->content, &file->store->source, &file->target, format);
    if (!err && has_set_id)
        err = backing_chmod(fd, attr.st.st_mode);
    return err ? err : add_direct_fd(file->store, &file->target, O_RDWR);
}

/*
 * To the kernel, a file that was opened without a name never has a path, which notes and logs want.
 */
static void reopen_by_name(struct file *file, int dir_fd, const char *name, int flags)
{
    struct backing_stat made, found;
    int fd = backing_open(dir_fd, name, flags | O_NONBLOCK | O_NOCTTY, 0);

    if (fd >= 0 && backing_stat(fd, "", &found) == 0 &&
        backing_stat(file->target.fd, "", &made) == 0 && found.st.st_ino == made.st.st_ino &&
        found.st.st_dev == made.st.st_dev && backing_set_flags(fd, flags) == 0) {
        backing_close(file->target.fd);
        file->target.fd = fd;
    } else {
        backing_close(fd);
    }
}

int file_create(struct store *store, int dir_fd, const char *name, mode_t mode, enum format format,
                struct file **out)
{
    const int flags = O_RDWR | (store->noatime ? O_NOATIME : 0);
    struct file *file = file_new(store);
    int fd = -EOPNOTSUPP;
    int err;

    if (!file)
        return -ENOMEM;
    /* Named too early, a file could be left empty by a crash, and then be taken for a plain one. */
    if (format != FORMAT_PLAIN)
        fd = backing_open(dir_fd, ".", flags | O_TMPFILE, mode);
    if (fd != -EOPNOTSUPP) {
        uint64_t extra = prof_begin_extra();

        err = fill_new_file(file, fd, mode, format);
        if (!err)
            err = backing_link(fd, dir_fd, name);
        if (!err)
            reopen_by_name(file, dir_fd, name, flags);
        prof_end_extra(extra);
        return hand_over(file, err, out);
    }

    fd = backing_open(dir_fd, name, flags | O_CREAT | O_EXCL, mode);
    err = fill_new_file(file, fd, mode, format);
    if (err && fd >= 0)
        backing_unlink(dir_fd, name, 0);
    return hand_over(file, err, out);
}

/* A file under conversion shows its image's size and the attributes that it will get back. */
static int stat_effective(int fd, const struct staged *staged, struct backing_stat *attr)
{
    struct backing_stat image;
    int err = backing_stat(fd, "", attr);

    if (err || !staged)
        return err;
    if (staged->attrs.known) {
        attr->st.st_mode = staged->attrs.mode;
        attr->st.st_atim = staged->attrs.times[0];
        attr->st.st_mtim = staged->attrs.times[1];
    }
    err = backing_stat(staged->image.fd, "", &image);
    if (!err)
        attr->st.st_size = image.st.st_size;
    return err;
}

int file_inspect(struct store *store, int fd, struct backing_stat *attr, enum format *format,
                 bool *settled)
{
    int open_fd = backing_reopen(fd, O_RDONLY | O_NOATIME);
    struct staged *staged = NULL;
    struct head head;
    int err = open_fd < 0 ? open_fd : read_effective_head(&store->source, open_fd, &head, &staged);

    /* Mending can change the size, so it must come before anyone is told the size. */
    if (!err && !staged && needs_mending(store, &head.header)) {
        struct file *file;

        if (file_open(store, fd, true, &file) == 0)
            file_close(file);
    }
    if (!err)
        err = stat_effective(fd, staged, attr);
    if (!err) {
        *format = head.header.format;
        *settled = !staged && !needs_mending(store, &head.header);
        attr->st.st_size = (off_t)layout_content_size(*format, (uint64_t)attr->st.st_size);
    }
    staging_close(staged, false);
    backing_close(open_fd);
    return err;
}

int file_stat(struct file *file, struct backing_stat *attr)
{
    int err;

    pthread_mutex_lock(&file->attr_lock);
    err = stat_effective(file->target.fd, file->staged, attr);
    if (file->content.header.format != FORMAT_PLAIN)
        attr->st.st_size = (off_t)file->content.size;
    pthread_mutex_unlock(&file->attr_lock);
    return err;
}

enum format file_format(struct file *file)
{
    enum format format;

    pthread_mutex_lock(&file->attr_lock);
    format = file->content.header.format;
    pthread_mutex_unlock(&file->attr_lock);
    return format;
}

int file_path_fd(struct file *file)
{
    int fd;

    pthread_mutex_lock(&file->attr_lock);
    fd = backing_reopen(file->target.fd, O_PATH);
    pthread_mutex_unlock(&file->attr_lock);
    return fd;
}
