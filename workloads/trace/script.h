/*
 * A trace that has been read and checked. Its events wait in a nameless file, from which they can
 * be played any number of times. So the trace itself is read once, and may come from a pipe.
 */
#pragma once

#include "workloads/trace/inventory.h"
#include "workloads/trace/trace.h"

struct script {
    char name[PATH_MAX]; /* of the trace, for messages */
    const char *format;
    uint64_t events;
    uint64_t dropped;  /* by the recording */
    uint64_t first_us; /* when the first event began, and the last one ended */
    uint64_t last_us;
    struct inventory *inventory;
    FILE *spool;
};

/*
 * `path` may be "-" for standard input. `format` is a format's name, or NULL to go by the content.
 * It touches nothing but its spool, which lies in $TMPDIR or /var/tmp. Yields NULL after a failure.
 */
int script_load(struct script **out, const char *path, const char *format, struct error *error);

/* Takes a script, or NULL. Its type suits a pool. */
void script_free(void *script);

/* Reading goes from the first event on, in one thread at a time. */
void script_rewind(struct script *script);

/* Returns 1, 0 at the end, or a negative errno. */
int script_next(struct script *script, struct trace_event *event);
