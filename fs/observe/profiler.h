/* All that one mount measures with. Failures are negative errnos. */
#pragma once

#include "fs/options/options.h"
#include "prof/attribution/attribution.h"
#include "prof/recent.h"
#include "prof/recorder.h"
#include "prof/slow.h"
#include "prof/timeline.h"

struct profiler {
    struct backing *backing;
    struct prof_recorder *recorder; /* NULL until profiler_init() */
    struct below_meter *below;
    struct attribution *attribution;
    struct calibration *calibration;
    struct timeline *timeline;
    struct recent *recent;
    struct prof_snapshot *tick_snapshot; /* for profiler_tick() alone */
    uint64_t tick_changes;
    struct slow_list slow;
    unsigned cores;

    pthread_mutex_t outcome_lock;
    struct trial_outcome outcome;

    int wake_fd;              /* an eventfd that tells whoever ticks to go on */
    atomic_bool is_tick_idle; /* so that is needed */

    pthread_mutex_t calibrating;
    atomic_bool is_calibrated; /* publishes the rest */
    struct prof_machine machine;
    struct program *sampler;  /* may be NULL */
    char transport_note[128]; /* empty if the kernel is sampled */
};

/* Before any thread starts. Whether or not it was called or succeeded, call profiler_destroy(). */
int profiler_init(struct profiler *profiler, struct backing *backing, const struct options *options,
                  const char *source, struct error *error);
void profiler_destroy(struct profiler *profiler);

/*
 * Times the ciphers and a round trip, starts the kernel's sampling, and resets. Another thread must
 * be serving the mount. It is due before profiling is first on, and does nothing the second time.
 */
int profiler_calibrate(struct profiler *profiler, const struct options *options,
                       const char *mountpoint, struct error *error);

/* Takes what device= does, or "none". */
int profiler_set_device(struct profiler *profiler, const char *name_or_path, struct error *error);

/*
 * From one thread. Returns in how many milliseconds it is due again, or -1 while profiling is off.
 * It is also due whenever `wake_fd` is readable.
 */
int profiler_tick(struct profiler *profiler);

void profiler_enable(struct profiler *profiler, bool enabled);
void profiler_reset(struct profiler *profiler);

/* Empties the rankings and the list of slow requests, and wipes the paths that were in them. */
void profiler_wipe_paths(struct profiler *profiler);

/* Keeps a struct trial_outcome until the next reset. -EINVAL if it is not a good one. */
int profiler_keep_trial(struct profiler *profiler, const void *outcome);

/* Fills the statistics, and the parts of the setup that are about measuring. */
void profiler_snapshot(struct profiler *profiler, struct prof_snapshot *snapshot);
