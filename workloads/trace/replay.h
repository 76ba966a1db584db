/*
 * Plays a trace in a directory, with one stream for each thread that it recorded. An operation
 * waits for the one before it in its stream, and for those in others that order.h names.
 */
#pragma once

#include "workloads/load/meter.h"
#include "workloads/trace/script.h"

/* Further threads take over the stream that has been unused for longest. */
#define MAX_STREAMS 64

enum replay_speed {
    SPEED_FULL,     /* an operation begins as soon as it may */
    SPEED_RECORDED, /* and not before its time in the trace */
    SPEED_PACED,    /* or after the same pause as in the trace, from what it waited for */
};

struct replay {
    struct script *script;
    int dir_fd;
    enum replay_speed speed;
    struct meter *meter; /* may be NULL */
    const atomic_bool *stop;

    /* Results. */
    uint64_t counts[TRACE_ACTIONS];
    uint64_t read_bytes;
    uint64_t written_bytes;
    uint64_t failed;
    uint64_t first_failed_line;
    int first_error;
    unsigned streams;
    unsigned most_at_once;   /* operations */
    struct histogram behind; /* how long after they were due they began; empty at full speed */
};

/* An operation that fails is only counted, and the rest go on. */
int replay_run(struct replay *replay, struct error *error);
