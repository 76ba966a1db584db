#include "fs/store/staging.h"

#include "crypto/bytes.h"
#include "crypto/secret.h"
#include "fs/backing/tree.h"

#include <assert.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#define CAPABILITY_XATTR "security.capability"

/* For the extent trees, and the pages by which holes shift. */
#define SPARE_BYTES 32768

/* Stored beside the image. The inode and path are only a hint: the marker is what counts. */
struct stored_note {
    uint8_t magic[8];
    uint8_t inode[8];
    uint8_t mode[4];
    uint8_t times[2][12]; /* seconds, nanoseconds */
    uint8_t capability_size[4];
    uint8_t capability[MAX_CAPABILITY_BYTES];
    char path[PATH_MAX]; /* relative to the source; the note ends with its NUL */
};

static_assert(offsetof(struct stored_note, path) == 80, "the note has no padding");

static const uint8_t note_magic[8] = "MFSNOTE1";

struct staged_name {
    char text[HEX_SIZE(ID_BYTES) + sizeof(".partial")];
};

static struct staged_name name_of(const struct id *id, const char *suffix)
{
    struct staged_name name;
    char hex[HEX_SIZE(ID_BYTES)];

    hex_encode(hex, id->bytes, ID_BYTES);
    snprintf(name.text, sizeof(name.text), "%s%s", hex, suffix);
    return name;
}

static int staged_new(struct request *req, const struct source *source, bool create,
                      struct staged **out)
{
    struct staged *staged = malloc(sizeof(*staged));

    *out = staged;
    if (!staged)
        return -ENOMEM;
    *staged = (struct staged){.source = source, .image = NO_BACKING_FILE};
    staged->dir_fd = tree_open_private_dir(req, source->state_fd, STAGING_DIR, create);
    return MIN(staged->dir_fd, 0);
}

void staging_close(struct request *req, struct staged *staged, bool discard)
{
    if (!staged)
        return;
    if (discard && staged->dir_fd >= 0) {
        int err = backing_unlink(req, staged->dir_fd, name_of(&staged->id, ".image").text, 0);

        backing_unlink(req, staged->dir_fd, name_of(&staged->id, ".partial").text, 0);
        /* The note is how the next mount finds an image that would not go. */
        if (!err || err == -ENOENT)
            backing_unlink(req, staged->dir_fd, name_of(&staged->id, ".note").text, 0);
    }
    backing_file_close(req, &staged->image);
    backing_close(req, staged->dir_fd);
    free(staged);
}

static int close_on_error(struct request *req, int err, struct staged **staged)
{
    if (err) {
        staging_close(req, *staged, false);
        *staged = NULL;
    }
    return err;
}

static int read_attrs(struct request *req, int fd, struct kept_attrs *attrs)
{
    struct backing_stat attr;
    int err = backing_stat(req, fd, "", &attr);
    ssize_t size;

    if (err)
        return err;
    size =
        backing_getxattr(req, fd, CAPABILITY_XATTR, attrs->capability, sizeof(attrs->capability));
    if (size < 0 && size != -ENODATA && size != -EOPNOTSUPP)
        return (int)size;
    attrs->known = true;
    attrs->mode = attr.st.st_mode;
    attrs->times[0] = attr.st.st_atim;
    attrs->times[1] = attr.st.st_mtim;
    attrs->capability_size = (size_t)MAX(size, 0);
    return 0;
}

static int restore_attrs(struct request *req, int fd, const struct kept_attrs *attrs)
{
    int err = 0;

    if (!attrs->known)
        return 0;
    if (attrs->mode & (S_ISUID | S_ISGID))
        err = backing_chmod(req, fd, attrs->mode);
    if (!err && attrs->capability_size)
        err = backing_setxattr(req, fd, CAPABILITY_XATTR, attrs->capability, attrs->capability_size,
                               0);
    /* Without privilege, these are lost as after any other write. */
    if (!err || err == -EPERM)
        err = backing_utimens(req, fd, attrs->times);
    return err == -EPERM ? 0 : err;
}

int staging_begin(struct request *req, const struct source *source, int target_fd,
                  struct staged **out)
{
    int err = staged_new(req, source, true, out);
    struct staged *staged = *out;

