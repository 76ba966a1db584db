/* The files that were already there when a trace was recorded. */
#include "workloads/trace/beneath.h"
#include "workloads/trace/replay.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

/* What is known of a path, besides the size that a file needs. */
enum {
    IS_DIRECTORY = -1,
    IS_THE_TRACES = -2, /* it made the path, or one above it */
};

struct survey {
    json_t *paths;   /* to one of the above, in order of appearance */
    json_t *final;   /* those whose later use says nothing of what was there at the start */
    json_t *origins; /* from a name that a rename or link gave, to the path at the start */
};

/* Notes the directories above `path`. Returns false if the trace made one of them. */
static bool note_parents(struct survey *survey, const char *path)
{
    for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
        const size_t length = (size_t)(slash - path);
        json_t *known = json_object_getn(survey->paths, path, length);

        if (json_integer_value(known) == IS_THE_TRACES ||
            json_object_getn(survey->final, path, length))
            return false;
        if (known)
            json_integer_set(known, IS_DIRECTORY);
        else
            json_object_setn_new_nocheck(survey->paths, path, length, json_integer(IS_DIRECTORY));
    }
    return true;
}

static void note_path(struct survey *survey, const char *path, json_int_t need)
{
    json_t *known = json_object_get(survey->paths, path);
    const json_int_t before = json_integer_value(known);

    if (!known && note_parents(survey, path))
        json_object_set_new_nocheck(survey->paths, path, json_integer(need));
    else if (known && need == IS_THE_TRACES)
        json_object_set_new_nocheck(survey->final, path, json_null());
    else if (known && before >= 0 && !json_object_get(survey->final, path))
        json_integer_set(known, need == IS_DIRECTORY ? need : MAX(need, before));
}

static json_int_t need_of(const struct trace_event *event)
{
    switch (event->action) {
    case TRACE_CREATE:
    case TRACE_MKDIR:
    case TRACE_MKFIFO:
    case TRACE_SYMLINK:
        return IS_THE_TRACES;
    case TRACE_STATDIR:
    case TRACE_READDIR:
    case TRACE_RMDIR:
        return IS_DIRECTORY;
    case TRACE_READ:
        return (json_int_t)event->numbers[0] + (json_int_t)event->numbers[1];
    default:
        return 0;
    }
}

/* Where `path` was at the start, if it or a directory above it has been renamed. */
static void trace_back(const struct survey *survey, const char *path, char origin[PATH_MAX])
{
    size_t length = strlen(path);
    const char *moved;

    while (!(moved = json_string_value(json_object_getn(survey->origins, path, length))) && length)
        while (length && path[--length] != '/')
            continue;
    snprintf(origin, PATH_MAX, "%s%s", moved ? moved : "", path + length);
}

static int note_event(void *context, const struct trace *trace, const struct trace_event *event)
{
    struct survey *survey = context;
    const bool exchanges = event->action == TRACE_RENAME && (event->numbers[0] & RENAME_EXCHANGE);
    char origin[PATH_MAX], other[PATH_MAX];

    /* Nobody waits for a close, so it can bear a name that a later line is yet to make. */
    if (event->action == TRACE_CLOSE)
        return 0;
    trace_back(survey, event->path, origin);
    note_path(survey, origin, need_of(event));
    if (event->action == TRACE_LINK || event->action == TRACE_RENAME) {
        json_object_del(survey->origins, event->other);
        trace_back(survey, event->other, other);
        note_path(survey, other, exchanges ? 0 : IS_THE_TRACES);
        if (json_object_get(survey->paths, origin) && !exchanges)
            json_object_set_new_nocheck(survey->origins, event->other, json_string_nocheck(origin));
    }
    if (json_object_size(survey->paths) + json_object_size(survey->origins) > REPLAY_MAX_PATHS)
        return complain(trace->complaint, "line %ju: more than %d paths", (uintmax_t)trace->line,
                        REPLAY_MAX_PATHS);
    return 0;
}

static int make_path(int dir_fd, const char *path, json_int_t need)
{
    const char *name;
    int64_t result = 0;
    const int fd = need == IS_DIRECTORY
                       ? open_parent(dir_fd, path, &name)
                       : open_beneath(dir_fd, path, O_WRONLY | O_CREAT | O_EXCL, 0600);

    /* What is there already stays as it is. */
    if (fd < 0)
        return fd == -EEXIST || fd == -EISDIR || fd == -ELOOP ? 0 : fd;
    if (need == IS_DIRECTORY)
        result = mkdirat(fd, name, 0700) == 0 || errno == EEXIST ? 0 : -errno;
    else
        result = transfer_range(fd, true, 0, (uint64_t)need);
    close(fd);
    return (int)MIN(result, 0);
}

json_t *replay_survey(const struct complaint *complaint)
{
    struct survey survey = {json_object(), json_object(), json_object()};
    uint64_t dropped = 0;
    const int err = trace_each_event(complaint, note_event, &survey, &dropped);

    json_decref(survey.origins);
    json_decref(survey.final);
    if (!err)
        return survey.paths;
    json_decref(survey.paths);
    return NULL;
}

int replay_prepare(const struct replay *replay, json_t *paths, const struct complaint *complaint)
{
    struct statvfs filesystem;
    double needed = 0;

    for (void *at = json_object_iter(paths); at; at = json_object_iter_next(paths, at))
        needed += MAX(json_number_value(json_object_iter_value(at)), 0);
    if (fstatvfs(replay->dir_fd, &filesystem) == 0 && filesystem.f_blocks &&
        needed > (double)filesystem.f_blocks * (double)filesystem.f_frsize)
        return complain(complaint,
                        "it reads files of %.3g bytes in all, more than the filesystem holds",
                        needed);

    for (void *at = json_object_iter(paths); at && !*replay->stop;
         at = json_object_iter_next(paths, at)) {
        const json_int_t need = json_integer_value(json_object_iter_value(at));
        const int err =
            need == IS_THE_TRACES ? 0 : make_path(replay->dir_fd, json_object_iter_key(at), need);

        if (err) {
            complain(complaint, "cannot make %.200s: %s", json_object_iter_key(at), strerror(-err));
            return err;
        }
    }
    return 0;
}
