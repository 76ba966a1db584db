/* Reads a trace of any known format, one event at a time. docs/files.md has the formats. */
#pragma once

#include "workloads/trace/event.h"

#include <stdio.h>

#define TRACE_FORMATS "measfs, fio, blkparse, msr or alibaba"

struct trace_reader {
    /* A result other than 0 ends the reading. */
    int (*visit)(void *context, const struct trace_event *event, struct error *error);
    void *context;
    const char *format; /* if NULL, it is set from the trace's first line */
    uint64_t dropped;   /* counts the events that the recording missed */
};

bool is_trace_format(const char *name);

/* What is not a trace is -EINVAL, and its error begins with the line. */
int trace_read(struct trace_reader *reader, FILE *in, struct error *error);
