/* The most room that the files which a trace makes take at any one time. It is never too high. */
#pragma once

#include "workloads/trace/event.h"

#include <stddef.h>

/* What has been written to one file. It may have holes, and bytes may have been written twice. */
struct filling {
    uint64_t end;
    uint64_t written;
};

/* All zero is empty. */
struct growth {
    uint64_t peak_bytes;

    uint64_t bytes;
    uint64_t largest_bytes;   /* of any one file */
    bool may_have_lost_files; /* by a rename of their directory */
    size_t count;
    void *files; /* a tree of those that exist, by their present paths */
};

/* Follows a write, a preallocation or a truncation. */
void filling_note(struct filling *filling, const struct trace_event *event);

/* The least room that the file takes. */
uint64_t filling_bytes(struct filling filling);

/* Files that find no memory, or exceed a limit on their number, are left out. */
void growth_note(struct growth *growth, const struct trace_event *event);
void growth_release(struct growth *growth);
