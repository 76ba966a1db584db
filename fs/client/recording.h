/* What measfs record does with the bytes that a mount hands it, for each --format. */
#pragma once

#include "base/error.h"

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/types.h>

/* A viewer grows slow with many more requests than this, since each has several slices. */
#define MAX_TIMED_REQUESTS 50000

/* Set the first three members, and zero the rest. */
struct recording {
    const char *mount;
    int fd; /* the mount's end */
    FILE *out;

    uint64_t events;
    uint64_t dropped;
    bool is_full;
    size_t pending; /* bytes of the buffer that are in use */
    char *buffer;
};

struct recording_format {
    const char *name;
    const char *control_file;
    size_t buffer_bytes;

    /* Takes what the mount has now. Returns how many bytes that was, or a negative errno. */
    ssize_t (*drain)(struct recording *recording);

    /* Writes what has been held back. Returns 0 or a negative errno. May be NULL. */
    int (*finish)(struct recording *recording);
};

extern const struct recording_format trace_recording, timeline_recording;
