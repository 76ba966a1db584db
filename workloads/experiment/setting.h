/* Turns a side of a plan into what a layout needs to set it up. */
#pragma once

#include "workloads/experiment/campaign.h"

/* Stands for a number of the plan's seed. Numbers that are close give values that are not. */
uint64_t seed_for(const struct plan *plan, uint64_t number);

/* For the layout with that number. */
struct instance instance_of(const struct campaign *campaign, const struct group *group,
                            const struct side *side, size_t number);
