#include "fs/store/staging.h"

#include "base/log.h"
#include "crypto/bytes.h"
#include "crypto/secret.h"
#include "fs/backing/tree.h"
#include "fs/util/scratch.h"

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

static int staged_new(const struct source *source, bool create, struct staged **out)
{
    struct staged *staged = malloc(sizeof(*staged));

    *out = staged;
    if (!staged)
        return -ENOMEM;
    *staged = (struct staged){.source = source, .image = NO_BACKING_FILE};
    staged->dir_fd = tree_open_private_dir(source->state_fd, STAGING_DIR, create);
    return MIN(staged->dir_fd, 0);
}

void staging_close(struct staged *staged, bool discard)
{
    if (!staged)
        return;
    if (discard && staged->dir_fd >= 0) {
        int err = backing_unlink(staged->dir_fd, name_of(&staged->id, ".image").text, 0);

        backing_unlink(staged->dir_fd, name_of(&staged->id, ".partial").text, 0);
        /* The note is how the next mount finds an image that would not go. */
        if (!err || err == -ENOENT)
            backing_unlink(staged->dir_fd, name_of(&staged->id, ".note").text, 0);
    }
    backing_file_close(&staged->image);
    backing_close(staged->dir_fd);
    free(staged);
}

static int close_on_error(int err, struct staged **staged)
{
    if (err) {
        staging_close(*staged, false);
        *staged = NULL;
    }
    return err;
}

static int read_attrs(int fd, struct kept_attrs *attrs)
{
    struct backing_stat attr;
    int err = backing_stat(fd, "", &attr);
    ssize_t size;

    if (err)
        return err;
    size = backing_getxattr(fd, CAPABILITY_XATTR, attrs->capability, sizeof(attrs->capability));
    if (size < 0 && size != -ENODATA && size != -EOPNOTSUPP)
        return (int)size;
    attrs->known = true;
    attrs->mode = attr.st.st_mode;
    attrs->times[0] = attr.st.st_atim;
    attrs->times[1] = attr.st.st_mtim;
    attrs->capability_size = (size_t)MAX(size, 0);
    return 0;
}

static int restore_attrs(int fd, const struct kept_attrs *attrs)
{
    int err = 0;

    if (!attrs->known)
        return 0;
    if (attrs->mode & (S_ISUID | S_ISGID))
        err = backing_chmod(fd, attrs->mode);
    if (!err && attrs->capability_size)
        err = backing_setxattr(fd, CAPABILITY_XATTR, attrs->capability, attrs->capability_size, 0);
    /* Without privilege, these are lost as after any other write. */
    if (!err || err == -EPERM)
        err = backing_utimens(fd, attrs->times);
    return err == -EPERM ? 0 : err;
}

int staging_begin(const struct source *source, int target_fd, struct staged **out)
{
    int err = staged_new(source, true, out);
    struct staged *staged = *out;

    if (!err)
        err = read_attrs(target_fd, &staged->attrs);
    if (!err)
        err = random_bytes(&staged->id, ID_BYTES);
    if (!err) {
        staged->image =
            buffered_file(backing_open(staged->dir_fd, name_of(&staged->id, ".partial").text,
                                       O_RDWR | O_CREAT | O_EXCL, S_IRUSR | S_IWUSR));
        err = MIN(staged->image.fd, 0);
    }
    return close_on_error(err, out);
}

static int write_note(const struct staged *staged, int target_fd, ino_t inode)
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

    backing_path(staged->source->root_fd, root);
    backing_path(target_fd, path);
    if (path_is_within(path, root))
        snprintf(note.path, sizeof(note.path), "%s", path + strlen(root));
    return tree_replace_file(staged->dir_fd, name_of(&staged->id, ".note").text, &note,
                             offsetof(struct stored_note, path) + strlen(note.path) + 1);
}

