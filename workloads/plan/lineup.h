/*
 * A draft spells its sides in one of three ways: as the user's own directories or commands, as
 * schemes, or as variants of measfs. This file makes sides of each, and says what is compared with
 * what.
 */
#pragma once

#include "workloads/plan/plan.h"

/* The sides of a group on one target, in their order. */
struct lineup {
    size_t count;
    struct side sides[MAX_SIDES];
};

/* A side that has nothing but this name and scheme. */
struct side side_called(const char *name, const struct scheme *scheme);

bool has_own_sides(const struct draft *draft);

/* Schemes that fail on the target go to the plan's skipped ones. The lineup is empty if all do. */
int lineup_choose(struct lineup *lineup, struct plan *plan, const struct target *target,
                  struct pool *pool, struct error *error);

/* Gives the sides to a group that has its workload and target. */
void lineup_place(const struct lineup *lineup, const struct draft *draft, struct group *group);

/* Sets the title, role and baselines of each side. It goes by names, as saved results need. */
void lineup_relate(struct group *group, const struct draft *draft, struct pool *pool);

/* Replaces a directory's path with its absolute one. */
int resolve_directory(const char **directory, struct pool *pool, struct error *error);
