#include "workloads/trace/replay.h"

#include "base/clock.h"
#include "workloads/trace/beneath.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

#define OPEN_FILES 64
#define MAX_NAP_NS (NS_PER_S / 10)

struct open_file {
    char *path; /* NULL if the place is free */
    int fd;
};

struct player {
    struct replay *replay;
    uint64_t started_ns;
    uint64_t first_us;
    struct open_file files[OPEN_FILES]; /* by the hash of the path */
};

static struct open_file *place_of(struct player *player, const char *path)
{
    unsigned hash = 0;

    while (*path)
        hash = hash * 31 + (unsigned char)*path++;
    return &player->files[hash % OPEN_FILES];
}

static void close_file(struct open_file *file)
{
    if (file->path)
        close(file->fd);
    free(file->path);
    file->path = NULL;
}

static void close_all(struct player *player)
{
    for (size_t i = 0; i < OPEN_FILES; i++)
        close_file(&player->files[i]);
}

/* A descriptor that stays the player's. Only a regular file is ever used, not a device. */
static int open_file(struct player *player, const char *path, int flags, mode_t mode)
{
    struct open_file *file = place_of(player, path);
    struct stat attr;

    if (file->path && !flags && strcmp(file->path, path) == 0)
        return file->fd;
    close_file(file);
    file->fd = open_beneath(player->replay->dir_fd, path, O_RDWR | O_NOCTTY | flags, mode);
    if (file->fd == -EACCES || file->fd == -EROFS)
        file->fd = open_beneath(player->replay->dir_fd, path, O_RDONLY | O_NOCTTY | O_NONBLOCK, 0);
    if (file->fd < 0)
        return file->fd;
    file->path = fstat(file->fd, &attr) == 0 && S_ISREG(attr.st_mode) ? strdup(path) : NULL;
    if (!file->path)
        close(file->fd);
    return file->path ? file->fd : -EINVAL;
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

/* Returns the bytes moved, or a negative errno. */
static int64_t play_on_file(struct player *player, const struct trace_event *event)
{
    const uint64_t *numbers = event->numbers;
    const bool creates = event->action == TRACE_CREATE;
    const int fd =
        open_file(player, event->path, creates ? O_CREAT : 0, creates ? safe_mode(numbers[0]) : 0);

    if (fd < 0 || event->action == TRACE_OPEN || creates)
        return MIN(fd, 0);
    if (event->action == TRACE_READ || event->action == TRACE_WRITE)
        return transfer_range(fd, event->action == TRACE_WRITE, numbers[0], numbers[1]);
    if (event->action == TRACE_TRUNCATE)
        return result_of(ftruncate(fd, (off_t)numbers[0]));
    if (event->action == TRACE_FALLOCATE)
        return result_of(fallocate(fd, (int)numbers[2], (off_t)numbers[0], (off_t)numbers[1]));
    return result_of(event->action == TRACE_FSYNC ? fsync(fd) : fdatasync(fd));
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
                             const struct trace_event *event)
{
    const unsigned flags = event->numbers[0] & RENAME_EXCHANGE;
    const char *new_name;
    const int new_fd = open_parent(root_fd, event->other, &new_name);

    if (new_fd < 0)
        return new_fd;
    if (event->action == TRACE_LINK)
        return close_after(new_fd, result_of(linkat(dir_fd, name, new_fd, new_name, 0)));
    return close_after(new_fd, result_of(renameat2(dir_fd, name, new_fd, new_name, flags)));
}

static int play_on_name(int root_fd, int dir_fd, const char *name, const struct trace_event *event)
{
    const mode_t mode = safe_mode(event->numbers[0]);
    struct stat attr;

    switch (event->action) {
    case TRACE_MKDIR:
        return result_of(mkdirat(dir_fd, name, mode | S_IXUSR));
    case TRACE_MKFIFO:
        return result_of(mkfifoat(dir_fd, name, mode));
    case TRACE_SYMLINK:
        return result_of(symlinkat(event->other, dir_fd, name));
    case TRACE_LINK:
    case TRACE_RENAME:
        return play_on_two_names(root_fd, dir_fd, name, event);
    case TRACE_UNLINK:
    case TRACE_RMDIR:
        return result_of(unlinkat(dir_fd, name, event->action == TRACE_RMDIR ? AT_REMOVEDIR : 0));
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

static int64_t play(struct player *player, const struct trace_event *event)
{
    const int root_fd = player->replay->dir_fd;
    struct open_file *file = place_of(player, event->path);
    const char *name;
    int dir_fd;

    if (event->action == TRACE_CLOSE || event->action == TRACE_UNLINK)
        close_file(file);
    if (event->action == TRACE_RENAME)
        close_all(player);
    if (event->action <= TRACE_CREATE)
        return event->action == TRACE_CLOSE ? 0 : play_on_file(player, event);
    if (event->action == TRACE_READDIR)
        return list_directory(root_fd, event->path);
    dir_fd = open_parent(root_fd, event->path, &name);
    return dir_fd < 0 ? dir_fd : close_after(dir_fd, play_on_name(root_fd, dir_fd, name, event));
}

static void await_turn(struct player *player, uint64_t at_us)
{
    uint64_t now = monotonic_ns(), due;

    if (!player->started_ns) {
        player->started_ns = now;
        player->first_us = at_us;
    }
    due = player->started_ns + (at_us - MIN(at_us, player->first_us)) * 1000;
    for (; now < due && !*player->replay->stop; now = monotonic_ns())
        sleep_until(MIN(due, now + MAX_NAP_NS));
}

static int play_event(void *context, const struct trace_event *event, struct error *error)
{
    struct player *player = context;
    struct replay *replay = player->replay;
    uint64_t began_ns;
    int64_t result;

    if (replay->keeps_pace)
        await_turn(player, event->at_us);
    if (*replay->stop)
        return fail(error, -EINTR, "interrupted");
    began_ns = monotonic_ns();
    result = play(player, event);
    if (replay->meter)
        meter_count(replay->meter, began_ns, (uint64_t)MAX(result, 0));
    replay->counts[event->action]++;
    if (result >= 0) {
        *(event->action == TRACE_READ ? &replay->read_bytes : &replay->written_bytes) +=
            (uint64_t)result;
    } else if (replay->failed++ == 0) {
        replay->first_failed_line = event->line;
        replay->first_error = (int)result;
    }
    return 0;
}

int replay_run(struct replay *replay, struct error *error)
{
    struct player player = {.replay = replay};
    struct trace_reader reader = {.visit = play_event, .context = &player};
    const int err = trace_read_file(&reader, replay->trace, error);

    close_all(&player);
    replay->dropped = reader.dropped;
    return err;
}
