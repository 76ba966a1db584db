/* Where a group's sides keep their files, and how much room they need there. */
#pragma once

#include "workloads/plan/plan.h"

/* The side's own directory or, under a model, one that is faster than that. */
const char *place_of(const struct plan *plan, const struct group *group, const struct side *side);

/* How much one side stores, if a load of the user's has been seen to store `seen_bytes`. */
double data_bytes_of(const struct plan *plan, const struct group *group, double seen_bytes);

/* What a load of the user's has put into that folder. */
double data_bytes_in(const char *folder);

/* The size of an image that has room for so much of the group's data; 0 if the side has none. */
uint64_t image_bytes_of(const struct group *group, const struct side *side, double data_bytes);

/* Fails with -ENOSPC, and names the first side that would not fit. */
int room_check(const struct plan *plan, const struct group *group, double data_bytes,
               struct error *error);
