#include "fs/inode/node.h"

#include <errno.h>

/* Needs node->lock, and node->file set. */
static void count_open(struct request *req, struct node *node, struct file **out)
{
    node->memo = (struct format_memo){0};
    node->is_unsettled = false;
    if (node->opens++ == 0)
        node_ref(req->nodes, node);
    *out = node->file;
}

int node_open(struct request *req, struct node *node, bool writable, struct file **out)
{
    int fd = node_acquire(req, node);
    int err;

    if (fd < 0)
        return fd;
    pthread_mutex_lock(&node->lock);
    if (node->file)
        err = file_widen_access(req, node->file, writable);
    else
        err = file_open(req, req->nodes->store, fd, writable, &node->file);
    if (!err)
        count_open(req, node, out);
    pthread_mutex_unlock(&node->lock);
    node_release(req, node);
    return err;
}

int node_adopt(struct request *req, struct node *node, struct file *created, struct file **out)
{
    int err = 0;

    pthread_mutex_lock(&node->lock);
    /* Someone may have opened it already, by way of a name that appeared below us. */
    if (node->file) {
        file_close(req, created);
        err = file_widen_access(req, node->file, true);
    } else {
        node->file = created;
        node->is_new = true;
    }
    if (!err)
        count_open(req, node, out);
    pthread_mutex_unlock(&node->lock);
    return err;
}

int node_borrow_fd(struct request *req, struct node *node)
{
    struct file *file;
    int fd;

    if (!node->opens)
        return -1;
    pthread_mutex_lock(&node->lock);
    fd = node->file ? file_lasting_fd(node->file) : -1;
    if (fd >= 0)
        count_open(req, node, &file);
    pthread_mutex_unlock(&node->lock);
    return fd;
}

void node_close(struct request *req, struct node *node)
{
    bool was_last;

    pthread_mutex_lock(&node->lock);
    was_last = --node->opens == 0;
    if (was_last) {
        node->is_unsettled = file_is_converting(node->file);
        file_remember_format(req, node->file);
        file_close(req, node->file);
        node->file = NULL;
        node->is_new = false;
    }
    pthread_mutex_unlock(&node->lock);
    if (was_last)
        node_unref(req, node, 1);
}

/* Needs node->lock. Returns -EAGAIN if the header has to be read. */
static int translate_known(struct request *req, const struct node *node, struct backing_stat *attr,
                           const struct format **format)
{
    const struct format_memo *memo = &node->memo;

    if (node->file) {
        *format = file_format(node->file);
        return file_stat(req, node->file, attr);
    }
    /* Asked after the attributes were read: no file had a header before there was a key. */
    if (!req->nodes->store->source.keyed || attr->st.st_size == 0)
        return 0;
    if (!memo->format || memo->ctime_ns != timespec_ns(attr->st.st_ctim) ||
        memo->stored_size != attr->st.st_size)
        return -EAGAIN;
    *format = memo->format;
    attr->st.st_size = (off_t)memo->format->content_size(*format, (uint64_t)attr->st.st_size);
    return 0;
}

/* Needs node->lock. */
static int inspect(struct request *req, struct node *node, int fd, struct backing_stat *attr,
                   const struct format **format)
{
    const off_t stored_size = attr->st.st_size;
    bool settled;
    int err = file_inspect(req, req->nodes->store, fd, attr, format, &settled);

    if (err)
        return err;
    node->is_unsettled = !settled;
    node->memo =
        (struct format_memo){settled ? *format : NULL, timespec_ns(attr->st.st_ctim), stored_size};
    return 0;
}

/* Returns -EAGAIN if the header has to be read. */
static int translate_cached(const struct store *store, struct backing_stat *attr,
                            const struct format **format)
{
    const struct format *found = format_cache_find(&store->formats, &store->source.id, attr);

    if (!found)
        return -EAGAIN;
    *format = found;
    attr->st.st_size = (off_t)found->content_size(found, (uint64_t)attr->st.st_size);
    return 0;
}

