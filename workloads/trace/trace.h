/* Reads a measfs trace or a fio iolog of version 2 or 3, one event at a time. */
#pragma once

#include "base/error.h"

#include <stdint.h>
#include <stdio.h>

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
    uint64_t at_us;
    char path[PATH_MAX];
    char other[PATH_MAX]; /* the new name of a link or rename, or a symlink's target */
    uint64_t numbers[3];  /* offset, length and fallocate's mode; or a size, a mode or flags */
};

struct trace_reader {
    /* A result other than 0 ends the reading. */
    int (*visit)(void *context, const struct trace_event *event, struct error *error);
    void *context;
    uint64_t dropped; /* counts the events that the recording missed */
};

const char *trace_action_name(enum trace_action action);

/* What is not a trace is -EINVAL, and its error begins with the line. */
int trace_read(struct trace_reader *reader, FILE *in, struct error *error);

/* The same, with `path` before any error. */
int trace_read_file(struct trace_reader *reader, const char *path, struct error *error);
