/* The -o options of mount.measfs. */
#pragma once

#include "fs/store/store.h"

#include <stdio.h>

#define MAX_OPTIONS_BYTES 65536
#define MAX_THREADS       1024
#define MAX_POLL_US       100000
#define MAX_TIMEOUT_S     3600
#define MAX_IDLE_S        (365 * 86400)

/* How long the kernel may trust a name or attributes, and so miss a change in the source. */
#define CACHE_SECONDS 1

enum cache_mode {
    CACHE_AUTO,
    CACHE_NONE,
    CACHE_WRITEBACK,
};

enum transport_mode {
    TRANSPORT_AUTO,
    TRANSPORT_KERNEL,
    TRANSPORT_CALIBRATED,
};

enum intake_choice {
    INTAKE_AUTO,
    INTAKE_DEVICE,
    INTAKE_URING,
};

struct options {
    struct store_config store;
    bool encrypt;
    const struct format *cipher;
    enum gcm_library crypto;
    enum cache_mode cache;
    enum io_engine io;
    enum transport_mode transport;
    enum intake_choice intake;
    const char *device; /* a name or a path; NULL for none */
    enum {
        PROFILE_ON,
        PROFILE_OFF
    } profile;
    enum {
        CLOCK_AUTO,
        CLOCK_NO_TSC
    } clock;
    bool sync;
    bool dirsync;
    bool allow_root;
    bool debug;
    bool is_remount;
    bool nosymfollow;
    bool stats_public;
    bool passthrough;
    unsigned threads;
    unsigned poll_us;
    unsigned negative_timeout_s;
    unsigned idle_s;   /* 0 for never */
    unsigned max_read; /* 0 for no limit */
    char *for_fuse;    /* what libfuse is to handle, in its syntax; may be NULL */
    char *text;        /* holds the strings above */
};

const char *cache_mode_name(enum cache_mode mode);

/* Lists the options, for --help and so for the man page. */
void options_print_help(FILE *out);

/*
 * Parses a comma-separated list, in which a backslash or double quotes keep a comma in a value.
 * `sloppy` ignores unknown options. Returns 0 or a negative errno; always call options_free().
 */
int options_parse(struct options *options, const char *list, bool sloppy, struct error *error);
void options_free(struct options *options);
