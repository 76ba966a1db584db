/* One format of trace. Private to workloads/trace/. */
#pragma once

#include "workloads/trace/event.h"

#include <stddef.h>

#define BLANKS " \t"

#define MAX_LENGTH (UINT64_C(1) << 30)
#define MAX_OFFSET (UINT64_C(1) << 50)
#define MAX_US     (UINT64_C(1) << 52)

/* How many requests of an MSR trace may be under way at once. */
#define MSR_STREAMS 32

/* So many devices of blkparse have their own step to be played. Any more share the last. */
#define STEPPED_DEVICES 256

/* The most fields of a CSV trace that are read. */
#define CSV_FIELDS 7

/* What a format has to remember from line to line. It begins as zeros. */
struct reading {
    struct trace_event event; /* its line is set already; the rest is as the last line left it */
    uint64_t dropped;
    bool has_begun; /* a heading or a request has been read */

    union {
        struct {
            uint64_t took_us; /* what comments have said of the next operation */
            uint64_t size;
        } own;
        struct {
            unsigned version;
            uint64_t base_us; /* where this job's clock began */
        } iolog;
        struct {
            uint64_t origin; /* the first request's time, in the format's unit */
            struct device_step {
                uint64_t name_hash; /* 0 if this place is free */
                int played;
            } steps[STEPPED_DEVICES];
            bool has_heading;
            size_t places[CSV_FIELDS]; /* of the fields, by that heading */
            bool is_in_summary;
            uint64_t free_at_us[MSR_STREAMS];
        } block;
    };
};

struct dialect {
    const char *name;

    /* Whether a trace with this first line is one of these. */
    bool (*begins_with)(const char *line);

    /*
     * Takes a trimmed line that is not empty, and may change it. Returns 1 with the event filled
     * in, 0 for a line that has none, or -EINVAL.
     */
    int (*parse)(struct reading *reading, char *line, struct error *error);
};

extern const struct dialect own_dialect, iolog_dialect, blkparse_dialect, msr_dialect,
    alibaba_dialect;

/* `what` names the number in the error. Returns 0 or -EINVAL. */
int read_number(const char *text, const char *what, uint64_t max, uint64_t *number,
                struct error *error);

/* The time since the first request. One that is a little out of order does not fall before it. */
uint64_t since_origin(struct reading *reading, uint64_t time);

/* Whether the line names the columns of one of the CSV formats. */
bool is_csv_heading(const char *line);
