/* The flags that stand for the keys of a plan. */
#pragma once

#include "cli/command.h"
#include "workloads/bench/plan.h"

/* The key that a flag sets, or NULL. */
const char *plan_key_of(enum flag flag);

/*
 * Lets the flags override a plan that was read from `path`, or from nothing if that is NULL, and
 * finishes it. Returns an exit status.
 */
int plan_take_flags(struct plan *plan, const struct arguments *arguments, const char *path,
                    struct pool *pool);
