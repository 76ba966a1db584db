/* Reads a measfs trace or a fio iolog of version 2 or 3, one event at a time. */
#pragma once

#include "workloads/complaint.h"

#include <limits.h>
#include <stdint.h>

#define TRACE_MAX_LINE_BYTES 32768
#define TRACE_MAX_LENGTH     (UINT64_C(1) << 30)
#define TRACE_MAX_OFFSET     (UINT64_C(1) << 50)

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
    uint64_t at_us;
    char path[PATH_MAX];
    char other[PATH_MAX]; /* the new name of a link or rename, or a symlink's target */
    uint64_t numbers[3];  /* offset, length and fallocate's mode; or a size, a mode or flags */
};

struct trace {
    FILE *in;
    const struct complaint *complaint;
    unsigned iolog_version; /* 0 for a measfs trace */
    uint64_t line;
    uint64_t at_us;
    uint64_t dropped; /* events that the recording missed, so far */
    char text[TRACE_MAX_LINE_BYTES + 1];
};

const char *trace_action_name(enum trace_action action);

/* Reads the first line. Returns 0 or -EINVAL, with file, line and cause in the complaint. */
int trace_begin(struct trace *trace, FILE *in, const struct complaint *complaint);

/* Returns 1, 0 at the end, or -EINVAL as above. */
int trace_next(struct trace *trace, struct trace_event *event);

typedef int event_visitor(void *context, const struct trace *trace,
                          const struct trace_event *event);

/*
 * Reads complaint->file. A result other than 0 from `visit` ends it. Adds the events that the
 * recording missed to `*dropped`.
 */
int trace_each_event(const struct complaint *complaint, event_visitor *visit, void *context,
                     uint64_t *dropped);
