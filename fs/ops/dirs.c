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
static struct listing *listing_of(const struct message *message)
{
    return address_of(message->handle);
}

/* Keeps the node held, so that an open directory stays usable wherever it is moved below us. */
static int open_listing(struct operation *op, uint64_t ino, struct listing **out)
{
    const int flags = O_RDONLY | O_DIRECTORY | (op->mount->store.noatime ? O_NOATIME : 0);
    const struct source *source = &op->mount->store.source;
    struct held directory;
    int fd = hold(op->req, ino, &directory);

    if (fd == 0 && source_hides_names(source) && !source->keyring)
        fd = -ENOKEY;
    if (fd == 0)
        fd = backing_reopen(op->req, directory.fd, flags);
    *out = fd < 0 ? NULL : calloc(1, sizeof(**out));
    if (*out) {
        (*out)->fd = fd;
        directory.node->was_searched = false;
        pthread_mutex_lock(&op->mount->handles_lock);
        LIST_INSERT_HEAD(&op->mount->listings, *out, link);
        pthread_mutex_unlock(&op->mount->handles_lock);
        return 0;
    }
    backing_close(op->req, fd);
    release(op->req, &directory);
    return fd < 0 ? fd : -ENOMEM;
}

int op_opendir(struct operation *op)
{
    struct listing *listing = NULL;
    const int err = is_control(op->in.node) ? 0 : open_listing(op, op->in.node, &listing);

    reply_append(&op->out, &(struct open_answer){.handle = (uintptr_t)listing},
                 sizeof(struct open_answer));
    return err;
}

/* One reply in the making. */
struct page {
    bool with_attrs; /* in its form; an entry can still go without */
    bool looks_up;
    uint8_t *buffer;
    size_t size;
    size_t used;
};

static bool has_room(const struct page *page, const char *name)
{
    return dirent_size(name, page->with_attrs) <= page->size - page->used;
}

static void append(struct page *page, const char *name, const struct entry *entry, off_t next)
{
    dirent_encode(page->buffer + page->used, name, page->with_attrs, entry, (uint64_t)next);
    page->used += dirent_size(name, page->with_attrs);
}

/* A name that cannot be looked up is listed without attributes; stat() will then say why. */
static int append_found(struct operation *op, struct page *page, const struct held *directory,
                        const struct dirent64 *found, const struct name *name)
{
    struct entry entry;
    int err = 0;

    if (!page->looks_up || is_dot_or_dotdot(found->d_name) ||
        look_up_as(op, directory, name, &entry) != 0) {
        entry = (struct entry){
            .attr = {.st_ino = found->d_ino, .st_mode = (mode_t)DTTOIF(found->d_type)}};
        err = inode_number_map(&op->mount->numbers, directory->node->dev, &entry.attr.st_ino);
    }
    if (!err)
        append(page, name->shown, &entry, found->d_off);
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

/* Returns 1 and fills `name`, or 0 for an entry that is left out. */
static int reveal(struct operation *op, const struct held *held, const char *stored,
                  struct name *name)
{
    const struct directory directory = held_directory(op->req, held);
    const int kind = name_reveal(op->req, &directory, stored, name);

    if (kind != ENTRY_USERS)
        return MIN(kind, 0);
    return !names_control(op->req, op->in.node, name->shown) &&
           !is_half_made_name(directory.source, name->shown);
}

static int fill_from_source(struct operation *op, struct page *page, struct node *node,
                            struct listing *listing, off_t offset)
{
    const struct held directory = {.node = node, .fd = listing->fd};
    const bool reads_headers = page->looks_up && op->mount->store.source.keyed;
    const long waits = reads_headers ? backing_waits() : 0;
    const struct directory names = held_directory(op->req, &directory);
    const struct dirent64 *found = NULL;
    unsigned files = 0;
    int err = offset == listing->position ? 0 : listing_seek(op->req, listing, offset);

    while (!err && (err = listing_peek(op->req, listing, &found)) == 0 && found) {
        struct name name;
        int is_shown = reveal(op, &directory, found->d_name, &name);

        /* It takes the right to search a directory to read what a name needs, but not to list it.
         */
        if (is_shown == -EACCES) {
            const mode_t mode = tree_open_up(op->req, listing->fd);

            is_shown = reveal(op, &directory, found->d_name, &name);
            tree_close_up(op->req, listing->fd, mode);
        }
        if (is_shown > 0 && !has_room(page, name.shown))
            break;
        err = is_shown > 0 ? append_found(op, page, &directory, found, &name) : is_shown;
        if (!err)
            listing_advance(listing);
        if (!err && reads_headers && found->d_type == DT_REG && files++ % WAIT_CHECK_PERIOD == 0 &&
            backing_waits() != waits)
            prefetch_headers(op->req, listing);
    }
    if (!err && !found)
        directory_note_listed(&names);
    return err;
}

static void fill_from_control(struct operation *op, struct page *page, off_t offset)
{
    struct entry entry = {0};
    const char *name;

    while ((name = control_list(op, offset, &entry.attr)) && has_room(page, name))
        append(page, name, &entry, ++offset);
}

static void set_under_way(struct node *node, struct listing *listing, bool is_under_way)
{
    node->directory->listings += (unsigned)(is_under_way - listing->is_under_way);
    listing->is_under_way = is_under_way;
}

int op_readdir(struct operation *op)
{
    struct node *node = node_of(op->req, op->in.node);
    struct listing *listing = listing_of(&op->in);
    const bool with_attrs = op->in.opcode == FUSE_READDIRPLUS;
    struct page page = {.with_attrs = with_attrs,
                        .looks_up = with_attrs && node &&
                                    (listing->consumed < EAGER_ENTRIES || node->was_searched),
                        .buffer = op->buffer,
                        .size = MIN(op->in.size, MAX_IO_BYTES)};
    const int err = node ? fill_from_source(op, &page, node, listing, (off_t)op->in.offset) : 0;

    if (node)
        set_under_way(node, listing, page.used > 0);
    else
        fill_from_control(op, &page, (off_t)op->in.offset);
    /* Entries hold references, so they go out; the next request meets the error again. */
    return reply_data(&op->out, page.buffer, err && page.used == 0 ? err : (ssize_t)page.used);
}

int op_releasedir(struct operation *op)
{
    struct listing *listing = listing_of(&op->in);

    if (!listing)
        return 0;
    set_under_way(node_of(op->req, op->in.node), listing, false);
    backing_close(op->req, listing->fd);
    pthread_mutex_lock(&op->mount->handles_lock);
    LIST_REMOVE(listing, link);
    pthread_mutex_unlock(&op->mount->handles_lock);
    free(listing);
    node_release(op->req, node_of(op->req, op->in.node));
    return 0;
}

void free_unreleased_listings(struct request *req, struct mount *mount)
{
    for (struct listing *listing = LIST_FIRST(&mount->listings), *next; listing; listing = next) {
        next = LIST_NEXT(listing, link);
        backing_close(req, listing->fd);
        free(listing);
    }
}

int op_fsyncdir(struct operation *op)
{
    return is_control(op->in.node)
               ? 0
               : backing_sync(op->req, listing_of(&op->in)->fd, op->in.is_data_only);
}
