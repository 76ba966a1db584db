#include "fs/store/staging.h"

#include "crypto/bytes.h"
#include "crypto/secret.h"
#include "fs/backing/tree.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

/* For the extent trees, and the pages by which holes shift. */
#define SPARE_BYTES 32768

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

static int sync_unless_in_batch(struct request *req, const struct staged *staged, int open_fd)
{
    return staged->is_in_batch ? 0 : backing_sync(req, open_fd, false);
}

static int discard_image(struct request *req, const struct staged *staged)
{
    const int err = backing_unlink(req, staged->dir_fd, name_of(&staged->id, ".image").text, 0);

    backing_unlink(req, staged->dir_fd, name_of(&staged->id, ".partial").text, 0);
    /* The note is how the next mount finds an image that would not go. */
    if (!err || err == -ENOENT)
        backing_unlink(req, staged->dir_fd, name_of(&staged->id, ".note").text, 0);
    /* An image that a power cut brought back could be taken for work that is still to do. */
    return sync_unless_in_batch(req, staged, staged->dir_fd);
}

int staging_close(struct request *req, struct staged *staged, bool discard)
{
    int err;

    if (!staged)
        return 0;
    err = discard && staged->dir_fd >= 0 ? discard_image(req, staged) : 0;
    backing_file_close(req, &staged->image);
    backing_close(req, staged->dir_fd);
    free(staged);
    return err;
}

static int close_on_error(struct request *req, int err, struct staged **staged)
{
    if (err) {
        staging_close(req, *staged, false);
        *staged = NULL;
    }
    return err;
}

int staging_begin(struct request *req, const struct source *source, int target_fd, bool is_in_batch,
                  struct staged **out)
{
    int err = staged_new(req, source, !is_in_batch, out);
    struct staged *staged = *out;

