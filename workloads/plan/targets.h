/* The disks and the models that a plan's groups run on. */
#pragma once

#include "workloads/plan/plan.h"

struct targets {
    size_t count;
    struct target items[2 * DRAFT_MAX_VALUES];
};

/*
 * In the order of the key "device", and then of "targets". Sides that bring their own directories
 * have one target, which has no name.
 */
int targets_find(struct targets *targets, const struct draft *draft, struct pool *pool,
                 struct error *error);
