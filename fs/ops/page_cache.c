#include "fs/ops/page_cache.h"

#include "fs/handshake/handshake.h"

#include <errno.h>

#define RECHECK_NS 1000000

/* In the other modes only a shared mapping can dirty a page, and that takes O_RDWR. */
bool page_cache_can_hold_writes(struct request *req, const struct fuse_file_info *info)
{
    if (req->mount->options.cache == CACHE_WRITEBACK)
        return (info->flags & O_ACCMODE) != O_RDONLY;
    return (req->mount->options.cache == CACHE_AUTO || HAS_NEWER_LIBFUSE) &&
           (info->flags & O_ACCMODE) == O_RDWR;
}

/* Returns whether the modification time is as last seen. */
static bool refresh_mtime(struct request *req, struct node *node, struct file *file)
{
    struct backing_stat attr;

    return file_stat(req, file, &attr) == 0 &&
           atomic_exchange(&node->cached_mtime_ns, timespec_ns(attr.st.st_mtim)) ==
               timespec_ns(attr.st.st_mtim);
}

void page_cache_open(struct request *req, struct node *node, struct file *file,
                     struct fuse_file_info *info)
{
    node->dirtiers += page_cache_can_hold_writes(req, info);
    info->direct_io = req->mount->options.cache == CACHE_NONE;
#if HAS_NEWER_LIBFUSE
    info->parallel_direct_writes = info->direct_io;
#endif
    if (!info->direct_io)
        info->keep_cache = refresh_mtime(req, node, file) || node->was_changed;
}

void page_cache_release(struct request *req, struct node *node, struct file *file,
                        const struct fuse_file_info *info)
{
    page_cache_settle(req, node, file);
    node->dirtiers -= page_cache_can_hold_writes(req, info);
}

void page_cache_note_change(struct node *node, off_t end)
{
    node->was_changed = true;
    if ((uint64_t)end > node->reported_size)
        node->reported_size = (uint64_t)end;
}

void page_cache_settle(struct request *req, struct node *node, struct file *file)
{
    if (atomic_exchange(&node->was_changed, false))
        refresh_mtime(req, node, file);
}

static void await_kernel(struct request *req, struct node *node, off_t offset)
{
    request_stall(req, true);
    notifier_drop_pages(&req->mount->notifier, fuse_session_fd(req->mount->session),
                        (uintptr_t)node, offset);
    request_stall(req, false);
}

bool page_cache_expire(struct request *req, struct node *node, off_t offset)
{
    bool is_too_late;

    /* In this order, either we see the flag or page_cache_write_back_all(req) sees the count. */
    req->mount->write_backs++;
    is_too_late = req->mount->is_stopping;
    if (!is_too_late)
        await_kernel(req, node, offset);
    req->mount->write_backs--;
    return !is_too_late;
}

void page_cache_expire_attributes(struct request *req, fuse_ino_t ino)
{
    fuse_lowlevel_notify_inval_inode(req->mount->session, ino, -1, 0);
}

int page_cache_write_back(struct request *req, struct node *node, off_t offset)
{
    if (!node->dirtiers)
        return 0;
    return page_cache_expire(req, node, offset) ? 1 : -ENOTCONN;
}

static void write_back_file(struct request *req, struct node *node)
{
    if (node->dirtiers)
        await_kernel(req, node, 0);
}

int page_cache_write_back_all(struct request *req)
{
    while (req->mount->write_backs)
        sleep_for(RECHECK_NS);
    return node_each_open(req, write_back_file);
}
