/* The statistics at one moment, with all that is needed to interpret them, and their forms. */
#pragma once

#include "prof/clock.h"
#include "prof/histogram.h"
#include "prof/names.h"

#include <stdio.h>

struct prof_op_stats {
    uint64_t errors;
    uint64_t bytes;
    uint64_t backing_bytes;
    struct histogram layers[PROF_LAYERS]; /* the count of PROF_TOTAL is the operation's */
};

/* How the mount is set up. Strings are valid UTF-8 without control characters. */
struct prof_setup {
    const char *source;
    const char *cache;
    const char *cipher;
    const char *io;
    const char *io_note; /* why io=auto chose that engine, or NULL */
    bool backing_direct;
    const char *key_state;
    const char *key_note; /* for people: how the source is unlocked and what to back up */
};

struct prof_snapshot {
    struct prof_setup setup;
    struct prof_clock clock;
    bool enabled;
    double elapsed_s;       /* with profiling on, since the last reset */
    uint64_t round_trip_ns; /* calibrated; 0 if calibration failed */
    struct prof_op_stats ops[PROF_OPS];
};

/* Both return 0 or a negative errno. */
int prof_write_text(const struct prof_snapshot *snapshot, FILE *out);
int prof_write_json(const struct prof_snapshot *snapshot, FILE *out);
