/* How much of the disk a group's sides need, in a plan with schemes. */
#pragma once

#include "workloads/experiment/experiment.h"

/* A user's own load has to run once in a bare folder before that can be said. */
bool room_is_known(const struct cell *group);

/* Notes how much the load has put into that folder. */
void room_learn(struct cell *group, const char *folder);

/* The size of an image that has room for the group's load. */
uint64_t room_in_image(const struct cell *group, const struct plan *plan);

/* Fails with -ENOSPC, and names the first side that would not fit. */
int room_check_group(const struct cell *group, const struct plan *plan, struct error *error);

/* The same for a side that brings the bytes which are needed in `place` to so many. */
int room_check(const char *place, const char *side, double bytes, struct error *error);
