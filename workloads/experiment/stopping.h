/* Spends a plan's budget: which groups get the next layout, and for how long. */
#pragma once

#include "workloads/experiment/campaign.h"

#define MAX_SHARERS 32

/* Groups that use the same files, and so are played one after the other on one layout. */
struct sharers {
    size_t count;
    const struct group *groups[MAX_SHARERS];
};

/* None when the experiment is over. Each table must have been renewed since its last run. */
struct sharers next_sharers(const struct campaign *campaign);

/* The times and rounds for a group whose share of setting its layout up took so long. */
struct play play_for(const struct group *group, const struct budget *budget, double set_up_s);

/* The share of a budget of time that has been used, up to 1. */
double share_spent(const struct campaign *campaign);
