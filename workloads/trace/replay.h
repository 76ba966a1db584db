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

/* All three leave the cause of a failure in the complaint. */

/* Checks the whole trace and touches nothing. Returns the paths that it expects, or NULL. */
json_t *replay_survey(const struct complaint *complaint);

/* Makes those paths. Returns 0 or a negative errno. */
int replay_prepare(const struct replay *replay, json_t *paths, const struct complaint *complaint);

/* Returns 0 or a negative errno. An operation that fails is only counted, and the rest go on. */
int replay_run(struct replay *replay, const struct complaint *complaint);