/* The cache cannot know of a header that has decayed, so it serves only for the size. */
static int translate_file(struct request *req, struct node *node, struct backing_stat *attr,
                          const struct format **format, bool needs_format)
{
    int err, fd;

    pthread_mutex_lock(&node->lock);
    err = translate_known(req, node, attr, format);
    pthread_mutex_unlock(&node->lock);
    if (err == -EAGAIN && !needs_format)
        err = translate_cached(req->nodes->store, attr, format);
    if (err != -EAGAIN)
        return err;

    fd = node_acquire(req, node);
    if (fd < 0)
        return fd;
    pthread_mutex_lock(&node->lock);
    err = node->file ? translate_known(req, node, attr, format)
                     : inspect(req, node, fd, attr, format);
    pthread_mutex_unlock(&node->lock);
    node_release(req, node);
    return err;
}

/* A header that has decayed was one of an encrypted file, so the cache will do. */
bool node_is_encrypted(struct request *req, struct node *node, const struct backing_stat *attr)
{
    const struct format *format = &plain_format;
    struct backing_stat shown = *attr;

    return S_ISREG(node->type) && translate_file(req, node, &shown, &format, false) == 0 &&
           !format->is_plaintext;
}

/* A target that cannot be read keeps its stored length, and reading it tells why. */
static void translate_link(struct request *req, struct node *node, struct backing_stat *attr)
{
    const struct source *source = &req->nodes->store->source;
    off_t length = target_length(source, attr->st.st_size);
    const int fd = length || !source_hides_names(source) ? -1 : node_acquire(req, node);

    if (fd >= 0) {
        char target[PATH_MAX];

        length = target_read(req, source, fd, target, NULL);
        node_release(req, node);
    }
    if (length > 0)
        attr->st.st_size = length;
}

int node_translate(struct request *req, struct node *node, struct backing_stat *attr,
                   const struct format **format)
{
    const struct format *found = &plain_format;
    int err = S_ISREG(node->type) ? translate_file(req, node, attr, &found, format) : 0;

    if (S_ISLNK(node->type))
        translate_link(req, node, attr);
    if (format)
        *format = found;
    /* Another user's file that we may not read can still be listed, renamed and deleted. */
    return err == -EACCES && !format ? 0 : err;
}

/* Returns -EAGAIN if the node is not open. */
static int stat_open_file(struct request *req, struct node *node, struct backing_stat *attr,
                          const struct format **format)
{
    int err = -EAGAIN;

    pthread_mutex_lock(&node->lock);
    if (node->file) {
        err = file_stat(req, node->file, attr);
        if (format)
            *format = file_format(node->file);
    }
    pthread_mutex_unlock(&node->lock);
    return err;
}

int node_stat(struct request *req, struct node *node, struct backing_stat *attr,
              const struct format **format)
{
    int err = node->opens ? stat_open_file(req, node, attr, format) : -EAGAIN;
    int fd;

    if (err != -EAGAIN)
        return err;
    fd = node_acquire(req, node);
    if (fd < 0)
        return fd;
    err = backing_stat(req, fd, "", attr);
    if (!err)
        err = node_translate(req, node, attr, format);
    node_release(req, node);
    return err;
}

int node_begin_change(struct request *req, struct node *node, struct node_change *change)
{
    int err;

    change->file = NULL;
    pthread_mutex_lock(&node->lock);
    if (!node->file && !node->is_unsettled)
        return 0;
    if (node->file)
        count_open(req, node, &change->file);
    pthread_mutex_unlock(&node->lock);

    err = change->file ? 0 : node_open(req, node, true, &change->file);
    if (err)
        return err;
    err = file_begin_change(req, change->file, &change->gate);
    if (err)
        node_close(req, node);
    return err;
}

void node_end_change(struct request *req, struct node *node, struct node_change *change)
{
    if (change->file) {
        file_end_change(change->file, &change->gate);
        node_close(req, node);
    } else {
        pthread_mutex_unlock(&node->lock);
    }
}
