/* The life of a struct file, and the questions about a file that need none of its data. */
#include "fs/store/file.h"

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
        file->changes = 1;
        range_lock_init(&file->gate);
        range_lock_init(&file->descriptors);
        range_lock_init(&file->bytes);
        pthread_mutex_init(&file->attr_lock, NULL);
    }
    return file;
}

void file_close(struct request *req, struct file *file)
{
    if (!file)
        return;
    content_release(&file->content);
    staging_close(req, file->staged, false);
    backing_file_close(req, &file->target);
    pthread_mutex_destroy(&file->attr_lock);
    range_lock_destroy(&file->bytes);
    range_lock_destroy(&file->descriptors);
    range_lock_destroy(&file->gate);
    free(file);
}

/* The header is read again, since the file may also have been replaced below us. */
void file_remember_format(struct request *req, struct file *file)
{
    const struct store *store = file->store;
    struct account_scope scope;
    struct backing_stat attr;
    struct head head;

    if (!store->formats.is_open || !store->source.keyed || file->access != O_RDWR ||
        !req->backing->has_exact_ctime)
        return;
    scope = account_enter(&req->span, FOR_HEADER);
    file_expect_reads(req, file, false);
    if (backing_stat(req, file->target.fd, "", &attr) == 0 && attr.st.st_nlink &&
        backing_ctime_is_past(req->backing, &attr) &&
        head_read(req, &head, &store->source, file->target.fd) == 0)
        format_cache_keep(&store->formats, &store->source.id, &attr, head_format(&head));
    account_leave(&req->span, scope);
}

static int hand_over(struct request *req, struct file *file, int err, struct file **out)
{
    if (err)
        file_close(req, file);
    *out = err ? NULL : file;
    return err;
}

static int add_direct_fd(struct request *req, const struct store *store,
                         struct backing_file *target, int access)
{
    if (!store->direct || access == O_WRONLY)
        return 0;
    target->direct_fd = backing_reopen(req, target->fd, access | O_DIRECT | O_NOATIME);
    return MIN(target->direct_fd, 0);
}

/* A writer reads too, where it may: to update part of a block, or to fill the kernel's cache. */
static int open_target(struct request *req, const struct store *store, int fd, bool writable,
                       struct backing_file *target, int *access)
{
    int err;

    if (writable && store->read_only)
        return -EROFS;
    *access = writable ? O_RDWR : O_RDONLY;
    *target = buffered_file(backing_reopen(req, fd, *access | O_NOATIME));
    if (target->fd == -EACCES && writable && !store->source.keyed) {
        *access = O_WRONLY;
        target->fd = backing_reopen(req, fd, *access | O_NOATIME);
    }
    err = target->fd < 0 ? target->fd : add_direct_fd(req, store, target, *access);
    if (err)
        backing_file_close(req, target);
    return err;
}

static bool file_is_locked(struct file *file)
{
    bool is_locked;

    pthread_mutex_lock(&file->attr_lock);
    is_locked = content_is_locked(&file->content);
    pthread_mutex_unlock(&file->attr_lock);
    return is_locked;
}

int file_widen_access(struct request *req, struct file *file, bool writable)
{
    struct range descriptors = whole_range(true), all = whole_range(true);
    struct backing_file wider, narrower;
    int access, err;

    if (file_is_locked(file))
        return -ENOKEY;
    if (file->access == O_RDWR || file->access == (writable ? O_WRONLY : O_RDONLY))
        return 0;
    err = open_target(req, file->store, file->target.fd, true, &wider, &access);
    if (err || access != O_RDWR) {
        if (!err)
            backing_file_close(req, &wider);
        return err ? err : -EACCES;
    }

    range_lock(&file->descriptors, &descriptors);
    range_lock(&file->bytes, &all);
    pthread_mutex_lock(&file->attr_lock);
    narrower = file->target;
    file->target = wider;
    file->access = access;
    file->atime_mode = ATIME_STAYS;
    pthread_mutex_unlock(&file->attr_lock);
    range_unlock(&file->bytes, &all);
    range_unlock(&file->descriptors, &descriptors);
    backing_file_close(req, &narrower);
    return 0;
}

/* Replaces a head that is a marker by the head of its image, and yields that image. */
static int follow_marker(struct request *req, const struct source *source, struct head *head,
                         struct staged **staged)
{
    int err;

    if (head->header.kind != HEADER_CONVERTING)
        return 0;
    err = staging_load(req, source, &head->header.file, staged);
    if (err == -EBADMSG) {
        head->header.kind = HEADER_DAMAGED;
        head->header.damage = "its conversion was interrupted, and the staged image is missing";
        return 0;
    }
    return err ? err : head_read(req, head, source, (*staged)->image.fd);
}

static bool needs_mending(struct store *store, const struct head *head)
{
    return head_format(head)->has_redo_records && store->source.keyring &&
           redo_is_needed(&store->redo, &head->header.file);
}