    if (!err) {
        staged->is_in_batch = is_in_batch;
        err = note_take(req, &staged->note, target_fd);
    }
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

/* Whether only root or `user` can have written a file or directory. */
static bool is_private_to(struct request *req, int fd, const char *name, uid_t user)
{
    struct backing_stat attr;

    return backing_stat(req, fd, name, &attr) == 0 && !(attr.st.st_mode & (S_IWGRP | S_IWOTH)) &&
           (attr.st.st_uid == 0 || attr.st.st_uid == user);
}

bool staging_is_written_by(struct request *req, const struct staged *staged, uid_t user)
{
    return is_private_to(req, staged->dir_fd, "", user) &&
           is_private_to(req, staged->image.fd, "", user) &&
           is_private_to(req, staged->dir_fd, name_of(&staged->id, ".note").text, user);
}

static int read_note(struct request *req, struct staged *staged, char path[PATH_MAX])
{
    const int err =
        note_read(req, &staged->note, staged->dir_fd, name_of(&staged->id, ".note").text, path);

    staged->note.is_trusted = !err && staging_is_written_by(req, staged, geteuid());
    return err;
}

int staging_check_room(struct request *req, int fd, uint64_t growth)
{
    struct statvfs filesystem;
    int err = backing_statvfs(req, fd, &filesystem);

    /* A filesystem that reports no size at all does not keep count. */
    if (err || filesystem.f_blocks == 0)
        return err;
    return filesystem.f_bavail * filesystem.f_frsize >= growth ? 0 : -ENOSPC;
}

/* Nothing reads the note before the image is committed, so it need not appear in one step. */
static int write_note(struct request *req, const struct staged *staged, int target_fd)
{
    struct backing_file file =
        buffered_file(backing_open(req, staged->dir_fd, name_of(&staged->id, ".note").text,
                                   O_WRONLY | O_CREAT | O_EXCL, S_IRUSR | S_IWUSR));
    int err =
        file.fd < 0 ? file.fd : note_write(req, &staged->note, staged->source, &file, target_fd);

    if (!err)
        err = sync_unless_in_batch(req, staged, file.fd);
    backing_file_close(req, &file);
    return err ? err : sync_unless_in_batch(req, staged, staged->dir_fd);
}

int staging_finish(struct request *req, struct staged *staged, int target_fd, uint64_t *growth)
{
    struct backing_stat target, image;
    int err = sync_unless_in_batch(req, staged, staged->image.fd);

    if (!err)
        err = backing_stat(req, target_fd, "", &target);
    if (!err)
        err = backing_stat(req, staged->image.fd, "", &image);
    if (err)
        return err;
    *growth += (uint64_t)MAX(image.st.st_blocks - target.st.st_blocks, 0) * S_BLKSIZE + SPARE_BYTES;
    return write_note(req, staged, target_fd);
}

int staging_commit_as(struct request *req, const struct staged *staged, const struct id *id)
{
    const int err = backing_rename(req, staged->dir_fd, name_of(&staged->id, ".partial").text,
                                   staged->dir_fd, name_of(id, ".image").text, 0);

    return err ? err : sync_unless_in_batch(req, staged, staged->dir_fd);
}

int staging_commit(struct request *req, const struct staged *staged)
{
    return staging_commit_as(req, staged, &staged->id);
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

int staging_load_with_path(struct request *req, const struct source *source, const struct id *id,
                           char path[PATH_MAX], struct staged **out)
{
    int err = open_image(req, source, id, out);

    if (err)
        return close_on_error(req, err == -ENOENT ? -EBADMSG : err, out);
    (*out)->was_interrupted = true;
    path[0] = '\0';
    err = read_note(req, *out, path);
    return close_on_error(req, err == -ENOENT ? 0 : err, out);
}

int staging_load(struct request *req, const struct source *source, const struct id *id,
                 struct staged **out)
{
    char path[PATH_MAX];

    return staging_load_with_path(req, source, id, path, out);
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

int staging_build_marker(const struct staged *staged, uint8_t *marker)
{
    struct header header = {.kind = HEADER_CONVERTING, .file = staged->id};
    struct file_key *no_key;

    return header_build(marker, &header, &staged->source->id, NULL, &no_key);
}

/* Root's writes leave set-id bits standing, and those must never pass to someone else's content. */
static int drop_unearned_bits(struct request *req, const struct staged *staged, int target_fd)
{
    struct backing_stat attr;
    const int err = backing_stat(req, target_fd, "", &attr);

    if (err || !(attr.st.st_mode & ~note_mode(&staged->note, &attr.st)))
        return err;
    return backing_chmod(req, target_fd, note_mode(&staged->note, &attr.st));
}

static int put_marker(struct request *req, const struct staged *staged,
                      const struct backing_file *target)
{
    uint8_t marker[HEADER_BYTES];
    int err = staging_build_marker(staged, marker);

    if (!err)
        err = drop_unearned_bits(req, staged, target->fd);
    return err ? err : backing_write(req, target, marker, sizeof(marker), 0, NULL);
}

/* Whatever frees space comes before what takes it. */
static int copy_body(struct request *req, const struct staged *staged,
                     const struct backing_file *target, uint64_t size)
{
    int err = backing_truncate(req, target->fd, MAX(size, (uint64_t)HEADER_BYTES));

    if (!err)
        err = copy_extents(req, staged, target, size, true);
    return err ? err : copy_extents(req, staged, target, size, false);
}

/*
 * One atomic step has to remove the marker and leave the final bytes. Usually that is the write of
 * the head. A file too short to overwrite the marker's first copy still has the second, so there
 * the last step is the truncation.
 */
int staging_install_step(struct request *req, const struct staged *staged,
                         const struct backing_file *target, unsigned step)
{
    const bool is_last = step == INSTALL_STEPS - 1;
    const int64_t size = backing_seek(req, staged->image.fd, 0, SEEK_END);
    int err;

    if (size < 0)
        return (int)size;
    if (step == 0)
        return put_marker(req, staged, target);
    if (step == 1)
        return copy_body(req, staged, target, (uint64_t)size);
    if (is_last == (size < HEADER_COPY_BYTES))
        err = backing_truncate(req, target->fd, (uint64_t)size);
    else
        err = copy_range(req, staged, target, 0, (uint64_t)MIN(size, HEADER_BYTES));
    return err || !is_last ? err : note_restore(req, &staged->note, target->fd);
}

void staging_pick_unseen_mtime(struct request *req, struct staged *staged, int target_fd)
{
    time_t *wanted = &staged->note.times[1].tv_sec;
    struct backing_stat image, target;

    if (backing_stat(req, staged->image.fd, "", &image) != 0 ||
        backing_stat(req, target_fd, "", &target) != 0)
        return;
    /* The file was written to only after the image was, and last at the time that it has now. */
    if (*wanted >= image.st.st_mtime && *wanted <= target.st.st_mtime)
        *wanted = target.st.st_mtime + 1;
}

int staging_install(struct request *req, struct staged *staged, const struct backing_file *target)
{
    int err = 0;

    if (staged->was_interrupted)
        staging_pick_unseen_mtime(req, staged, target->fd);
    staged->was_interrupted = true;
    for (unsigned step = 0; !err && step < INSTALL_STEPS; step++) {
        err = staging_install_step(req, staged, target, step);
        if (!err)
            err = backing_sync(req, target->fd, step < INSTALL_STEPS - 1);
    }
    return err;
}
