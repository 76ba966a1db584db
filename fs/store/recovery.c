#include "fs/store/recovery.h"

#include "base/log.h"
#include "crypto/bytes.h"
#include "fs/backing/tree.h"
#include "fs/format/content.h"
#include "fs/store/convert.h"
#include "fs/store/settle.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* An image whose file is not at the path in its note. */
struct orphan {
    struct id id;
    struct note note;
    char name[NAME_MAX + 1]; /* the last part of that path */
    enum {
        FILE_UNSEEN,
        FILE_FINISHED,
        FILE_STUCK
    } state;
};

struct recovery {
    const struct source *source;
    struct orphan *orphans;
    size_t orphan_count;
};

static bool has_suffix(const char *name, const char *suffix)
{
    const char *dot = strrchr(name, '.');

    return dot && strcmp(dot, suffix) == 0;
}

static bool settles(struct request *req, struct staged *staged, int fd)
{
    const int err = settle_conversion(req, staged, fd);

    if (err)
        backing_log(req, LOG_WARNING, fd, "cannot finish its conversion: %s", strerror(-err));
    return !err;
}

/* The file at `path`, with O_PATH, if it is still the inode that the note is about. */
static int open_noted_file(struct request *req, const struct staged *staged, const char *path)
{
    const int fd = tree_open_path(req, staged->source->root_fd, path);
    struct backing_stat attr;

    if (fd < 0)
        return fd;
    if (backing_stat(req, fd, "", &attr) == 0 && S_ISREG(attr.st.st_mode) &&
        staged->note.is_known && attr.st.st_ino == staged->note.inode)
        return fd;
    backing_close(req, fd);
    return -ENOENT;
}

static int add_orphan(struct recovery *recovery, const struct staged *staged, const char *path)
{
    struct orphan *orphans =
        reallocarray(recovery->orphans, recovery->orphan_count + 1, sizeof(*orphans));
    struct orphan *added;

    if (!orphans)
        return -ENOMEM;
    recovery->orphans = orphans;
    added = &orphans[recovery->orphan_count++];
    *added = (struct orphan){.id = staged->id, .note = staged->note};
    snprintf(added->name, sizeof(added->name), "%s", basename(path));
    return 0;
}

static int recover_image(struct request *req, struct recovery *recovery, const struct id *id)
{
    char path[PATH_MAX];
    struct staged *staged;
    int fd, err;

    /* One that cannot be read must not keep the others from being finished. */
    if (staging_load_with_path(req, recovery->source, id, path, &staged) != 0)
        return 0;
    fd = open_noted_file(req, staged, path);
    if (fd < 0) {
        err = add_orphan(recovery, staged, path);
        staging_close(req, staged, false);
        return err;
    }
    staging_close(req, staged, settles(req, staged, fd));
    backing_close(req, fd);
    return 0;
}

static bool read_id(const char *name, struct id *id)
{
    char hex[HEX_SIZE(ID_BYTES)];

    snprintf(hex, sizeof(hex), "%s", name);
    return hex_decode(id->bytes, ID_BYTES, hex);
}

static int recover_name(struct request *req, void *recovery, int dir_fd, const char *name)
{
    char image[HEX_SIZE(ID_BYTES) + sizeof(".image")];
    struct backing_stat attr;
    struct id id;

    if (!read_id(name, &id))
        return 0;
    if (has_suffix(name, ".image"))
        return recover_image(req, recovery, &id);
    snprintf(image, sizeof(image), "%.*s.image", 2 * ID_BYTES, name);
    if (has_suffix(name, ".partial") ||
        (has_suffix(name, ".note") && backing_stat(req, dir_fd, image, &attr) == -ENOENT))
        backing_unlink(req, dir_fd, name, 0);
    return 0;
}

/* In a copy of the source, or on another filesystem, any file can have the note's inode number. */
static bool is_noted_file(struct request *req, const struct orphan *orphan,
                          const struct walk_entry *entry)
{
    struct backing_stat attr;

    if (!orphan->note.is_known || orphan->note.inode != entry->st.st_ino)
        return false;
    if (!orphan->note.birth_ns)
        return strcmp(orphan->name, entry->name) == 0;
    return backing_stat(req, entry->fd, "", &attr) == 0 && attr.birth_ns == orphan->note.birth_ns;
}

static bool has_marker_of(const struct head *head, const struct orphan *orphan)
{
    return head->header.kind == HEADER_CONVERTING &&
           memcmp(&head->header.file, &orphan->id, ID_BYTES) == 0;
}

/* The image stays until the search ends, since a copy may have made two files with its marker. */
static void settle_found(struct request *req, const struct source *source, struct orphan *orphan,
                         int fd)
{
    struct staged *staged;
    const bool is_settled =
        staging_load(req, source, &orphan->id, &staged) == 0 && settles(req, staged, fd);

    staging_close(req, staged, false);
    if (orphan->state != FILE_STUCK)
        orphan->state = is_settled ? FILE_FINISHED : FILE_STUCK;
}