/* Returns -ENOENT for a note that is missing or unusable. */
static int read_note(struct staged *staged, struct stored_note *note)
{
    struct kept_attrs *attrs = &staged->attrs;
    ssize_t size =
        tree_read_file(staged->dir_fd, name_of(&staged->id, ".note").text, note, sizeof(*note));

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

static int check_room(int target_fd, const struct stat *target, const struct stat *image)
{
    uint64_t growth = (uint64_t)MAX(image->st_blocks - target->st_blocks, 0) * S_BLKSIZE;
    struct statvfs filesystem;
    int err = backing_statvfs(target_fd, &filesystem);

    /* A filesystem that reports no size at all does not keep count. */
    if (err || filesystem.f_blocks == 0)
        return err;
    return filesystem.f_bavail * filesystem.f_frsize >= growth + SPARE_BYTES ? 0 : -ENOSPC;
}

int staging_commit(struct staged *staged, int target_fd)
{
    struct backing_stat target, image;
    int err = backing_sync(staged->image.fd, false);

    if (!err)
        err = backing_stat(target_fd, "", &target);
    if (!err)
        err = backing_stat(staged->image.fd, "", &image);
    if (!err)
        err = write_note(staged, target_fd, target.st.st_ino);
    if (!err)
        err = check_room(target_fd, &target.st, &image.st);
    if (!err)
        err = backing_rename(staged->dir_fd, name_of(&staged->id, ".partial").text, staged->dir_fd,
                             name_of(&staged->id, ".image").text, 0);
    return err ? err : backing_sync(staged->dir_fd, false);
}

/* Yields a `staged` to be closed even on failure. */
static int open_image(const struct source *source, const struct id *id, struct staged **out)
{
    int err = staged_new(source, false, out);

    if (err)
        return err;
    (*out)->id = *id;
    (*out)->image = buffered_file(
        backing_open((*out)->dir_fd, name_of(id, ".image").text, O_RDONLY | O_NONBLOCK, 0));
    return MIN((*out)->image.fd, 0);
}

int staging_load(const struct source *source, const struct id *id, struct staged **out)
{
    struct stored_note note;
    int err = open_image(source, id, out);

    if (err)
        return close_on_error(err == -ENOENT ? -EBADMSG : err, out);
    err = read_note(*out, &note);
    return close_on_error(err == -ENOENT ? 0 : err, out);
}

static int copy_range(const struct staged *staged, const struct backing_file *target, uint64_t from,
                      uint64_t to)
{
    uint8_t *buffer = scratch(SCRATCH_STAGING);
    int err = buffer ? 0 : -ENOMEM;

    while (!err && from < to) {
        size_t length = MIN(MAX_IO_BYTES - from % MAX_IO_BYTES, to - from);
        ssize_t got = backing_read(&staged->image, buffer, length, from);

        if (got != (ssize_t)length)
            return got < 0 ? (int)got : -EIO;
        err = backing_write(target, buffer, length, from, NULL);
        from += length;
    }
    return err;
}

/* Carries over all of the image's holes, or all of its data, from behind the marker on. */
static int copy_extents(const struct staged *staged, const struct backing_file *target,
                        uint64_t size, bool holes)
{
    int err = 0;

    for (uint64_t at = HEADER_BYTES; !err && at < size;) {
        int64_t data = backing_seek(staged->image.fd, (int64_t)at, SEEK_DATA);
        int64_t hole = data < 0 ? data : backing_seek(staged->image.fd, data, SEEK_HOLE);

        if (data == -ENXIO)
            data = hole = (int64_t)size;
        if (hole < 0)
            return (int)hole;
        if (holes && (uint64_t)data > at)
            err = backing_zero(target, at, (uint64_t)data - at);
        else if (!holes)
            err = copy_range(staged, target, (uint64_t)data, (uint64_t)hole);
        at = (uint64_t)hole;
    }
    return err;
}

static int build_marker(const struct staged *staged, uint8_t *marker)
{
    struct header header = {.format = FORMAT_CONVERTING, .file = staged->id};
    struct file_key *no_key;

    return header_build(marker, &header, &staged->source->id, NULL, &no_key);
}

/*
 * One atomic step has to remove the marker and leave the final bytes. Usually that is the write of
 * the head. A file too short to overwrite the marker's first copy still has the second, so there
 * the last step is the truncation.
 */
static int remove_marker(const struct staged *staged, const struct backing_file *target,
                         uint64_t size)
{
    bool tiny = size < HEADER_COPY_BYTES;
    uint64_t head = MIN(size, (uint64_t)HEADER_BYTES);
    int err = tiny ? copy_range(staged, target, 0, head) : backing_truncate(target->fd, size);

    if (!err)
        err = backing_sync(target->fd, true);
    if (err)
        return err;
    return tiny ? backing_truncate(target->fd, size) : copy_range(staged, target, 0, head);
}

static int finish(const struct staged *staged, int target_fd)
{
    int err = restore_attrs(target_fd, &staged->attrs);

    return err ? err : backing_sync(target_fd, false);
}

int staging_install(const struct staged *staged, const struct backing_file *target)
{
    uint8_t marker[HEADER_BYTES];
    struct backing_stat image;
    uint64_t size;
    int err = backing_stat(staged->image.fd, "", &image);

    if (err)
        return err;
    size = (uint64_t)image.st.st_size;
    err = build_marker(staged, marker);
    if (!err)
        err = backing_write(target, marker, sizeof(marker), 0, NULL);
    if (!err)
        err = backing_sync(target->fd, true);
    /* Whatever frees space comes before what takes it. */
    if (!err)
        err = backing_truncate(target->fd, MAX(size, (uint64_t)HEADER_BYTES));
    if (!err)
        err = copy_extents(staged, target, size, true);
    if (!err)
        err = copy_extents(staged, target, size, false);
    if (!err)
        err = backing_sync(target->fd, true);
    if (!err)
        err = remove_marker(staged, target, size);
    return err ? err : finish(staged, target->fd);
}

/* The file that the note points to, open for writing, if it is still the same inode. */
static int open_noted_target(const struct source *source, const struct stored_note *note)
{
    struct backing_stat attr;
    int path_fd = tree_open_path(source->root_fd, note->path);
    int fd = path_fd < 0 ? path_fd : backing_stat(path_fd, "", &attr);

    if (fd == 0 && (!S_ISREG(attr.st.st_mode) || attr.st.st_ino != get_le(note->inode, 8)))
        fd = -ENOENT;
    if (fd == 0)
        fd = backing_reopen(path_fd, O_RDWR);
    backing_close(path_fd);
    return fd;
}

/* Brings the file to one side or the other, after which the image is no longer needed. */
static int settle(const struct staged *staged, const struct backing_file *target)
{
    uint8_t found[HEADER_BYTES], wanted[HEADER_BYTES], marker[HEADER_BYTES];
    ssize_t found_size = backing_read(target, found, sizeof(found), 0);
    ssize_t wanted_size = backing_read(&staged->image, wanted, sizeof(wanted), 0);
    int err = build_marker(staged, marker);
    struct header header;

    if (err || found_size < 0 || wanted_size < 0)
        return err ? err : (int)MIN(found_size, wanted_size);
    if (found_size == wanted_size && memcmp(found, wanted, (size_t)found_size) == 0)
        return finish(staged, target->fd);

    /* A power cut can keep the marker's bytes and lose the length that a short file gained. */
    header = header_parse(found, (size_t)found_size, &staged->source->id);
    if ((header.format == FORMAT_CONVERTING && memcmp(&header.file, &staged->id, ID_BYTES) == 0) ||
        (found_size > 0 && memcmp(found, marker, (size_t)found_size) == 0))
        return staging_install(staged, target);
    /* A header too damaged to tell may be the marker, and the image the only copy. */
    return header.format == FORMAT_DAMAGED ? -EBADMSG : 0;
}

static void recover_image(const struct source *source, const struct id *id)
{
    struct backing_file target = NO_BACKING_FILE;
    struct stored_note note;
    struct staged *staged;
    int err = open_image(source, id, &staged);

    if (err == -ENOENT) {
        staging_close(staged, true);
        return;
    }
    if (!err)
        err = read_note(staged, &note);
    if (!err)
        target = buffered_file(open_noted_target(source, &note));
    if (target.fd >= 0) {
        err = settle(staged, &target);
        if (err)
            log_line(LOG_WARNING, "cannot finish converting %s%s: %s", source->path, note.path,
                     strerror(-err));
    }
    staging_close(staged, target.fd >= 0 && !err);
    backing_file_close(&target);
}

static int recover_name(void *context, int dir_fd, const char *name)
{
    const char *suffix = strrchr(name, '.');
    char hex[HEX_SIZE(ID_BYTES)];
    struct id id;

    snprintf(hex, sizeof(hex), "%s", name);
    if (!suffix || !hex_decode(id.bytes, ID_BYTES, hex))
        return 0;
    if (strcmp(suffix, ".partial") == 0)
        backing_unlink(dir_fd, name, 0);
    else if (strcmp(suffix, ".note") == 0)
        recover_image(context, &id);
    return 0;
}

static int each_staged_name(const struct source *source, name_visitor *visit, void *context)
{
    int dir_fd = tree_open_private_dir(source->state_fd, STAGING_DIR, false);
    int err = dir_fd < 0 ? dir_fd : tree_each_name(dir_fd, visit, context);

    backing_close(dir_fd);
    return err == -ENOENT ? 0 : err;
}

int staging_recover(const struct source *source)
{
    return each_staged_name(source, recover_name, (void *)source);
}

struct sweep {
    bool discard;
    int images;
};

static int sweep_name(void *context, int dir_fd, const char *name)
{
    struct sweep *sweep = context;
    const char *suffix = strrchr(name, '.');

    sweep->images += suffix && strcmp(suffix, ".image") == 0;
    return sweep->discard ? backing_unlink(dir_fd, name, 0) : 0;
}

int staging_sweep(const struct source *source, bool discard)
{
    struct sweep sweep = {.discard = discard};
    int err = each_staged_name(source, sweep_name, &sweep);

    return err ? err : sweep.images;
}
