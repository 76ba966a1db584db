/* Listing directories. Offsets are the source's own, so deleting entries disturbs no listing. */
#include "fs/backing/tree.h"
#include "fs/ops/control.h"
#include "fs/ops/ops.h"
#include "fs/store/directory.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

/*
 * Attributes that come with a listing spare a lookup for each entry, which rm -r and ls -l need.
 * For ls or find they are wasted, so beyond this many entries it takes a lookup to get more.
 */
#define EAGER_ENTRIES 1024

/* It takes a system call to learn whether a header was waited for. One file in so many pays it. */
#define WAIT_CHECK_PERIOD 4

/* The kernel sends one request at a time for an open directory. */
static struct listing *listing_of(const struct fuse_file_info *info)
{
    return address_of(info->fh);
}

static void close_listing(struct request *req, fuse_ino_t ino, struct listing *listing)
{
    if (!listing)
        return;
    backing_close(req, listing->fd);
    free(listing);
    node_release(req, node_of(req, ino));
}

/* Keeps the node held, so that an open directory stays usable wherever it is moved below us. */
static int open_listing(struct request *req, fuse_ino_t ino, struct listing **out)
{
    const int flags = O_RDONLY | O_DIRECTORY | (req->mount->store.noatime ? O_NOATIME : 0);
    struct held directory;
    int fd = hold(req, ino, &directory);

    if (fd == 0)
        fd = backing_reopen(req, directory.fd, flags);
    *out = fd < 0 ? NULL : calloc(1, sizeof(**out));
    if (*out) {
        (*out)->fd = fd;
        directory.node->was_searched = false;
        return 0;
    }
    backing_close(req, fd);
    release(req, &directory);
    return fd < 0 ? fd : -ENOMEM;
}

static void op_opendir(fuse_req_t fuse, fuse_ino_t ino, struct fuse_file_info *info)
{
    struct request *req = request_of(fuse);
    struct listing *listing = NULL;
    int err = is_control(ino) ? 0 : open_listing(req, ino, &listing);

    info->fh = (uintptr_t)listing;
    if (err)
        reply_status(req, err);
    else if (REPLY(req, fuse_reply_open, info) != 0)
        close_listing(req, ino, listing);
}

/* One reply in the making. */
struct page {
    struct request *req;
    bool with_attrs; /* in its form; an entry can still go without */
    bool looks_up;
    char *buffer;
    size_t size;
    size_t used;
};

static bool has_room(const struct page *page, const char *name)
{
    size_t needed = page->with_attrs
                        ? fuse_add_direntry_plus(page->req->fuse, NULL, 0, name, NULL, 0)
                        : fuse_add_direntry(page->req->fuse, NULL, 0, name, NULL, 0);

    return needed <= page->size - page->used;
}

static void append(struct page *page, const char *name, const struct fuse_entry_param *entry,
                   off_t next)
{
    char *end = page->buffer + page->used;
    size_t room = page->size - page->used;

    if (page->with_attrs)
        page->used += fuse_add_direntry_plus(page->req->fuse, end, room, name, entry, next);
    else
        page->used += fuse_add_direntry(page->req->fuse, end, room, name, &entry->attr, next);
}

/* A name that cannot be looked up is listed without attributes; stat() will then say why. */
static int append_found(struct page *page, const struct held *directory,
                        const struct dirent64 *found)
{
    struct request *req = page->req;
    struct fuse_entry_param entry;
    int err = 0;

    if (!page->looks_up || is_dot_or_dotdot(found->d_name) ||
        look_up(req, directory, found->d_name, &entry) != 0) {
        entry = (struct fuse_entry_param){
            .attr = {.st_ino = found->d_ino, .st_mode = (mode_t)DTTOIF(found->d_type)}};
        err = inode_number_map(&req->mount->numbers, directory->node->dev, &entry.attr.st_ino);
    }
    if (!err)
        append(page, found->d_name, &entry, found->d_off);
    return err;
}

/*
 * A file's size takes its header, and from a cold disk, headers that are read one after the other
 * make a listing slow. So once one was waited for, the device is given all that are to come.
 */
