/* A plan's groups: every workload, with every combination of its parameters, on every target. */
#pragma once

#include "workloads/plan/plan.h"

/* Gives a plan that has its draft the groups and their sides, which are yet to be related. */
int matrix_expand(struct plan *plan, struct pool *pool, struct error *error);