static int search_entry(struct request *req, void *context, const struct walk_entry *entry)
{
    struct recovery *recovery = context;
    struct head head;

    if (entry->depth == 1 && strcmp(entry->name, recovery->source->control_name) == 0)
        return WALK_SKIP;
    if (entry->error || !S_ISREG(entry->st.st_mode) ||
        head_look(req, &head, recovery->source, entry->fd) != 0)
        return 0;
    for (size_t i = 0; i < recovery->orphan_count; i++) {
        struct orphan *orphan = &recovery->orphans[i];

        if (has_marker_of(&head, orphan) || is_noted_file(req, orphan, entry))
            settle_found(req, recovery->source, orphan, entry->fd);
    }
    return 0;
}

/* Should its file turn up, that ends with the same content, and encrypted. */
static void encrypt_image(struct request *req, struct store *store, const struct staged *staged)
{
    struct image sealed;
    uint64_t growth = 0;
    struct file *image;
    int err = file_open(req, store, staged->image.fd, false, &image);

    if (!err) {
        err = file_make_image(req, image, (struct order){.format = &gcm_format}, &sealed, &growth);
        if (sealed.staged)
            err = staging_commit_as(req, sealed.staged, &staged->id);
        discard_unused_image(req, &sealed);
        file_close(req, image);
    }
    store->may_hold_plain_image |= err != 0;
    if (err)
        log_line(LOG_WARNING, "a kept image may be plaintext, and cannot be encrypted yet: %s",
                 strerror(-err));
}

static void dispose_of(struct request *req, struct store *store, const struct orphan *orphan)
{
    struct staged *staged;

    if (staging_load(req, &store->source, &orphan->id, &staged) != 0)
        return;
    if (orphan->state == FILE_UNSEEN) {
        log_line(LOG_WARNING,
                 "%s keeps the image of a conversion whose file is gone; if it is gone for good, "
                 "run measfs fsck --repair",
                 store->source.path);
        encrypt_image(req, store, staged);
    }
    staging_close(req, staged, orphan->state == FILE_FINISHED);
}

int recovery_run(struct request *req, struct store *store)
{
    const struct source *source = &store->source;
    struct recovery recovery = {.source = source};
    int err = tree_each_private_name(req, source->state_fd, STAGING_DIR, recover_name, &recovery);

    if (!err && recovery.orphan_count)
        err = tree_walk(req, source->root_fd, "", search_entry, &recovery);
    for (size_t i = 0; !err && i < recovery.orphan_count; i++)
        dispose_of(req, store, &recovery.orphans[i]);
    free(recovery.orphans);
    return err;
}

static int encrypt_name(struct request *req, void *context, int dir_fd, const char *name)
{
    struct store *store = context;
    struct staged *staged;
    struct id id;

    if (has_suffix(name, ".image") && read_id(name, &id) &&
        staging_load(req, &store->source, &id, &staged) == 0) {
        encrypt_image(req, store, staged);
        staging_close(req, staged, false);
    }
    return 0;
}

void recovery_catch_up(struct request *req, struct store *store)
{
    if (!store->may_hold_plain_image)
        return;
    store->may_hold_plain_image = false;
    if (tree_each_private_name(req, store->source.state_fd, STAGING_DIR, encrypt_name, store) != 0)
        store->may_hold_plain_image = true;
}

struct census {
    const struct source *source;
    struct leftovers *leftovers;
};

/* What cannot be read may be plaintext. */
static int count_name(struct request *req, void *context, int dir_fd, const char *name)
{
    const struct census *census = context;
    struct head head;
    int fd;

    if (!has_suffix(name, ".image") && !has_suffix(name, ".partial"))
        return 0;
    census->leftovers->images++;
    fd = backing_open(req, dir_fd, name, O_RDONLY | O_NONBLOCK, 0);
    census->leftovers->plain += fd < 0 || head_read(req, &head, census->source, fd) != 0 ||
                                head_format(&head)->is_plaintext;
    backing_close(req, fd);
    return 0;
}

int recovery_count(struct request *req, const struct source *source, struct leftovers *leftovers)
{
    *leftovers = (struct leftovers){0};
    return tree_each_private_name(req, source->state_fd, STAGING_DIR, count_name,
                                  &(struct census){source, leftovers});
}

static int discard_name(struct request *req, void *context, int dir_fd, const char *name)
{
    return backing_unlink(req, dir_fd, name, 0);
}

int recovery_discard(struct request *req, const struct source *source)
{
    return tree_each_private_name(req, source->state_fd, STAGING_DIR, discard_name, NULL);
}