static int mend(struct request *req, struct file *file)
{
    struct content *content = &file->content;
    struct backing_stat attr;
    int result = file_widen_access(req, file, true);

    if (!result)
        result = redo_replay(req, &file->store->redo, content);
    if (result <= 0)
        return result;
    backing_log(req, LOG_NOTICE, file->target.fd, "mended a write that a crash had interrupted");
    result = backing_stat(req, file->target.fd, "", &attr);
    if (!result)
        content->size = content->format->content_size(content->format, (uint64_t)attr.st.st_size);
    return result;
}

static int attach(struct request *req, struct file *file)
{
    const struct source *source = &file->store->source;
    struct head head;
    int err = head_read(req, &head, source, file->target.fd);

    if (!err)
        err = follow_marker(req, source, &head, &file->staged);
    if (err)
        return err;
    err = content_attach(req, &file->content, source,
                         file->staged ? &file->staged->image : &file->target, &head);
    if (!err && source_hides_names(source) && head_format(&head)->is_plaintext) {
        err = file_check_blank(req, file);
        head.header.damage = "it has no header, so it was not written here or was damaged";
    }
    if (err == -EBADMSG) {
        file->store->authentication_failures++;
        backing_log(req, LOG_ERR, file->target.fd, "%s",
                    head.header.damage ? head.header.damage
                                       : "the header is not authentic, or cut short");
    }
    if (!err && !file->staged && needs_mending(file->store, &head))
        err = mend(req, file);
    return err;
}

int file_open(struct request *req, struct store *store, int fd, bool writable, struct file **out)
{
    struct file *file = file_new(store);
    int err = file ? open_target(req, store, fd, writable, &file->target, &file->access) : -ENOMEM;
    const struct account_scope scope =
        account_enter(&req->span, store->source.keyed ? FOR_HEADER : FOR_CONTENT);

    if (!err)
        err = attach(req, file);
    account_leave(&req->span, scope);
    return hand_over(req, file, err, out);
}

static int read_salvaged_head(struct request *req, const struct source *source, int open_fd,
                              struct head *head)
{
    int err = head_read(req, head, source, open_fd);

    if (err)
        return err;
    if (!keyring_salvage_header(source->keyring, head->bytes, &source->id))
        return -EBADMSG;
    head->header = header_parse(head->bytes, HEADER_BYTES, &source->id);
    return 0;
}

int file_open_salvaged(struct request *req, struct store *store, int fd, struct file **out)
{
    struct file *file = file_new(store);
    struct head head;
    int err = file ? open_target(req, store, fd, false, &file->target, &file->access) : -ENOMEM;

    if (!err)
        err = read_salvaged_head(req, &store->source, file->target.fd, &head);
    if (!err)
        err = content_attach(req, &file->content, &store->source, &file->target, &head);
    return hand_over(req, file, err, out);
}

int file_repair_header(struct request *req, struct store *store, int fd)
{
    struct backing_file target = NO_BACKING_FILE;
    struct head head;
    int access;
    int err = open_target(req, store, fd, true, &target, &access);

    if (!err)
        err = read_salvaged_head(req, &store->source, target.fd, &head);
    if (!err)
        err = backing_write(req, &target, head.bytes, HEADER_BYTES, 0, NULL);
    if (!err)
        err = backing_sync(req, target.fd, true);
    backing_file_close(req, &target);
    return err;
}

/* The header is written through the page cache: it need not be on the device before the data. */
static int fill_new_file(struct request *req, struct file *file, int fd, mode_t mode,
                         const struct format *format)
{
    struct backing_stat attr;
    bool has_set_id = !format->is_bare && (mode & (S_ISUID | S_ISGID));
    int err = MIN(fd, 0);

    file->target = buffered_file(fd);
    file->access = O_RDWR;
    file->atime_mode = ATIME_UNKNOWN;
    /* Without privilege, writing the header drops set-id bits. */
    if (!err && has_set_id)
        err = backing_stat(req, fd, "", &attr);
    if (!err)
        err = content_create(req, &file->content, &file->store->source, &file->target, format);
    if (!err && has_set_id)
        err = backing_chmod(req, fd, attr.st.st_mode);
    return err ? err : add_direct_fd(req, file->store, &file->target, O_RDWR);
}

/*
 * The kernel never has a path for a file that was opened without one. Notes, logs and programs that
 * watch the source want it. `made` has the file's attributes.
 */
static void reopen_by_name(struct request *req, struct file *file, int dir_fd, const char *name,
                           const struct stat *made)
{
    const struct account_scope scope = account_enter(&req->span, FOR_HEADER);
    const int fd = backing_open(req, dir_fd, name, O_RDWR | O_NOATIME | O_NOCTTY, 0);
    struct backing_stat found;

    if (fd >= 0 && backing_stat(req, fd, "", &found) == 0 && found.st.st_ino == made->st_ino &&
        found.st.st_dev == made->st_dev) {
        backing_close(req, file->target.fd);
        file->target.fd = fd;
        file->atime_mode = ATIME_STAYS;
    } else {
        backing_close(req, fd);
    }
    account_leave(&req->span, scope);
}

