/* One operation of a trace. */
#pragma once

#include "base/error.h"

#include <stdbool.h>
#include <stdint.h>

enum trace_action {
    TRACE_OPEN,
    TRACE_CLOSE,
    TRACE_READ,
    TRACE_WRITE,
    TRACE_FSYNC,
    TRACE_FDATASYNC,
    TRACE_TRUNCATE,
    TRACE_FALLOCATE,
    TRACE_CREATE,
    TRACE_MKDIR,
    TRACE_MKFIFO,
    TRACE_SYMLINK,
    TRACE_LINK,
    TRACE_RENAME,
    TRACE_UNLINK,
    TRACE_RMDIR,
    TRACE_STAT,
    TRACE_STATDIR,
    TRACE_READDIR,
    TRACE_CHMOD,
    TRACE_UTIME,
    TRACE_ACTIONS,
};

/* Paths are relative, and have no empty, "." or ".." part. The root is ".". */
struct trace_event {
    enum trace_action action;
    uint64_t line;
    uint64_t at_us;   /* when it began */
    uint64_t took_us; /* 0 if the trace does not say */
    uint32_t thread;
    bool is_on_device;  /* its path stands for a block device */
    bool flushes_first; /* these two only between a format and trace.c, which adds the syncs */
    bool flushes_after;
    char path[PATH_MAX];
    char other[PATH_MAX]; /* the new name of a link or rename, a symlink's target, or empty */

    /* Offset, length and fallocate's mode; or a size, a mode or flags. An open has the file's size.
     */
    uint64_t numbers[3];
};

const char *trace_action_name(enum trace_action action);

/* What follows the path in a measfs trace: p a path, t a target, o an offset, l a length, m a mode.
 */
const char *trace_action_arguments(enum trace_action action);

/* Brings `word`, which it changes, into the form above. Returns 0, or -EINVAL if it cannot. */
int trace_path_from(char *word, char path[PATH_MAX], struct error *error);
