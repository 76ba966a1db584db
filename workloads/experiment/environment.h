/* The machine that an experiment runs on, and what else it is doing. */
#pragma once

#include "workloads/experiment/experiment.h"

/* Gives an experiment that has its cells an environment and a fingerprint. */
int environment_note(struct experiment *experiment, struct error *error);

/* The facts that say what the page cache did, and what is unusual about the CPU time, if anything.
 */
#define CACHE_FACT "page cache"
#define CPU_FACT   "cpu time"

/* Empty if the experiment has no such fact. */
const char *fact_text(const struct experiment *experiment, const char *name);

/* Whether a scheme in the group may ignore O_DIRECT, so that no side's fio job may have it. */
bool must_use_cache(const struct cell *group, const struct plan *plan);

/* Anything may lie behind FUSE. */
bool is_on_fuse(const char *directory);

struct machine_use {
    double others_cpu_s; /* all but this process and what it started; with stolen time */
    double disk_bytes;   /* by everyone */
};

/* Since some time in the past. */
struct machine_use machine_use(const struct children *daemons);
