#include "workloads/trace/player.h"

#include "base/hash.h"
#include "workloads/trace/beneath.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

/* A trace has paths and no descriptors, so all streams share one for each file. */
struct open_file {
    int fd;
    unsigned references; /* the player's place for it, and each operation that is using it */
    unsigned opens;      /* in the trace, less its closes */
    char path[];
};

void player_init(struct player *player, int dir_fd)
{
    *player = (struct player){.dir_fd = dir_fd};
    pthread_mutex_init(&player->lock, NULL);
}

static struct open_file **place_of(struct player *player, const char *path)
{
    return &player->files[hash_bytes(EMPTY_HASH, path, strlen(path)) % OPEN_FILES];
}

/* Ignores NULL. Closing can take long, so it happens outside the lock. */
static void release(struct player *player, struct open_file *file)
{
    bool is_last;

    if (!file)
        return;
    pthread_mutex_lock(&player->lock);
    is_last = --file->references == 0;
    pthread_mutex_unlock(&player->lock);
    if (is_last) {
        close(file->fd);
        free(file);
    }
}

void player_destroy(struct player *player)
{
    for (size_t i = 0; i < OPEN_FILES; i++)
        release(player, player->files[i]);
    pthread_mutex_destroy(&player->lock);
}

/* Empties a place if its file is at or below `path`; for a close, only if that is its last. */
static void forget(struct player *player, struct open_file **place, const char *path, bool closes)
{
    struct open_file *file;

    pthread_mutex_lock(&player->lock);
    file = *place && is_at_or_below((*place)->path, path) ? *place : NULL;
    if (file && closes && file->opens > 1) {
        file->opens--;
        file = NULL;
    }
    if (file)
        *place = NULL;
    pthread_mutex_unlock(&player->lock);
    release(player, file);
}

/* A reference to the file if it is open, or NULL. */
static struct open_file *find(struct player *player, const char *path, bool counts_as_open)
{
    struct open_file **place = place_of(player, path), *file;

    pthread_mutex_lock(&player->lock);
    file = *place && strcmp((*place)->path, path) == 0 ? *place : NULL;
    if (file) {
        file->references++;
        file->opens += counts_as_open;
    }
    pthread_mutex_unlock(&player->lock);
    return file;
}

/* Takes over `fd`. Gives a reference, or NULL without memory. */
static struct open_file *keep(struct player *player, const char *path, int fd)
{
    struct open_file **place = place_of(player, path), *ousted;
    struct open_file *file = malloc(sizeof(*file) + strlen(path) + 1);

    if (!file) {
        close(fd);
        return NULL;
    }
    *file = (struct open_file){.fd = fd, .references = 2, .opens = 1};
    stpcpy(file->path, path);
    pthread_mutex_lock(&player->lock);
    ousted = *place;
    *place = file;
    pthread_mutex_unlock(&player->lock);
    release(player, ousted);
    return file;
}

/* The owner keeps access, for what the trace does later, and nothing becomes set-id. */
static mode_t safe_mode(uint64_t mode)
{
    return (mode_t)(mode & ACCESSPERMS) | S_IRUSR | S_IWUSR;
}

static int result_of(int status)
{
    return status < 0 ? -errno : 0;
}

/* Only a regular file is ever used, not a device. */
static int open_regular(int dir_fd, const struct operation *operation)
{
    const int creates = operation->action == TRACE_CREATE ? O_CREAT : 0;
    int fd = open_beneath(dir_fd, operation->path, O_RDWR | O_NOCTTY | creates,
                          safe_mode(operation->numbers[0]));
    struct stat attr;

    if (fd == -EACCES || fd == -EROFS)
        fd = open_beneath(dir_fd, operation->path, O_RDONLY | O_NOCTTY | O_NONBLOCK, 0);
    /* What is cached will do, and asking a FUSE daemon would add a request to the trace's. */
    return fd < 0 || (fstatat(fd, "", &attr, AT_EMPTY_PATH | AT_STATX_DONT_SYNC) == 0 &&
                      S_ISREG(attr.st_mode))
               ? fd
               : close_after(fd, -EINVAL);
}

/* Returns the bytes moved, or a negative errno. */
static int64_t play_on_descriptor(int fd, const struct operation *operation, void *sink)
{
    const uint64_t *numbers = operation->numbers;
    int err;

    switch (operation->action) {
    case TRACE_READ:
        return read_away(fd, sink, numbers[0], numbers[1]);
    case TRACE_WRITE:
        err = write_noise(fd, numbers[0], numbers[1]);
        return err ? err : (int64_t)numbers[1];
    case TRACE_TRUNCATE:
        return result_of(ftruncate(fd, (off_t)numbers[0]));
    case TRACE_FALLOCATE:
        return result_of(fallocate(fd, (int)numbers[2], (off_t)numbers[0], (off_t)numbers[1]));
    case TRACE_FSYNC:
        return result_of(fsync(fd));
    case TRACE_FDATASYNC:
        return result_of(fdatasync(fd));
    default:
        return 0;
    }
}