static void prefetch_headers(struct request *req, struct listing *listing)
{
    const struct account_scope scope = account_enter(&req->span, FOR_HEADER);
    const struct dirent64 *coming;

    while ((coming = listing_foresee(listing)))
        if (coming->d_type == DT_REG)
            backing_prefetch_head(req, listing->fd, coming->d_name);
    account_leave(&req->span, scope);
}

static int fill_from_source(struct page *page, struct node *node, struct listing *listing,
                            off_t offset)
{
    struct request *req = page->req;
    const struct held directory = {node, listing->fd};
    const fuse_ino_t ino = node == req->nodes->root ? FUSE_ROOT_ID : (uintptr_t)node;
    const bool reads_headers = page->looks_up && req->mount->store.source.keyed;
    const long waits = reads_headers ? backing_waits() : 0;
    const struct dirent64 *found;
    unsigned files = 0;
    int err = offset == listing->position ? 0 : listing_seek(req, listing, offset);

    while (!err && (err = listing_peek(req, listing, &found)) == 0 && found &&
           has_room(page, found->d_name)) {
        if (!names_control(req, ino, found->d_name) &&
            !is_half_made_name(&req->mount->store.source, found->d_name))
            err = append_found(page, &directory, found);
        if (!err)
            listing_advance(listing);
        if (!err && reads_headers && found->d_type == DT_REG && files++ % WAIT_CHECK_PERIOD == 0 &&
            backing_waits() != waits)
            prefetch_headers(req, listing);
    }
    return err;
}

static void fill_from_control(struct page *page, off_t offset)
{
    struct fuse_entry_param entry = {0};
    const char *name;

    while ((name = control_list(page->req, offset, &entry.attr)) && has_room(page, name))
        append(page, name, &entry, ++offset);
}

static void read_directory(struct request *req, fuse_ino_t ino, size_t size, off_t offset,
                           struct listing *listing, bool with_attrs)
{
    struct node *node = node_of(req, ino);
    struct page page = {.req = req,
                        .with_attrs = with_attrs,
                        .looks_up = with_attrs && node &&
                                    (listing->consumed < EAGER_ENTRIES || node->was_searched),
                        .buffer = (char *)scratch(req, SCRATCH_CONTENT),
                        .size = MIN(size, MAX_IO_BYTES)};
    int err = page.buffer ? 0 : -ENOMEM;

    if (!err && !node)
        fill_from_control(&page, offset);
    else if (!err)
        err = fill_from_source(&page, node, listing, offset);
    /* Entries hold references, so they go out; the next request meets the error again. */
    reply_data(req, page.buffer, err && page.used == 0 ? err : (ssize_t)page.used);
}

static void op_readdir(fuse_req_t fuse, fuse_ino_t ino, size_t size, off_t offset,
                       struct fuse_file_info *info)
{
    read_directory(request_of(fuse), ino, size, offset, listing_of(info), false);
}

static void op_readdirplus(fuse_req_t fuse, fuse_ino_t ino, size_t size, off_t offset,
                           struct fuse_file_info *info)
{
    read_directory(request_of(fuse), ino, size, offset, listing_of(info), true);
}

static void op_releasedir(fuse_req_t fuse, fuse_ino_t ino, struct fuse_file_info *info)
{
    struct request *req = request_of(fuse);

    close_listing(req, ino, listing_of(info));
    reply_status(req, 0);
}

static void op_fsyncdir(fuse_req_t fuse, fuse_ino_t ino, int data_only, struct fuse_file_info *info)
{
    struct request *req = request_of(fuse);

    reply_status(req, is_control(ino) ? 0 : backing_sync(req, listing_of(info)->fd, data_only));
}

void dirs_register(struct fuse_lowlevel_ops *ops)
{
    ops->opendir = op_opendir;
    ops->readdir = op_readdir;
    ops->readdirplus = op_readdirplus;
    ops->releasedir = op_releasedir;
    ops->fsyncdir = op_fsyncdir;
}
