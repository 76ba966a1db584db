/*
 * Plays a trace in a directory, one operation after another. Nothing outside it is touched: every
 * path is taken as relative to it, and no symlink is followed.
 */
#pragma once

#include "workloads/load/meter.h"
#include "workloads/trace/trace.h"

#include <stdatomic.h>

struct replay {
    const char *trace; /* its path */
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

/* The paths that a trace uses without making them. */
struct inventory;

/* Checks the whole trace and touches nothing. Whatever it returns, free the inventory. */
int inventory_take(struct inventory **inventory, const char *trace, struct error *error);
void inventory_free(struct inventory *inventory);

/* Makes those paths. */
int replay_prepare(const struct replay *replay, const struct inventory *inventory,
                   struct error *error);

/* An operation that fails is only counted, and the rest go on. */
int replay_run(struct replay *replay, struct error *error);
