/*
 * Plays a trace in a directory, one operation after another. Nothing outside it is touched: every
 * path is taken as relative to it, and no symlink is followed. The trace is complaint->file.
 */
#pragma once

#include "workloads/load/meter.h"
#include "workloads/trace/trace.h"

#include <stdatomic.h>

#define REPLAY_MAX_PATHS 250000

struct replay {
    int dir_fd;
    bool keeps_pace;     /* at the recorded speed, not as fast as it goes */
    struct meter *meter; /* may be NULL */
    const atomic_bool *stop;

    /* Results. */
    uint64_t counts[TRACE_ACTIONS];
    uint64_t read_bytes;
    uint64_t written_bytes;
    uint64_t dropped; /* by the recording */
    uint64_t failed;
    uint64_t first_failed_line;
    int first_error;
};

/* All three return 0 or a negative errno, with the cause in the complaint. */

/* Reads the whole trace, and touches nothing. */
int replay_check(const struct complaint *complaint);

/* Checks it too, and then makes what it uses without having created it. */
int replay_prepare(const struct replay *replay, const struct complaint *complaint);

/* An operation that fails is counted, and the rest go on. */
int replay_run(struct replay *replay, const struct complaint *complaint);

/* For the files of workloads/trace/. */

typedef int event_visitor(void *context, const struct trace *trace,
                          const struct trace_event *event);

/* A result other than 0 ends it. Adds the events that the recording missed to `*dropped`. */
int trace_each_event(const struct complaint *complaint, event_visitor *visit, void *context,
                     uint64_t *dropped);

int open_beneath(int dir_fd, const char *path, int flags, mode_t mode);

/* Opens the directory that holds `path`, and yields the last part. */
int open_parent(int dir_fd, const char *path, const char **name);

/* Reads, or writes incompressible bytes. Returns how many, or a negative errno. */
int64_t transfer_range(int fd, bool writes, uint64_t offset, uint64_t length);
