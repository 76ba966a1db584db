/*
 * An instance is one side of a comparison, set up for the time of one layout: a scheme's folder
 * with its files, and a load in it that waits between its turns.
 */
#pragma once

#include "workloads/layout/search.h"
#include "workloads/scheme/modelled_disk.h"

/* Shell commands of the user's, which are not timed. One that was not given is empty. */
struct hooks {
    const char *prepare; /* fills a side's folder */
    const char *before;  /* precedes each turn */
    const char *start;   /* follows `prepare`, and begins a server's life */
    const char *stop;    /* ends that, whatever has happened since */
};

struct instance {
    /* The caller sets these, and the rest to zero. */
    const char *name; /* for errors */
    struct site site;
    const char *device_below; /* a model that is put under the site; else empty */
    struct hooks hooks;
    bool is_beside_fuse; /* some side's place is on FUSE, which an unknown process serves */

    /* It may change these two while no job is under way. */
    struct job job;
    struct turn_pace *pace; /* of that job on this side, which outlasts the layout */

    const struct children *daemons; /* of all sides; set by the layout */
    struct modelled_disk below;
    struct disk_watch disk;
    bool needs_stop;
    bool has_worked; /* since its files were prepared or last dropped from the caches */

    /* Each job begins these anew. */
    struct load *load;
    size_t turns_taken;
    bool has_touched_top; /* the first of them opened or changed something there, or may have */
    double moved_bytes;   /* in all of them, also those that did not count */
    double turn_s;        /* as planned; 0 for fixed work */
    struct tally tally;
    struct probing probing;
};

/* The errors of these functions begin with the side's name. */

/*
 * An instance is set up in three steps. The second makes some of its files, and is repeated until
 * it returns 0 and not 1. The third runs the hooks and brings the caches into the job's state.
 * Always call instance_stop() and instance_tear_down().
 */
int instance_begin_layout(struct instance *instance, struct job_memory *memory,
                          struct error *error);
int instance_lay_out(struct instance *instance, struct error *error);
int instance_end_layout(struct instance *instance, struct error *error);

/* Several jobs can follow each other, if they use the same files. Ending none does no harm. */
int instance_begin_job(struct instance *instance, struct job_memory *memory, struct error *error);
void instance_end_job(struct instance *instance);

/* Ends its server, and then removes its folder. */
int instance_stop(struct instance *instance, struct error *error);
void instance_tear_down(struct instance *instance);

/* Runs a hook `prepare` in the user's own directory, for an instance that is not set up. */
int instance_prepare_place(const struct instance *instance, const char *command,
                           struct error *error);

/* Returns when the turn is over, and nothing that it wrote still waits in a cache. */
int instance_take_turn(struct instance *instance, struct pass turn, struct turn_record *record,
                       struct error *error);

/* Forgets the turns so far, in the meter and in the mount's statistics. */
int instance_count_afresh(struct instance *instance, struct error *error);
