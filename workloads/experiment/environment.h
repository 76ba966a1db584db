/* The machine that an experiment runs on, and what else it is doing. */
#pragma once

#include "workloads/experiment/experiment.h"

/* Gives an experiment that has its plan an environment and a fingerprint. */
int environment_note(struct experiment *experiment, struct error *error);

/* Anything may lie behind FUSE. */
bool has_side_on_fuse(const struct plan *plan, const struct group *group);

struct machine_use {
    double cpu_s; /* with stolen time */
    double disk_bytes;
};

/* By everyone, since some time in the past. */
struct machine_use machine_use(void);