/* An open in the trace is made even if the file is open already, since it has its cost. */
static int64_t play_on_file(struct player *player, const struct operation *operation, void *sink)
{
    const bool opens = operation->action == TRACE_OPEN || operation->action == TRACE_CREATE;
    struct open_file *file = find(player, operation->path, opens);
    int64_t result = file && !opens ? 0 : open_regular(player->dir_fd, operation);

    if (file && opens)
        close_after((int)result, 0);
    else if (!file && result >= 0)
        file = keep(player, operation->path, (int)result);
    if (result >= 0)
        result = file ? play_on_descriptor(file->fd, operation, sink) : -ENOMEM;
    release(player, file);
    return result;
}

static int list_directory(int dir_fd, const char *path)
{
    const int fd = open_beneath(dir_fd, path, O_RDONLY | O_DIRECTORY, 0);
    _Alignas(struct dirent64) char entries[32768];

    while (fd >= 0 && getdents64(fd, entries, sizeof(entries)) > 0)
        continue;
    return close_after(fd, MIN(fd, 0));
}

static int play_on_two_names(int root_fd, int dir_fd, const char *name,
                             const struct operation *operation)
{
    const unsigned flags = operation->numbers[0] & RENAME_EXCHANGE;
    const char *new_name;
    const int new_fd = open_parent(root_fd, operation->other, &new_name);

    if (new_fd < 0)
        return new_fd;
    if (operation->action == TRACE_LINK)
        return close_after(new_fd, result_of(linkat(dir_fd, name, new_fd, new_name, 0)));
    return close_after(new_fd, result_of(renameat2(dir_fd, name, new_fd, new_name, flags)));
}

static int play_on_name(int root_fd, int dir_fd, const char *name,
                        const struct operation *operation)
{
    const mode_t mode = safe_mode(operation->numbers[0]);
    struct stat attr;

    switch (operation->action) {
    case TRACE_MKDIR:
        return result_of(mkdirat(dir_fd, name, mode | S_IXUSR));
    case TRACE_MKFIFO:
        return result_of(mkfifoat(dir_fd, name, mode));
    case TRACE_SYMLINK:
        return result_of(symlinkat(operation->other, dir_fd, name));
    case TRACE_LINK:
    case TRACE_RENAME:
        return play_on_two_names(root_fd, dir_fd, name, operation);
    case TRACE_UNLINK:
    case TRACE_RMDIR:
        return result_of(
            unlinkat(dir_fd, name, operation->action == TRACE_RMDIR ? AT_REMOVEDIR : 0));
    case TRACE_CHMOD:
        if (fstatat(dir_fd, name, &attr, AT_SYMLINK_NOFOLLOW) != 0)
            return -errno;
        return result_of(fchmodat(dir_fd, name, mode | (S_ISDIR(attr.st_mode) ? S_IXUSR : 0),
                                  AT_SYMLINK_NOFOLLOW));
    case TRACE_UTIME:
        return result_of(utimensat(dir_fd, name, NULL, AT_SYMLINK_NOFOLLOW));
    default:
        return result_of(fstatat(dir_fd, name, &attr, AT_SYMLINK_NOFOLLOW));
    }
}

int64_t player_play(struct player *player, const struct operation *operation, void *sink)
{
    const enum trace_action action = operation->action;
    const char *path = operation->path, *name;
    int dir_fd;

    if (action == TRACE_CLOSE || action == TRACE_UNLINK)
        forget(player, place_of(player, path), path, action == TRACE_CLOSE);
    for (size_t i = 0; action == TRACE_RENAME && i < OPEN_FILES; i++) {
        forget(player, &player->files[i], path, false);
        forget(player, &player->files[i], operation->other, false);
    }
    if (action <= TRACE_CREATE)
        return action == TRACE_CLOSE ? 0 : play_on_file(player, operation, sink);
    if (action == TRACE_READDIR)
        return list_directory(player->dir_fd, path);
    dir_fd = open_parent(player->dir_fd, path, &name);
    return dir_fd < 0 ? dir_fd
                      : close_after(dir_fd, play_on_name(player->dir_fd, dir_fd, name, operation));
}