    if (!err)
        err = read_attrs(req, target_fd, &staged->attrs);
    if (!err)
        err = random_bytes(&staged->id, ID_BYTES);
    if (!err) {
        staged->image =
            buffered_file(backing_open(req, staged->dir_fd, name_of(&staged->id, ".partial").text,
                                       O_RDWR | O_CREAT | O_EXCL, S_IRUSR | S_IWUSR));
        err = MIN(staged->image.fd, 0);
    }
    return close_on_error(req, err, out);
}

static int write_note(struct request *req, const struct staged *staged, int target_fd, ino_t inode)
{
    const struct kept_attrs *attrs = &staged->attrs;
    struct stored_note note = {0};
    char root[PATH_MAX], path[PATH_MAX];

    memcpy(note.magic, note_magic, sizeof(note_magic));
    put_le(note.inode, inode, 8);
    put_le(note.mode, attrs->mode, 4);
    for (size_t i = 0; i < 2; i++) {
        put_le(note.times[i], (uint64_t)attrs->times[i].tv_sec, 8);
        put_le(note.times[i] + 8, (uint64_t)attrs->times[i].tv_nsec, 4);
    }
    put_le(note.capability_size, attrs->capability_size, 4);
    memcpy(note.capability, attrs->capability, attrs->capability_size);

    backing_path(req, staged->source->root_fd, root);
    backing_path(req, target_fd, path);
    if (path_is_within(path, root))
        snprintf(note.path, sizeof(note.path), "%s", path + strlen(root));
    return tree_replace_file(req, staged->dir_fd, name_of(&staged->id, ".note").text, &note,
                             offsetof(struct stored_note, path) + strlen(note.path) + 1);
}

/* Returns -ENOENT for a note that is missing or unusable. */
static int read_note(struct request *req, struct staged *staged, struct stored_note *note)
{
    struct kept_attrs *attrs = &staged->attrs;
    ssize_t size = tree_read_file(req, staged->dir_fd, name_of(&staged->id, ".note").text, note,
                                  sizeof(*note));

    if (size < 0 && size != -EFBIG)
        return (int)size;
    if (size <= (ssize_t)offsetof(struct stored_note, path) || ((const char *)note)[size - 1] ||
        memcmp(note->magic, note_magic, sizeof(note_magic)) != 0 ||
        get_le(note->capability_size, 4) > MAX_CAPABILITY_BYTES)
        return -ENOENT;

    attrs->known = true;
    attrs->mode = (mode_t)get_le(note->mode, 4);
    for (size_t i = 0; i < 2; i++) {
        attrs->times[i].tv_sec = (time_t)get_le(note->times[i], 8);
        attrs->times[i].tv_nsec = (long)get_le(note->times[i] + 8, 4);
    }
    attrs->capability_size = get_le(note->capability_size, 4);
    memcpy(attrs->capability, note->capability, attrs->capability_size);
    return 0;
}

static int check_room(struct request *req, int target_fd, const struct stat *target,
                      const struct stat *image)
{
    uint64_t growth = (uint64_t)MAX(image->st_blocks - target->st_blocks, 0) * S_BLKSIZE;
    struct statvfs filesystem;
    int err = backing_statvfs(req, target_fd, &filesystem);

    /* A filesystem that reports no size at all does not keep count. */
    if (err || filesystem.f_blocks == 0)
        return err;
    return filesystem.f_bavail * filesystem.f_frsize >= growth + SPARE_BYTES ? 0 : -ENOSPC;
}

int staging_commit(struct request *req, struct staged *staged, int target_fd)
{
    struct backing_stat target, image;
    int err = backing_sync(req, staged->image.fd, false);

    if (!err)
        err = backing_stat(req, target_fd, "", &target);
    if (!err)
        err = backing_stat(req, staged->image.fd, "", &image);
    if (!err)
        err = write_note(req, staged, target_fd, target.st.st_ino);
    if (!err)
        err = check_room(req, target_fd, &target.st, &image.st);
    if (!err)
        err = backing_rename(req, staged->dir_fd, name_of(&staged->id, ".partial").text,
                             staged->dir_fd, name_of(&staged->id, ".image").text, 0);
    return err ? err : backing_sync(req, staged->dir_fd, false);
}

/* Yields a `staged` to be closed even on failure. */
static int open_image(struct request *req, const struct source *source, const struct id *id,
                      struct staged **out)
{
    int err = staged_new(req, source, false, out);

    if (err)
        return err;
    (*out)->id = *id;
    (*out)->image = buffered_file(
        backing_open(req, (*out)->dir_fd, name_of(id, ".image").text, O_RDONLY | O_NONBLOCK, 0));
    return MIN((*out)->image.fd, 0);
}

