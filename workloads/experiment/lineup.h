/* Which sides a plan with schemes gets on this machine. */
#pragma once

#include "workloads/experiment/experiment.h"

/* The baselines come first. The texts are as in struct cell. */
struct lineup {
    size_t count;
    struct lineup_side {
        const char *name;
        const struct scheme *scheme;
        const char *baseline;
        const char *setup;
    } sides[MAX_SIDES];
};

/* Sets each scheme up once in `place`. One that fails is added to the experiment's skipped ones. */
int lineup_choose(struct lineup *lineup, struct experiment *experiment, const char *place,
                  struct error *error);
