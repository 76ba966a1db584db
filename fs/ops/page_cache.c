#include "fs/ops/page_cache.h"

#include <errno.h>

#define RECHECK_NS 1000000

/* In the other modes only a shared mapping can dirty a page, and that takes O_RDWR. */
bool page_cache_can_hold_writes(struct operation *op, int open_flags)
{
    if (op->mount->options.cache == CACHE_WRITEBACK)
        return (open_flags & O_ACCMODE) != O_RDONLY;
    return (op->mount->options.cache == CACHE_AUTO ||
            (op->mount->connection.flags & INIT_DIRECT_IO_ALLOW_MMAP)) &&
           (open_flags & O_ACCMODE) == O_RDWR;
}

/* Both return whether the modification time is as last seen. */
static bool note_mtime(struct node *node, const struct stat *attr)
{
    return atomic_exchange(&node->cached_mtime_ns, timespec_ns(attr->st_mtim)) ==
           timespec_ns(attr->st_mtim);
}

static bool refresh_mtime(struct request *req, struct node *node, struct file *file)
{
    struct backing_stat attr;

    return file_stat(req, file, &attr) == 0 && note_mtime(node, &attr.st);
}

uint32_t page_cache_open(struct operation *op, struct node *node, struct file *file,
                         const struct stat *attr)
{
    node->may_be_cached = true;
    node->dirtiers += page_cache_can_hold_writes(op, op->in.flags);
    if (op->mount->options.cache == CACHE_NONE)
        return FOPEN_DIRECT_IO | OPEN_PARALLEL_DIRECT_WRITES;
    return (attr ? note_mtime(node, attr) : refresh_mtime(op->req, node, file)) || node->was_changed
               ? FOPEN_KEEP_CACHE
               : 0;
}

void page_cache_release(struct operation *op, struct node *node, struct file *file, int open_flags)
{
    page_cache_settle(op->req, node, file);
    node->dirtiers -= page_cache_can_hold_writes(op, open_flags);
}

void page_cache_note_change(struct node *node, uint64_t end)
{
    node->was_changed = true;
    if (end > node->reported_size)
        node->reported_size = end;
}

void page_cache_settle(struct request *req, struct node *node, struct file *file)
{
    if (atomic_exchange(&node->was_changed, false))
        refresh_mtime(req, node, file);
}

static void await_kernel(struct request *req, struct mount *mount, struct node *node, off_t offset)
{
    request_stall(req, true);
    notifier_drop_pages(&mount->notifier, &mount->connection, (uintptr_t)node, offset);
    request_stall(req, false);
}

bool page_cache_expire(struct operation *op, struct node *node, off_t offset)
{
    bool is_too_late;

    /* In this order, either we see the flag or page_cache_write_back_all() sees the count. */
    op->mount->write_backs++;
    is_too_late = op->mount->is_stopping;
    if (!is_too_late)
        await_kernel(op->req, op->mount, node, offset);
    op->mount->write_backs--;
    return !is_too_late;
}

void page_cache_expire_attributes(struct operation *op, uint64_t ino)
{
    notify_stale_attributes(&op->mount->connection, ino);
}

int page_cache_write_back(struct operation *op, struct node *node, off_t offset)
{
    if (!node->dirtiers)
        return 0;
    return page_cache_expire(op, node, offset) ? 1 : -ENOTCONN;
}

static void write_back_file(struct request *req, void *mount, struct node *node)
{
    if (node->dirtiers)
        await_kernel(req, mount, node, 0);
}

int page_cache_write_back_all(struct request *req, struct mount *mount)
{
    while (mount->write_backs)
        sleep_for(RECHECK_NS);
    return node_each_open(req, write_back_file, mount);
}

static void drop_pages(struct request *req, void *context, struct node *node)
{
    struct mount *mount = context;

    if (node->may_be_cached)
        notifier_drop_pages(&mount->notifier, &mount->connection, (uintptr_t)node, 0);
}

int page_cache_drop_all(struct request *req, struct mount *mount, struct text names)
{
    int err;

    mount->write_backs++;
    request_stall(req, true);
    err = mount->is_stopping ? 0 : node_each(req, drop_pages, mount);
    for (size_t at = 0; at < names.size && !mount->is_stopping; at += strlen(names.bytes + at) + 1)
        notifier_drop_name(&mount->notifier, &mount->connection, FUSE_ROOT_ID, names.bytes + at);
    request_stall(req, false);
    mount->write_backs--;
    return err;
}

struct open_secrets {
    struct mount *mount;
    bool is_any;
};

static void drop_if_encrypted(struct request *req, void *context, struct node *node)
{
    struct open_secrets *secrets = context;
    bool is_encrypted;

    pthread_mutex_lock(&node->lock);
    is_encrypted = node->file && !file_format(node->file)->is_plaintext;
    pthread_mutex_unlock(&node->lock);
    secrets->is_any |= is_encrypted;
    if (is_encrypted)
        drop_pages(req, secrets->mount, node);
}

bool page_cache_drop_open_secrets(struct request *req, struct mount *mount)
{
    struct open_secrets secrets = {mount, false};

    mount->write_backs++;
    if (!mount->is_stopping)
        node_each_open(req, drop_if_encrypted, &secrets);
    mount->write_backs--;
    return secrets.is_any;
}