int staging_load(struct request *req, const struct source *source, const struct id *id,
                 struct staged **out)
{
    struct stored_note note;
    int err = open_image(req, source, id, out);

    if (err)
        return close_on_error(req, err == -ENOENT ? -EBADMSG : err, out);
    err = read_note(req, *out, &note);
    return close_on_error(req, err == -ENOENT ? 0 : err, out);
}

static int copy_range(struct request *req, const struct staged *staged,
                      const struct backing_file *target, uint64_t from, uint64_t to)
{
    uint8_t *buffer = scratch(req, SCRATCH_STAGING);
    int err = buffer ? 0 : -ENOMEM;

    while (!err && from < to) {
        size_t length = MIN(MAX_IO_BYTES - from % MAX_IO_BYTES, to - from);
        ssize_t got = backing_read(req, &staged->image, buffer, length, from);

        if (got != (ssize_t)length)
            return got < 0 ? (int)got : -EIO;
        err = backing_write(req, target, buffer, length, from, NULL);
        from += length;
    }
    return err;
}

/* Carries over all of the image's holes, or all of its data, from behind the marker on. */
static int copy_extents(struct request *req, const struct staged *staged,
                        const struct backing_file *target, uint64_t size, bool holes)
{
    int err = 0;

    for (uint64_t at = HEADER_BYTES; !err && at < size;) {
        int64_t data = backing_seek(req, staged->image.fd, (int64_t)at, SEEK_DATA);
        int64_t hole = data < 0 ? data : backing_seek(req, staged->image.fd, data, SEEK_HOLE);

        if (data == -ENXIO)
            data = hole = (int64_t)size;
        if (hole < 0)
            return (int)hole;
        if (holes && (uint64_t)data > at)
            err = backing_zero(req, target, at, (uint64_t)data - at);
        else if (!holes)
            err = copy_range(req, staged, target, (uint64_t)data, (uint64_t)hole);
        at = (uint64_t)hole;
    }
    return err;
}

static int build_marker(const struct staged *staged, uint8_t *marker)
{
    struct header header = {.kind = HEADER_CONVERTING, .file = staged->id};
    struct file_key *no_key;

    return header_build(marker, &header, &staged->source->id, NULL, &no_key);
}

/*
 * One atomic step has to remove the marker and leave the final bytes. Usually that is the write of
 * the head. A file too short to overwrite the marker's first copy still has the second, so there
 * the last step is the truncation.
 */
static int remove_marker(struct request *req, const struct staged *staged,
                         const struct backing_file *target, uint64_t size)
{
    bool tiny = size < HEADER_COPY_BYTES;
    uint64_t head = MIN(size, (uint64_t)HEADER_BYTES);
    int err =
        tiny ? copy_range(req, staged, target, 0, head) : backing_truncate(req, target->fd, size);

    if (!err)
        err = backing_sync(req, target->fd, true);
    if (err)
        return err;
    return tiny ? backing_truncate(req, target->fd, size)
                : copy_range(req, staged, target, 0, head);
}

static int finish(struct request *req, const struct staged *staged, int target_fd)
{
    int err = restore_attrs(req, target_fd, &staged->attrs);

    return err ? err : backing_sync(req, target_fd, false);
}

int staging_install(struct request *req, const struct staged *staged,
                    const struct backing_file *target)
{
    uint8_t marker[HEADER_BYTES];
    struct backing_stat image;
    uint64_t size;
    int err = backing_stat(req, staged->image.fd, "", &image);

    if (err)
        return err;
    size = (uint64_t)image.st.st_size;
    err = build_marker(staged, marker);
    if (!err)
        err = backing_write(req, target, marker, sizeof(marker), 0, NULL);
    if (!err)
        err = backing_sync(req, target->fd, true);
    /* Whatever frees space comes before what takes it. */
    if (!err)
        err = backing_truncate(req, target->fd, MAX(size, (uint64_t)HEADER_BYTES));
    if (!err)
        err = copy_extents(req, staged, target, size, true);
    if (!err)
        err = copy_extents(req, staged, target, size, false);
    if (!err)
        err = backing_sync(req, target->fd, true);
    if (!err)
        err = remove_marker(req, staged, target, size);
    return err ? err : finish(req, staged, target->fd);
}

