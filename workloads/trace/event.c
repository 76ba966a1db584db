#include "workloads/trace/event.h"

#include <errno.h>
#include <string.h>

/* Each directory on the way to a path is looked up by its own whole path. */
#define MAX_DEPTH 512

static const struct {
    const char *name;
    const char *arguments;
} actions[TRACE_ACTIONS] = {
    [TRACE_OPEN] = {"open", ""},          [TRACE_CLOSE] = {"close", ""},
    [TRACE_READ] = {"read", "ol"},        [TRACE_WRITE] = {"write", "ol"},
    [TRACE_FSYNC] = {"fsync", ""},        [TRACE_FDATASYNC] = {"fdatasync", ""},
    [TRACE_TRUNCATE] = {"truncate", "o"}, [TRACE_FALLOCATE] = {"fallocate", "oom"},
    [TRACE_CREATE] = {"create", "m"},     [TRACE_MKDIR] = {"mkdir", "m"},
    [TRACE_MKFIFO] = {"mkfifo", "m"},     [TRACE_SYMLINK] = {"symlink", "t"},
    [TRACE_LINK] = {"link", "p"},         [TRACE_RENAME] = {"rename", "pm"},
    [TRACE_UNLINK] = {"unlink", ""},      [TRACE_RMDIR] = {"rmdir", ""},
    [TRACE_STAT] = {"stat", ""},          [TRACE_STATDIR] = {"statdir", ""},
    [TRACE_READDIR] = {"readdir", ""},    [TRACE_CHMOD] = {"chmod", "m"},
    [TRACE_UTIME] = {"utime", ""},
};

const char *trace_action_name(enum trace_action action)
{
    return actions[action].name;
}

const char *trace_action_arguments(enum trace_action action)
{
    return actions[action].arguments;
}

int trace_path_from(char *word, char path[PATH_MAX], struct error *error)
{
    char *end = path;
    const char *part;
    unsigned depth = 0;

    if (strlen(word) >= PATH_MAX)
        return fail(error, -EINVAL, "a path is too long");
    while ((part = strsep(&word, "/"))) {
        if (strcmp(part, "..") == 0)
            return fail(error, -EINVAL, "a path may not contain ..");
        if (!*part || strcmp(part, ".") == 0)
            continue;
        if (depth++ > MAX_DEPTH)
            return fail(error, -EINVAL, "a path may lie at most %d directories deep", MAX_DEPTH);
        end = stpcpy(end == path ? end : stpcpy(end, "/"), part);
    }
    if (end == path)
        stpcpy(path, ".");
    return 0;
}
