/*
 * Follows a mount's statistics from outside, with no reset. It keeps nothing open in the mount,
 * which can be unmounted at any time. Failures are negative errnos.
 */
#pragma once

#include "prof/report/saved.h"

struct control_path {
    char text[PATH_MAX + 128];
};

struct watch {
    char root[PATH_MAX];
    const char *control_name;
    struct saved_snapshot *latest;
    struct prof_snapshot *window; /* what `latest` adds to the one before; it shares its strings */
    bool was_reset;               /* in between, so `window` begins there */
};

/* `path` may lie anywhere in a mount; -EMEDIUMTYPE if it does not. */
int watch_begin(struct watch *watch, const char *path, const char *control_name,
                struct error *error);

struct control_path watch_path(const struct watch *watch, const char *file);

/* Takes a snapshot, which watch_end() frees. The first window goes back to the last reset. */
int watch_advance(struct watch *watch, struct error *error);
void watch_end(struct watch *watch);

/* Gives the stats.json of a directory in a mount, and any other operand as it is. */
int find_snapshot(const char *operand, const char *control_name, struct control_path *path,
                  struct error *error);

/* What people want to know of a window, for each second of it. */
struct rates {
    double requests[PROF_FLOWS];
    double read_bytes;
    double written_bytes;
};

struct rates rates_of(const struct prof_snapshot *window);