/* The file that the note points to, open for writing, if it is still the same inode. */
static int open_noted_target(struct request *req, const struct source *source,
                             const struct stored_note *note)
{
    struct backing_stat attr;
    int path_fd = tree_open_path(req, source->root_fd, note->path);
    int fd = path_fd < 0 ? path_fd : backing_stat(req, path_fd, "", &attr);

    if (fd == 0 && (!S_ISREG(attr.st.st_mode) || attr.st.st_ino != get_le(note->inode, 8)))
        fd = -ENOENT;
    if (fd == 0)
        fd = backing_reopen(req, path_fd, O_RDWR);
    backing_close(req, path_fd);
    return fd;
}

/* Brings the file to one side or the other, after which the image is no longer needed. */
static int settle(struct request *req, const struct staged *staged,
                  const struct backing_file *target)
{
    uint8_t found[HEADER_BYTES], wanted[HEADER_BYTES], marker[HEADER_BYTES];
    ssize_t found_size = backing_read(req, target, found, sizeof(found), 0);
    ssize_t wanted_size = backing_read(req, &staged->image, wanted, sizeof(wanted), 0);
    int err = build_marker(staged, marker);
    struct header header;

    if (err || found_size < 0 || wanted_size < 0)
        return err ? err : (int)MIN(found_size, wanted_size);
    if (found_size == wanted_size && memcmp(found, wanted, (size_t)found_size) == 0)
        return finish(req, staged, target->fd);

    /* A power cut can keep the marker's bytes and lose the length that a short file gained. */
    header = header_parse(found, (size_t)found_size, &staged->source->id);
    if ((header.kind == HEADER_CONVERTING && memcmp(&header.file, &staged->id, ID_BYTES) == 0) ||
        (found_size > 0 && memcmp(found, marker, (size_t)found_size) == 0))
        return staging_install(req, staged, target);
    /* A header too damaged to tell may be the marker, and the image the only copy. */
    return header.kind == HEADER_DAMAGED ? -EBADMSG : 0;
}

static void recover_image(struct request *req, const struct source *source, const struct id *id)
{
    struct backing_file target = NO_BACKING_FILE;
    struct stored_note note;
    struct staged *staged;
    int err = open_image(req, source, id, &staged);

    if (err == -ENOENT) {
        staging_close(req, staged, true);
        return;
    }
    if (!err)
        err = read_note(req, staged, &note);
    if (!err)
        target = buffered_file(open_noted_target(req, source, &note));
    if (target.fd >= 0) {
        err = settle(req, staged, &target);
        if (err)
            log_line(LOG_WARNING, "cannot finish converting %s%s: %s", source->path, note.path,
                     strerror(-err));
    }
    staging_close(req, staged, target.fd >= 0 && !err);
    backing_file_close(req, &target);
}

static int recover_name(struct request *req, void *context, int dir_fd, const char *name)
{
    const char *suffix = strrchr(name, '.');
    char hex[HEX_SIZE(ID_BYTES)];
    struct id id;

    snprintf(hex, sizeof(hex), "%s", name);
    if (!suffix || !hex_decode(id.bytes, ID_BYTES, hex))
        return 0;
    if (strcmp(suffix, ".partial") == 0)
        backing_unlink(req, dir_fd, name, 0);
    else if (strcmp(suffix, ".note") == 0)
        recover_image(req, context, &id);
    return 0;
}

static int each_staged_name(struct request *req, const struct source *source, name_visitor *visit,
                            void *context)
{
    int dir_fd = tree_open_private_dir(req, source->state_fd, STAGING_DIR, false);
    int err = dir_fd < 0 ? dir_fd : tree_each_name(req, dir_fd, visit, context);

    backing_close(req, dir_fd);
    return err == -ENOENT ? 0 : err;
}

int staging_recover(struct request *req, const struct source *source)
{
    return each_staged_name(req, source, recover_name, (void *)source);
}

struct sweep {
    bool discard;
    int images;
};

static int sweep_name(struct request *req, void *context, int dir_fd, const char *name)
{
    struct sweep *sweep = context;
    const char *suffix = strrchr(name, '.');

    sweep->images += suffix && strcmp(suffix, ".image") == 0;
    return sweep->discard ? backing_unlink(req, dir_fd, name, 0) : 0;
}

int staging_sweep(struct request *req, const struct source *source, bool discard)
{
    struct sweep sweep = {.discard = discard};
    int err = each_staged_name(req, source, sweep_name, &sweep);

    return err ? err : sweep.images;
}