int file_create(struct request *req, struct store *store, int dir_fd, const char *name, mode_t mode,
                const struct format *format, struct file **out, struct backing_stat *attr)
{
    struct file *file = file_new(store);
    int fd = -EOPNOTSUPP;
    int err;

    if (!file)
        return -ENOMEM;
    /* Named too early, a file could be left empty by a crash, and then be taken for a plain one. */
    if (!format->is_bare || !name)
        fd = backing_open(req, dir_fd, ".", O_RDWR | O_TMPFILE, mode);
    if (fd != -EOPNOTSUPP || !name) {
        const struct account_scope scope =
            account_enter(&req->span, format->is_bare ? FOR_CONTENT : FOR_HEADER);

        err = fill_new_file(req, file, fd, mode, format);
        if (!err && name)
            err = backing_link(req, fd, dir_fd, name);
        account_leave(&req->span, scope);
        if (!err)
            err = file_stat(req, file, attr);
        if (!err && name)
            reopen_by_name(req, file, dir_fd, name, &attr->st);
        return hand_over(req, file, err, out);
    }

    fd = backing_open(req, dir_fd, name, O_RDWR | O_CREAT | O_EXCL, mode);
    err = fill_new_file(req, file, fd, mode, format);
    if (err && fd >= 0)
        backing_unlink(req, dir_fd, name, 0);
    return hand_over(req, file, err ? err : file_stat(req, file, attr), out);
}

/* A file under conversion shows its image's size and the attributes that it will get back. */
static int stat_effective(struct request *req, int fd, const struct staged *staged,
                          struct backing_stat *attr)
{
    struct backing_stat image;
    int err = backing_stat(req, fd, "", attr);

    if (err || !staged)
        return err;
    attr->st.st_mode = note_mode(&staged->note, &attr->st);
    if (staged->note.is_known) {
        attr->st.st_atim = staged->note.times[0];
        attr->st.st_mtim = staged->note.times[1];
    }
    err = backing_stat(req, staged->image.fd, "", &image);
    if (!err)
        attr->st.st_size = image.st.st_size;
    return err;
}

int file_inspect(struct request *req, struct store *store, int fd, struct backing_stat *attr,
                 const struct format **format, bool *settled)
{
    const struct account_scope scope = account_enter(&req->span, FOR_HEADER);
    const bool can_be_kept = backing_ctime_is_past(req->backing, attr);
    struct staged *staged = NULL;
    struct head head;
    int err = head_look(req, &head, &store->source, fd);

    if (!err && can_be_kept)
        format_cache_keep(&store->formats, &store->source.id, attr, head_format(&head));
    if (!err)
        err = follow_marker(req, &store->source, &head, &staged);
    /* Mending can change the size, so it must come before anyone is told the size. */
    if (!err && !staged && needs_mending(store, &head)) {
        struct file *file;

        if (file_open(req, store, fd, true, &file) == 0)
            file_close(req, file);
    }
    if (!err)
        err = stat_effective(req, fd, staged, attr);
    if (!err) {
        *format = head_format(&head);
        *settled = !staged && !needs_mending(store, &head);
        attr->st.st_size = (off_t)(*format)->content_size(*format, (uint64_t)attr->st.st_size);
    }
    staging_close(req, staged, false);
    account_leave(&req->span, scope);
    return err;
}

int file_stat(struct request *req, struct file *file, struct backing_stat *attr)
{
    const struct format *format;
    int err;

    pthread_mutex_lock(&file->attr_lock);
    err = stat_effective(req, file->target.fd, file->staged, attr);
    format = file->content.format;
    if (format_is_encrypted(format))
        attr->st.st_size = (off_t)file->content.size;
    else if (!err)
        attr->st.st_size = (off_t)format->content_size(format, (uint64_t)attr->st.st_size);
    pthread_mutex_unlock(&file->attr_lock);
    return err;
}

const struct format *file_format(struct file *file)
{
    const struct format *format;

    pthread_mutex_lock(&file->attr_lock);
    format = file->content.format;
    pthread_mutex_unlock(&file->attr_lock);
    return format;
}

bool file_has_old_key(struct file *file)
{
    bool is_old;

    pthread_mutex_lock(&file->attr_lock);
    is_old = header_needs_old_key(file->content.header, &file->store->source);
    pthread_mutex_unlock(&file->attr_lock);
    return is_old;
}

bool file_is_converting(struct file *file)
{
    bool converting;

    pthread_mutex_lock(&file->attr_lock);
    converting = file->staged != NULL;
    pthread_mutex_unlock(&file->attr_lock);
    return converting;
}

int file_path_fd(struct request *req, struct file *file)
{
    int fd;

    pthread_mutex_lock(&file->attr_lock);
    fd = backing_reopen(req, file->target.fd, O_PATH);
    pthread_mutex_unlock(&file->attr_lock);
    return fd;
}

int file_lasting_fd(struct file *file)
{
    int fd;

    pthread_mutex_lock(&file->attr_lock);
    fd = file->access == O_RDWR ? file->target.fd : -1;
    pthread_mutex_unlock(&file->attr_lock);
    return fd;
}

void file_lock(struct file *file)
{
    content_release(&file->content);
}

void file_unlock(struct request *req, struct file *file)
{
    content_unlock(req, &file->content, &file->store->source);
}
