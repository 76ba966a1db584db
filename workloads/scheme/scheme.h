/*
 * A scheme gives a side the folder that it works in: a bare directory, or a measfs mount. Each
 * scheme is one file with one table. Failures are negative errnos.
 */
#pragma once

#include "prof/verdict/verdict.h"
#include "workloads/pool.h"
#include "workloads/scheme/mounter.h"

/* One scheme's folder, for the time of one layout. */
struct site {
    /* The caller sets these, and the rest to zero. A text that does not apply is empty. */
    const struct scheme *scheme;
    const char *place; /* the user's directory */
    const char *cipher;
    const char *device;
    const char *options; /* more of them, for a mount */
    bool is_direct;      /* the work is to bypass the page cache */
    bool is_shared;      /* other users may enter, as far as they may enter the place */

    struct path folder; /* the scratch folder in `place`; empty unless it was made */
    struct path top;    /* where the work is done */
    struct child_mount mount;
};

/* What a measfs mount says of itself after its turns. */
struct mount_view {
    double predicted_cost;     /* NAN if it could not tell, or there was no mount */
    double shares[COST_PARTS]; /* of what encryption costs; all 0 if it is not used */
    double layer_s[PROF_LAYERS];
    double requests;
    double backing_bytes; /* the most that one kind of request moved below the mount */
    double served_bytes;  /* read and written, with a page for each request that no cache spares */
    const char *transport;
    const char *gcm_library;
    struct texts warnings;
    struct evidence evidence; /* not kept for each run in results.json */
};

enum site_event {
    SITE_READY,        /* the files are in place, and all that follows is work on them */
    SITE_COUNT_AFRESH, /* the turns so far only warmed up */
    SITE_TURN_BEGINS,
    SITE_TURN_ENDS,
};

struct scheme {
    bool is_scratch; /* the top is new for each layout, and nothing in it is the user's */

    /* Makes the top, fit for laying out files. Whatever it returns, call `remove`. */
    int (*make)(struct site *site, struct error *error);

    /* Makes it fit for measuring. Nothing of laying out the files stays in a cache. */
    int (*reopen)(struct site *site, struct error *error);

    /* Returns when nothing that was written waits in a cache any more. */
    int (*flush)(const struct site *site);

    /* Drops the files from every cache that the scheme can reach. */
    int (*evict)(const struct site *site);

    void (*remove)(struct site *site);

    /* For a scheme that keeps statistics. Both may be NULL. */
    int (*notify)(const struct site *site, enum site_event event);
    int (*observe)(const struct site *site, struct mount_view *view, struct pool *pool,
                   struct error *error);
};

/* A scratch folder in the place, the place itself, and a measfs mount on a scratch folder. */
extern const struct scheme directory_scheme, in_place_scheme, measfs_scheme;
